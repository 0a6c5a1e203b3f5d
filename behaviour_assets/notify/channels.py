"""One attempt to reach a channel. Each function returns None for success, or a cause that is free of secrets.

The errors and logs of the libraries quote URLs, so none of their text is passed on.
"""

import logging
import re
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from behaviour_assets.model.settings.alerts import Channel
from behaviour_assets.model.times import SECOND
from behaviour_assets.notify.messages import Message

_SENDER = "Behaviour Assets"
_HEARTBEAT_SECONDS = 5
_APPRISE_TYPES = {"firing": "failure", "reminder": "failure", "resolved": "success", "test": "info"}
_LOGGERS = ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry", "urllib3.poolmanager")

_withheld: ContextVar[list[str] | None] = ContextVar("withheld_log_lines", default=None)


def send(channel: Channel, message: Message, message_id: str) -> str | None:
    url, seconds = channel.url.get_secret_value(), channel.timeout / SECOND

    def attempt() -> str | None:
        if channel.secret is None and (service := _apprise_service(url, message, seconds)) is not None:
            return _notify(service, message, message_id)
        if not channel.is_http:
            return "Apprise does not accept the url"
        body = message.webhook_body()
        return _request("POST", url, seconds, data=body, headers=_webhook_headers(channel, message_id, body))

    # The first use of Apprise loads its plugins, and a request has its own, more telling, timeout.
    return _within(seconds + 2, attempt)


def call_heartbeat(url: str) -> str | None:
    return _within(_HEARTBEAT_SECONDS + 1, lambda: _request("GET", url, _HEARTBEAT_SECONDS))


def _within(seconds: float, attempt: Callable[[], str | None]) -> str | None:
    """Socket timeouts do not bound a slow look-up of a name, or an answer that comes a byte at a time."""
    outcome: SimpleQueue[str | None] = SimpleQueue()

    def run() -> None:
        _withheld.set([])
        try:
            outcome.put(attempt())
        except Exception as error:  # of a hundred plugins, any may raise anything, and the other channels must go on
            outcome.put(f"the attempt raised {type(error).__name__}")

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_withhold)
    Thread(target=run, daemon=True).start()
    try:
        return outcome.get(timeout=seconds)
    except Empty:
        return "timed out"


def _withhold(record: logging.LogRecord) -> bool:
    """Keeps what the libraries log during our attempts from every handler, and leaves their other users alone."""
    if (lines := _withheld.get()) is not None and record.levelno >= logging.WARNING:
        lines.append(record.getMessage())
    return lines is None


def _webhook_headers(channel: Channel, message_id: str, body: bytes) -> dict[str, str]:
    from standardwebhooks.webhooks import Webhook

    now = datetime.now(UTC)  # never the time of the evaluation: receivers refuse a signature that is minutes old
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if key := channel.signing_key:
        headers["webhook-signature"] = Webhook(key).sign(message_id, now, body)
    return headers


def _request(method: str, url: str, seconds: float, **options: Any) -> str | None:
    import requests

    # A redirect would turn the POST into a GET, or hand the message to a host that nobody chose.
    redirects = method == "GET"
    try:
        with requests.request(
            method, url, timeout=seconds, allow_redirects=redirects, stream=True, **options
        ) as answer:
            return None if 200 <= answer.status_code < 300 else f"HTTP {answer.status_code}"
    except requests.Timeout:
        return "timed out"
    except requests.exceptions.SSLError:
        return "the TLS handshake or certificate failed"
    except requests.ConnectionError:
        return "the connection failed"


def _apprise_service(url: str, message: Message, seconds: float) -> Any:
    """None unless Apprise knows the URL, as it does its own and the webhook addresses of Slack, Teams and others."""
    import apprise
    from apprise.plugins import url_to_dict

    if not (options := url_to_dict(url)):  # type: ignore[no-untyped-call]
        return None
    # Uncut, a message that is too long for a service would be refused at every attempt.
    defaults = {"overflow": "truncate", "cto": seconds, "rto": seconds}
    if options["schema"] == "pagerduty":
        defaults |= {"action": "map", "dedup": message.incident}  # so that the end of an incident closes its page
    asset = apprise.AppriseAsset(app_id=_SENDER, app_desc=_SENDER, async_mode=False, service_timeout=0)
    return apprise.Apprise.instantiate(defaults | options, asset=asset)


def _notify(service: Any, message: Message, message_id: str) -> str | None:
    import apprise

    text, kind = f"{message.text}\nId: {message_id}", _APPRISE_TYPES[message.event]
    if apprise.Apprise(service).notify(text, message.title, kind, body_format=apprise.NotifyFormat.TEXT):
        return None
    logged = " ".join(_withheld.get() or ())
    if status := re.search(r"error=(\d{3})\b", logged):
        return f"{service.service_name}: HTTP {status[1]}"
    cause = "the connection or the login failed" if "connection error" in logged.lower() else "the message was refused"
    return f"{service.service_name}: {cause}"
