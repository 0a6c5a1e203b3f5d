"""Records a run with Opik's SDK and saves it with `opik export`. A mock on loopback gives back what it was sent."""

import contextlib
import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import opik
from opik import opik_context

PROJECT = {"id": "0190babc-62a0-71d2-832a-0feffa4676eb", "name": "shop"}
stored = {"traces": {}, "spans": {}, "projects": {PROJECT["id"]: PROJECT}}


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        items = list(stored.get(url.path.rpartition("/")[2], {}).values()) if "page=2" not in url.query else []
        self.answer({"content": items, "page": 1, "size": len(items), "total": len(items)})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        sent = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        kind, _, action = self.path.partition("/v1/private/")[2].partition("/")
        if action == "batch":
            for item in sent[kind]:
                stored[kind].setdefault(item["id"], {"project_id": PROJECT["id"]}).update(item)
        elif action == "feedback-scores":
            for score in sent["scores"]:
                stored[kind].setdefault(score.pop("id"), {}).setdefault("feedback_scores", []).append(score)
        self.answer(PROJECT)

    do_PUT = do_POST

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ |= {"OPIK_URL_OVERRIDE": f"http://127.0.0.1:{server.server_port}/api", "OPIK_PROJECT_NAME": "shop"}
outcomes = ["found"]


@opik.track(type="llm")
def chat():
    usage = {"prompt_tokens": 100, "completion_tokens": 1, "total_tokens": 101}
    usage["prompt_tokens_details"] = {"cached_tokens": 80}
    opik_context.update_current_span(model="m", provider="openai", usage=usage)


@opik.track(type="tool")
def search(q):
    if not outcomes:
        raise TimeoutError(q)
    return outcomes.pop()


@opik.track
def bot():
    scores = [{"name": "good", "value": 0.5}]
    opik_context.update_current_trace(thread_id="th", metadata={"version": "2.10"}, feedback_scores=scores)
    chat()
    search("SECRET")
    with contextlib.suppress(TimeoutError):
        search("SECRET")


bot()
opik.flush_tracker()
command = Path(sys.executable).with_name("opik")
subprocess.run([command, "export", "default", "shop", "traces", "--no-attachments"], check=True)
