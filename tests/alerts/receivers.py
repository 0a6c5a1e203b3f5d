"""A real HTTP server and a real SMTP server on loopback, which keep what they are sent."""

import base64
import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.commands import free_port

SECRET = "whsec_" + base64.b64encode(b"a signing key for the tests only").decode()
TOKEN = "t0ken-in-the-path"


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    answer: object

    @property
    def json(self):
        return json.loads(self.body)


class Hook(ThreadingHTTPServer):
    """Answers with each of `script` in turn, then with `usual`: a status, "hang", "drip", or a function to call."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.script, self.usual, self.closing = [], [], 200, threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/{TOKEN}"
        self.channel = {"url": self.url, "secret": SECRET}

    @property
    def taken(self):
        return [request.json for request in self.requests if request.answer == 200]

    @property
    def events(self):
        return [(message["type"].removeprefix("alert."), message["data"]["release"]) for message in self.taken]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = hook.script.pop(0) if hook.script else hook.usual
        hook.requests.append(Request(self.command, self.path, dict(self.headers), body, answer))
        if answer == "hang":
            hook.closing.wait()
        elif answer == "drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while not hook.closing.wait(0.2):
                self.wfile.write(b"x")
        elif callable(answer):
            answer()
        else:
            self.send_response(answer)
            self.send_header("location", hook.url)
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def http_server():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hook
        finally:
            hook.closing.set()
            hook.shutdown()


class Mailbox:
    def __init__(self):
        self.mails, self.recipients, self.refusals, self.port = [], [], 0, free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=alerts@example.test&to=team@example.test&mode=insecure"

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            self.refusals -= 1
            return "451 Try again later"
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"


@contextmanager
def smtp_server():
    mailbox = Mailbox()
    controller = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, server_hostname="localhost")
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
