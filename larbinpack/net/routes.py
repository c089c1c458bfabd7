"""Turn a request into the bytes to send, and the route to send them by."""

import re
from base64 import b64encode
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from larbinpack.errors import FetchError, Reason
from larbinpack.net import guard
from larbinpack.net.messages import Fields, Request
from larbinpack.urls.reach import Reach

_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#]+)([^#]*)", re.IGNORECASE)
_NOT_IN_A_TARGET = re.compile(r"[\x00-\x20\x7f]")
_PROXY_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}
_PASSWORD = b"Proxy-Authorization"


class ProxyError(FetchError):
    """The proxy failed or refused, so nothing is known of the site."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.NO_CONNECTION, detail)


class Place(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Route(NamedTuple):
    """Requests with the same route may share connections."""

    site: Place | None  # None when each request tells the proxy where it goes
    reach: Reach  # so a connection to a private address never serves a public link
    bind: tuple[str, int] | None = None
    proxy: Place | None = None
    proxy_headers: bytes = b""  # for opening the tunnel


def prepare(request: Request, bind: tuple[str, int] | None) -> tuple[Route, bytes]:
    parts = _URL.match(request.url)
    if not parts or _NOT_IN_A_TARGET.search(request.method + parts[2] + parts[3]):
        raise ValueError(f"{request.url!r} cannot be sent")
    scheme, authority, target = parts.groups()
    site, headers = place_of(scheme + authority), request.headers
    target = target if target.startswith("/") else "/" + target
    route = Route(site, request.reach, bind)
    if request.proxy:
        guard.check_name(site.host, request.reach)
        proxy, for_proxy = _proxy(request.proxy)
        headers = dict(headers)
        if password := headers.pop(_PASSWORD, None):
            for_proxy[_PASSWORD] = password
        for_proxy |= request.proxy_headers or {}
        if site.scheme == "http" and proxy.scheme.startswith("http"):
            route = Route(None, request.reach, bind, proxy)
            target, headers = scheme + authority + target, headers | for_proxy
        else:
            route = Route(site, request.reach, bind, proxy, _lines(for_proxy))
    lines = _lines(headers)
    if b"Host" not in headers:
        lines = b"Host: %b\r\n%b" % (authority.encode(), lines)
    if (request.body or request.method not in ("GET", "HEAD")) and b"Content-Length" not in headers:
        lines += b"Content-Length: %d\r\n" % len(request.body)
    return route, b"%b HTTP/1.1\r\n%b\r\n%b" % (f"{request.method} {target}".encode(), lines, request.body)


@lru_cache(maxsize=4096)
def place_of(origin: str) -> Place:
    parts = urlsplit(origin)
    return Place(parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))


def refusal(proxy: Place, status: int) -> ProxyError:
    if status == 407:
        return ProxyError(f"the proxy {proxy} answers 407: it wants a user name and password, or other ones")
    return ProxyError(f"the proxy {proxy} answers {status} to CONNECT")


def _proxy(url: str) -> tuple[Place, Fields]:
    try:
        parts = urlsplit(url if "://" in url else "http://" + url.lstrip("/"))
        port = parts.port or _PROXY_PORTS.get(parts.scheme)
    except ValueError:
        raise ProxyError("the proxy's URL has a bad host or port") from None
    if parts.scheme not in _PROXY_PORTS or not (parts.hostname and port):
        raise ProxyError(f"a proxy's URL needs a host, and one of the schemes {', '.join(_PROXY_PORTS)}")
    fields: Fields = {}
    if parts.username:
        secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        fields[_PASSWORD] = [b"Basic " + b64encode(secret)]
    return Place(parts.scheme, parts.hostname, port), fields


def _lines(fields: Fields) -> bytes:
    lines = [b"%b: %b" % (name, value) for name, values in fields.items() for value in values]
    text = b"\r\n".join([*lines, b""])
    if text.count(b"\n") == text.count(b"\r") == len(lines):
        return text
    return b"".join(b" ".join(line.splitlines()) + b"\r\n" for line in lines)  # a value stays one value
