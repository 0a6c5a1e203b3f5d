"""Who may ask. A browser lets any site send requests to 127.0.0.1, so listening there is not enough."""

import base64
import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from behaviour_assets.model.errors import BehaviourError

PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    """The address to listen on."""
    token: str | None = None
    names: tuple[str, ...] = ()
    """Further host names by which the server is reached."""
    public_url: str = "http://127.0.0.1"
    """As the browser sees it, which behind a proxy is not what `Host` says."""
    read_only: bool = False

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise BehaviourError(
                f"other machines could reach {self.host!r}, so set a token: BEHAVIOUR_TOKEN or --token"
            )

    def refusal(self, method: str, headers: Headers) -> Response | None:
        host = headers.get("host", "")
        if not self._knows(_host_name(f"//{host}")):
            return PlainTextResponse("This server is not known by that name; see `serve --allow-host`.", 400)
        own_origins = [f"http://{host}", f"https://{host}"]
        if not _is_loopback(_host_name(self.public_url)):
            own_origins.append("/".join(self.public_url.split("/")[:3]))
        if "origin" in headers:
            is_foreign = headers["origin"].lower() not in map(str.lower, own_origins)
        else:
            is_foreign = method == "POST" and headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if is_foreign:
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if self.token and not hmac.compare_digest(_token_in(headers), self.token.encode()):
            ask = {"WWW-Authenticate": 'Basic realm="Behaviour Assets", charset="UTF-8"'}
            return PlainTextResponse("Give the token as the password, with any user name.", 401, ask)
        return None

    def _knows(self, name: str) -> bool:
        """A name that someone else controls can be pointed at this machine. An address cannot."""
        known = (self.host, _host_name(self.public_url), *self.names)
        by_address = bool(self.token) and _address(name) is not None
        return bool(name) and (_is_loopback(name) or by_address or name in map(str.lower, known))


@dataclass
class Guard:
    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self.access.refusal(scope["method"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)


def _token_in(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"
