"""Download http and https through aiohttp, within the limits on time, size, type and address."""

from __future__ import annotations

import asyncio
import io
import resource
import ssl
import tempfile
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from ipaddress import ip_address
from pathlib import Path
from time import monotonic
from typing import IO, Any, Self, cast

import aiohttp
import yarl
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    StopDownload,
    UnsupportedURLSchemeError,
)
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.responsetypes import responsetypes
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler, load_object

from larbinpack.components.hosts import Hosts
from larbinpack.components.politeness import STALE
from larbinpack.components.private import http
from larbinpack.components.private.signals import has_receivers
from larbinpack.errors import FetchError, Reason
from larbinpack.urls.parse import is_address
from larbinpack.urls.reach import Reach, reach_needed

# Meta keys
REACH = "larbin_reach"  # a Reach: the addresses that may be connected to
ACCEPT = "larbin_accept"  # prefixes of the content types whose bodies are wanted; empty for headers only
FIRST_BYTES = "larbin_first_bytes"  # read this much of the body, and no more
TO_DISK = "larbin_to_disk"  # [folder, prefixes]: stream bodies of these types to a file there
FILE = "larbin_file"  # set to that file's path
UNREAD = "unread"  # response flag: the body was not wanted

SPARE_FILES = 48
MOST_IDLE_CONNECTIONS = 4096
SMALL_BODY = 1 << 14  # cheaper to read than to lose the connection over
_parse_address = lru_cache(maxsize=4096)(ip_address)


def sockets_allowed() -> int:
    """How many sockets fit under the open-files limit, which is first raised as far as is useful."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (65536, 10240):  # macOS allows no more than the second
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= wanted:
            return max(soft, wanted) - SPARE_FILES
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):
            continue
        return wanted - SPARE_FILES
    return soft - SPARE_FILES


def reach_from(response: Response, reach: int) -> int:
    """Where the links and redirects of a response may lead, given the reach that it was fetched with."""
    if response.ip_address:
        return min(reach, int(reach_needed(str(response.ip_address))))
    host = urlparse_cached(response).hostname or ""
    return reach if "cached" in response.flags or _literal_reach(host) > Reach.PUBLIC else int(Reach.PUBLIC)


def is_wanted(content_type: str, prefixes: Sequence[str]) -> bool:
    return not content_type or content_type.startswith(tuple(prefixes))


def _literal_reach(host: str) -> Reach:
    if is_address(host):
        return reach_needed(host)
    return Reach.PRIVATE if f".{host.rstrip('.')}".endswith(".localhost") else Reach.PUBLIC


class DownloadHandler:
    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._resolver = Hosts.of(crawler).resolver
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._max_size = settings.getint("DOWNLOAD_MAXSIZE")
        self._fail_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._sessions: dict[tuple[int, Any, bool], aiohttp.ClientSession] = {}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        if stock := vars(self).get("_stock"):
            await stock.close()

    async def download_request(self, request: Request) -> Response:
        meta = request.meta
        proxy, reach = meta.get("proxy"), meta.get(REACH, Reach.ANY)
        if proxy:
            # The proxy resolves names, so only literal addresses can be judged here.
            if _literal_reach(host := urlparse_cached(request).hostname or "") > reach:
                raise _out_of_reach(host, host)
            proxy, reach = proxy if "://" in proxy else f"http://{proxy}", Reach.ANY
        if meta.get("body_file") or (proxy and not proxy.startswith("http")):
            return cast("Response", await self._stock.download_request(request))
        timeout = meta.get("download_timeout", self._timeout)
        try:
            async with asyncio.timeout(timeout or None):
                started = monotonic()
                async with await self._send(request, reach, proxy) as reply:
                    meta["download_latency"] = monotonic() - started
                    return await self._read(request, cast("http.Reply", reply))
        except TimeoutError:
            raise DownloadTimeoutError(f"Getting {request.url} took longer than {timeout} seconds.") from None
        except aiohttp.ClientError as error:
            if isinstance(error, http.StaleConnection) and request.method in ("GET", "HEAD"):
                meta[STALE] = "now"
            raise _in_scrapy_terms(error) from getattr(error, "certificate_error", None)

    def _send(self, request: Request, reach: int, proxy: str | None) -> Any:
        meta = request.meta
        # A connection to a private address is never in the pool that a public link draws from.
        kind = (
            reach,
            meta.get("bindaddress") and http.normalize_bind_address(meta["bindaddress"]),
            STALE in meta,
        )
        session = self._sessions.get(kind) or self._new_session(kind)
        headers = [
            (name.decode("latin-1"), value.decode(errors="replace"))
            for name, values in dict.items(request.headers)
            for value in values
        ]
        proxy_headers = None
        if proxy:
            proxy_headers = [*Headers(meta.get("proxy_headers") or {}).to_tuple_list()]
            proxy_headers += [pair for pair in headers if pair[0].lower() == "proxy-authorization"]
            headers = [pair for pair in headers if pair not in proxy_headers]
            if request.url.startswith("http:"):
                headers += proxy_headers
        return session.request(
            request.method,
            yarl.URL(request.url, encoded=True),
            data=request.body or None,
            headers=headers,
            allow_redirects=False,
            proxy=proxy,
            proxy_headers=proxy_headers,
        )

    async def _read(self, request: Request, reply: http.Reply) -> Response:
        meta, crawler, flags = request.meta, self._crawler, []
        headers = Headers()
        for name, value in reply.raw_headers:
            dict.setdefault(headers, _header_name(name), []).append(value)
        max_size, first_bytes = meta.get("download_maxsize", self._max_size), meta.get(FIRST_BYTES)
        expected = reply.content_length if request.method != "HEAD" else 0
        content_type = reply.headers.get("Content-Type", "").lower()

        stop = None
        if has_receivers(crawler, signals.headers_received):
            stop = http.check_stop_download(
                signals.headers_received, crawler, request, headers=headers, body_length=expected
            )
        accepted = meta.get(ACCEPT)
        if accepted is not None and (
            not accepted or (reply.status < 300 and not is_wanted(content_type, accepted))
        ):
            flags.append(UNREAD)
            if accepted and expected is not None and expected <= SMALL_BODY:
                await _drain(reply)
            headers.pop(b"Content-Encoding", None)
            body = b""
        elif stop:
            body = b""
        else:
            if not first_bytes and 0 < max_size < (expected or 0):
                raise _too_big(request, max_size)
            with _sink(request, content_type, headers) as sink:
                try:
                    stop = await self._copy(request, reply, sink, max_size, first_bytes)
                except aiohttp.ClientPayloadError as error:
                    if meta.get("download_fail_on_dataloss", self._fail_on_dataloss):
                        raise ResponseDataLossError(str(error)) from None
                    flags.append("dataloss")
                body = sink.getvalue() if isinstance(sink, io.BytesIO) else _keep(sink, request)

        is_html = content_type.startswith("text/html") and "Content-Encoding" not in reply.headers
        kind = (
            HtmlResponse if is_html else responsetypes.from_args(headers=headers, url=request.url, body=body)
        )
        response = kind(
            request.url,
            reply.status,
            body=body,
            flags=flags,
            certificate=reply.certificate,
            ip_address=_parse_address(reply.address) if reply.address and not meta.get("proxy") else None,
            protocol="HTTP/1.0" if reply.version == aiohttp.HttpVersion10 else "HTTP/1.1",
        )
        response.headers = headers
        if stop:
            response.flags.append("download_stopped")
            if stop.fail:
                stop.response = response
                raise stop
        return response

    async def _copy(
        self, request: Request, reply: http.Reply, sink: IO[bytes], max_size: int, first_bytes: int | None
    ) -> StopDownload | None:
        watched, size = has_receivers(self._crawler, signals.bytes_received), 0
        while chunk := await reply.content.readany():
            size += sink.write(chunk)
            if watched and (
                stop := http.check_stop_download(signals.bytes_received, self._crawler, request, data=chunk)
            ):
                return stop
            if first_bytes and size >= first_bytes:
                break
            if 0 < max_size < size:
                raise _too_big(request, max_size)
        return None

    def _new_session(self, kind: tuple[int, Any, bool]) -> aiohttp.ClientSession:
        reach, bind, fresh = kind
        settings = self._crawler.settings
        # Idle connections get half of the sockets, shared between the public and the private pool.
        most = settings.getint("CONCURRENT_CONNECTIONS_PER_HANDLER") or min(
            sockets_allowed() // 4, MOST_IDLE_CONNECTIONS
        )
        session = self._sessions[kind] = http.make_session(
            partial(self._addresses, reach),
            self._tls,
            bind=bind or http.normalize_bind_address(settings["DOWNLOAD_BIND_ADDRESS"]),
            keep_alive=0 if fresh else settings.getfloat("CONNECTION_KEEPALIVE_TIMEOUT"),
            most_idle=most,
        )
        return session

    async def _addresses(self, reach: int, host: str) -> list[str]:
        addresses = (await self._resolver.lookup(host)).require(host)
        if allowed := [address for address in addresses if reach_needed(address) <= reach]:
            return allowed
        raise _out_of_reach(host, addresses[0])

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return http.ssl_context(self._crawler.settings)

    @cached_property
    def _stock(self) -> Any:
        """Scrapy's own handler, for SOCKS proxies and ``body_file``."""
        return build_from_crawler(
            load_object(self._crawler.settings["DOWNLOAD_HANDLERS_BASE"]["https"]), self._crawler
        )


@lru_cache(maxsize=512)
def _header_name(name: bytes) -> bytes:
    return name.title()


async def _drain(reply: http.Reply) -> None:
    try:
        await reply.content.read()
    except aiohttp.ClientPayloadError:
        return


def _sink(request: Request, content_type: str, headers: Headers) -> IO[bytes]:
    folder, prefixes = request.meta.get(TO_DISK) or (None, ())
    if folder and content_type.startswith(tuple(prefixes)) and b"Content-Encoding" not in headers:
        return cast("IO[bytes]", tempfile.NamedTemporaryFile(dir=folder, prefix="incoming-"))
    return io.BytesIO()


def _keep(file: IO[bytes], request: Request) -> bytes:
    """Give a complete temporary file a name that outlives it. The response gets no body."""
    file.flush()
    kept = Path(file.name + ".whole")
    kept.hardlink_to(file.name)
    request.meta.update({FILE: str(kept), "larbin_file_size": file.tell()})
    return b""


def _too_big(request: Request, limit: int) -> Exception:
    return DownloadCancelledError(f"{request.url} is larger than DOWNLOAD_MAXSIZE ({limit} bytes)")


def _out_of_reach(host: str, address: str) -> Exception:
    where = address if host == address else f"{host} ({address})"
    return FetchError(Reason.PRIVATE_ADDRESS, f"{where} is not a public address")


def _in_scrapy_terms(error: aiohttp.ClientError) -> Exception:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return DownloadFailedError(f"bad certificate for {error.host}: {error.certificate_error}")
    if isinstance(error, aiohttp.ClientSSLError):
        return DownloadFailedError(f"TLS with {error.host} failed: {error.os_error}")
    if isinstance(error, aiohttp.ClientConnectorError):
        return DownloadConnectionRefusedError(
            f"cannot connect to {error.host}:{error.port}: {error.strerror}"
        )
    if isinstance(error, aiohttp.InvalidURL):
        return UnsupportedURLSchemeError(str(error))
    return DownloadFailedError(str(error) or type(error).__name__)
