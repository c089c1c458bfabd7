"""Download http and https within the limits on time, size, type and address."""

from __future__ import annotations

import asyncio
import re
import resource
import ssl
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from typing import Any, Self, cast
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
)
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler, load_object

from larbinpack.components.breather import Breather
from larbinpack.components.client.connection import Connection, Dropped
from larbinpack.components.client.download import Download
from larbinpack.components.client.pool import Place, Pool, Route
from larbinpack.components.hosts import Hosts
from larbinpack.components.politeness import STALE
from larbinpack.components.private import http
from larbinpack.errors import FetchError, Reason
from larbinpack.urls.parse import is_address
from larbinpack.urls.reach import Reach, reach_needed

REACH = "larbin_reach"  # meta: a Reach, the addresses that may be connected to
SPARE_FILES = 48
MOST_IDLE_CONNECTIONS = 2048
_URL = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)([^#]*)")
_NOT_IN_A_TARGET = re.compile(r"[\x00-\x20\x7f]")


def sockets_allowed() -> int:
    """How many sockets fit under the open-files limit, which is first raised as far as is useful."""
    for wanted in (65536, 10240):  # macOS allows no more than the second
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return (soft if soft > 0 else 1 << 20) - SPARE_FILES


def reach_from(response: Response, reach: int) -> int:
    """Where the links and redirects of a response may lead, given the reach that it was fetched with."""
    if response.ip_address and not (response.request and response.request.meta.get("proxy")):
        return min(reach, int(reach_needed(response.ip_address)))
    is_private = _literal_reach(urlparse_cached(response).hostname or "") > Reach.PUBLIC
    return reach if is_private or "cached" in response.flags else int(Reach.PUBLIC)


def _literal_reach(host: str) -> Reach:
    if is_address(host):
        return reach_needed(host)
    return Reach.PRIVATE if f".{host.rstrip('.')}".endswith(".localhost") else Reach.PUBLIC


class DownloadHandler:
    lazy = False

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._resolver, self._breather = Hosts.of(crawler).resolver, Breather.of(crawler)
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._max_size = settings.getint("DOWNLOAD_MAXSIZE")
        self._fail_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._bind = settings["DOWNLOAD_BIND_ADDRESS"]
        # Downloads may take half of the sockets, and the http and https handlers a quarter each.
        most_idle = min(sockets_allowed() // 4, MOST_IDLE_CONNECTIONS)
        self._pool = Pool(
            self._addresses,
            cache(partial(http.make_ssl_context, settings)),
            most_idle=settings.getint("CONCURRENT_CONNECTIONS_PER_HANDLER") or most_idle,
            keep_alive=settings.getfloat("CONNECTION_KEEPALIVE_TIMEOUT"),
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def close(self) -> None:
        self._pool.close()
        if stock := vars(self).get("_stock"):
            await stock.close()

    async def download_request(self, request: Request) -> Response:
        meta = request.meta
        if meta.get("body_file") or str(meta.get("proxy")).startswith("socks"):
            return cast("Response", await self._stock.download_request(request))
        route, message = self._prepare(request)
        timeout, download = (
            meta.get("download_timeout", self._timeout),
            Download(self._crawler, request, self._max_size),
        )
        connection = None if STALE in meta else self._pool.take(route)
        try:
            async with asyncio.timeout(timeout or None):
                connection = connection or await self._connect(route)
                try:
                    await connection.exchange(message, download, has_body=request.method != "HEAD")
                except Dropped as error:
                    if not error.in_body or meta.get("download_fail_on_dataloss", self._fail_on_dataloss):
                        raise
                    download.flags.append("dataloss")
            await self._breather.wait()
            return download.response(connection)
        except TimeoutError:
            raise DownloadTimeoutError(f"Getting {request.url} took longer than {timeout} seconds.") from None
        except Dropped as error:
            if error.is_stale and request.method in ("GET", "HEAD"):
                meta[STALE] = "now"
            raise (ResponseDataLossError if error.in_body else DownloadFailedError)(str(error)) from None
        finally:
            download.close()
            if connection:
                self._pool.give_back(route, connection)

    def _prepare(self, request: Request) -> tuple[Route, bytes]:
        meta, parts = request.meta, _URL.match(request.url)
        if not parts or _NOT_IN_A_TARGET.search(request.method + parts[2] + parts[3]):
            raise ValueError(f"{request.url!r} cannot be sent")
        scheme, authority, target = parts.groups()
        place, reach = _place(scheme + authority), meta.get(REACH, Reach.ANY)
        target = target if target.startswith("/") else "/" + target
        bind = http.normalize_bind_address(meta.get("bindaddress") or self._bind)
        route, fields = Route(place, reach, bind and (bind[0], bind[1])), dict.items(request.headers)
        if proxy := meta.get("proxy"):
            # The proxy resolves names, so only literal addresses can be judged here.
            if _literal_reach(place.host) > reach:
                raise _out_of_reach(place.host, place.host)
            route = route._replace(
                place=_place(proxy if "://" in proxy else "http://" + proxy.lstrip("/")), reach=Reach.ANY
            )
            for_proxy = [(name.encode(), [value.encode()]) for name, value in http.get_proxy_headers(request)]
            for_proxy += [field for field in fields if field[0].lower() == b"proxy-authorization"]
            fields = [field for field in fields if field not in for_proxy]  # type: ignore[assignment]
            if place.is_secure:
                route = route._replace(tunnel_to=place, tunnel_headers=_lines(for_proxy))
            else:
                target, fields = scheme + authority + target, [*fields, *for_proxy]  # type: ignore[assignment]
        lines = _lines(fields)
        names = b"\n" + lines.lower()
        if b"\nhost:" not in names:
            lines = b"Host: %b\r\n%b" % (authority.encode(), lines)
        if (request.body or request.method in ("POST", "PUT", "PATCH")) and b"\ncontent-length:" not in names:
            lines += b"Content-Length: %d\r\n" % len(request.body)
        return route, b"%b %b HTTP/1.1\r\n%b\r\n%b" % (
            request.method.encode(),
            target.encode(),
            lines,
            request.body,
        )

    async def _connect(self, route: Route) -> Connection:
        host, port, _ = route.place
        try:
            return await self._pool.connect(route)
        except ssl.SSLCertVerificationError as error:
            raise DownloadFailedError(f"bad certificate: {error.verify_message}") from error
        except ssl.SSLError as error:
            raise DownloadFailedError(f"TLS failed: {error.reason or error}") from None
        except OSError as error:
            raise DownloadConnectionRefusedError(
                f"cannot connect to {host}:{port}: {error.strerror or error!r}"
            ) from None

    async def _addresses(self, host: str, reach: int) -> list[str]:
        addresses = (await self._resolver.lookup(host)).require(host)
        if allowed := [address for address in addresses if reach_needed(address) <= reach]:
            return allowed
        raise _out_of_reach(host, addresses[0])

    @cached_property
    def _stock(self) -> Any:
        """Scrapy's own handler, for SOCKS proxies and ``body_file``."""
        return build_from_crawler(
            load_object(self._crawler.settings["DOWNLOAD_HANDLERS_BASE"]["https"]), self._crawler
        )


@lru_cache(maxsize=4096)
def _place(origin: str) -> Place:
    parts = urlsplit(origin)
    is_secure = parts.scheme == "https"
    return Place(parts.hostname or "", parts.port or (443 if is_secure else 80), is_secure)


def _lines(fields: Iterable[tuple[bytes, list[bytes]]]) -> bytes:
    lines = [b"%b: %b" % (name, value) for name, values in fields for value in values]
    text = b"\r\n".join([*lines, b""])
    if text.count(b"\n") == text.count(b"\r") == len(lines):
        return text
    return b"".join(b" ".join(line.splitlines()) + b"\r\n" for line in lines)  # a value stays one value


def _out_of_reach(host: str, address: str) -> Exception:
    where = address if host == address else f"{host} ({address})"
    return FetchError(Reason.PRIVATE_ADDRESS, f"{where} is not a public address")
