"""A small HTTP/1.1 client on httptools: it connects only where the guard allows, and never resends."""

from __future__ import annotations

import asyncio
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from urllib.parse import urlsplit

from larbinpack.errors import FetchError, Reason
from larbinpack.net import guard
from larbinpack.net.connection import Connection, Dropped
from larbinpack.net.dns import Resolver
from larbinpack.net.download import Download
from larbinpack.net.messages import Fetched, Fields, Request
from larbinpack.net.pool import Place, Pool, Route
from larbinpack.urls.reach import Reach

_URL = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)([^#]*)")
_NOT_IN_A_TARGET = re.compile(r"[\x00-\x20\x7f]")


class StaleConnection(FetchError):
    """A kept-alive connection turned out to be closed. The request may be sent again, on a new one."""


@dataclass(frozen=True)
class ClientSettings:
    tls: Callable[[], ssl.SSLContext] = ssl.create_default_context  # called once, when first needed
    timeout: float = 30.0
    max_size: int = 16 << 20
    keeps_partial: bool = False
    most_idle: int = 256
    keep_alive: float = 15.0
    bind: tuple[str, int] | None = None


class Client:
    def __init__(self, settings: ClientSettings, resolver: Resolver) -> None:
        self._settings = settings
        addresses = partial(guard.addresses_within, resolver=resolver)
        tls = lru_cache(settings.tls)
        self._pool = Pool(addresses, tls, most_idle=settings.most_idle, keep_alive=settings.keep_alive)

    async def fetch(self, request: Request) -> Fetched:
        """Raises FetchError, or JobError if the fault is this machine's."""
        settings = self._settings
        route, message = _prepare(request, request.bind or settings.bind)
        timeout = settings.timeout if request.timeout is None else request.timeout
        keeps_partial = settings.keeps_partial if request.keeps_partial is None else request.keeps_partial
        download, is_partial = Download(request, settings.max_size), False
        connection = None if request.needs_new_connection else self._pool.take(route)
        try:
            async with asyncio.timeout(timeout or None):
                connection = connection or await self._connect(route)
                try:
                    await connection.exchange(message, download, has_body=request.method != "HEAD")
                except Dropped as error:
                    if not (is_partial := error.in_body and keeps_partial):
                        raise
            fetched = download.result()
            fetched.address = None if request.proxy else connection.address
            fetched.certificate, fetched.version = connection.certificate, connection.version
            fetched.is_partial = is_partial
            return fetched
        except TimeoutError:
            raise FetchError(Reason.TIMEOUT, f"it took longer than {timeout:g} seconds") from None
        except Dropped as error:
            kind = StaleConnection if error.is_stale and request.method in ("GET", "HEAD") else FetchError
            raise kind(Reason.EARLY_STOP, str(error)) from None
        finally:
            download.close()
            if connection:
                self._pool.give_back(route, connection)

    def close(self) -> None:
        self._pool.close()

    async def _connect(self, route: Route) -> Connection:
        host, port, _ = route.place
        try:
            return await self._pool.connect(route)
        except ssl.SSLCertVerificationError as error:
            raise FetchError(Reason.BAD_CERTIFICATE, f"bad certificate: {error.verify_message}") from None
        except ssl.SSLError as error:
            raise FetchError(Reason.EARLY_STOP, f"TLS failed: {error.reason or error}") from None
        except OSError as error:
            problem = f"cannot connect to {host}:{port}: {error.strerror or error!r}"
            raise FetchError(Reason.NO_CONNECTION, problem) from None


def _prepare(request: Request, bind: tuple[str, int] | None) -> tuple[Route, bytes]:
    parts = _URL.match(request.url)
    if not parts or _NOT_IN_A_TARGET.search(request.method + parts[2] + parts[3]):
        raise ValueError(f"{request.url!r} cannot be sent")
    scheme, authority, target = parts.groups()
    place, lines = _place(scheme + authority), _lines(request.headers)
    target = target if target.startswith("/") else "/" + target
    route = Route(place, request.reach, bind)
    if proxy := request.proxy:
        guard.check_name(place.host, request.reach)
        route = Route(_place(proxy if "://" in proxy else "http://" + proxy.lstrip("/")), Reach.ANY, bind)
        for_proxy = _lines(request.proxy_headers or {})
        if place.is_secure:
            route = route._replace(tunnel_to=place, tunnel_headers=for_proxy)
        else:
            target, lines = scheme + authority + target, lines + for_proxy
    if b"Host" not in request.headers:
        lines = b"Host: %b\r\n%b" % (authority.encode(), lines)
    if request.method not in ("GET", "HEAD") and b"Content-Length" not in request.headers:
        lines += b"Content-Length: %d\r\n" % len(request.body)
    return route, b"%b HTTP/1.1\r\n%b\r\n%b" % (f"{request.method} {target}".encode(), lines, request.body)


@lru_cache(maxsize=4096)
def _place(origin: str) -> Place:
    parts = urlsplit(origin)
    is_secure = parts.scheme == "https"
    return Place(parts.hostname or "", parts.port or (443 if is_secure else 80), is_secure)


def _lines(fields: Fields) -> bytes:
    lines = [b"%b: %b" % (name, value) for name, values in fields.items() for value in values]
    text = b"\r\n".join([*lines, b""])
    if text.count(b"\n") == text.count(b"\r") == len(lines):
        return text
    return b"".join(b" ".join(line.splitlines()) + b"\r\n" for line in lines)  # a value stays one value
