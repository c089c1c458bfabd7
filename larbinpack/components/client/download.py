"""Read one answer into a Response, within the request's limits on size and type."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from time import monotonic
from typing import IO

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, StopDownload
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.responsetypes import responsetypes

from larbinpack.components.client.connection import Connection, Fields
from larbinpack.components.private.http import check_stop_download
from larbinpack.components.private.signals import receivers

# Meta keys
ACCEPT = "larbin_accept"  # prefixes of the content types whose bodies are wanted; empty for headers only
FIRST_BYTES = "larbin_first_bytes"  # read this much of the body, and no more
TO_DISK = "larbin_to_disk"  # [folder, prefixes]: stream bodies of these types to a file there
FILE = "larbin_file"  # set to that file's path
FILE_SIZE = "larbin_file_size"
UNREAD = "unread"  # response flag: the body was not wanted

SMALL_BODY = 1 << 14  # cheaper to read than to lose the connection over
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_parse_address = lru_cache(maxsize=4096)(ip_address)


def is_wanted(content_type: str, prefixes: Sequence[str]) -> bool:
    return not content_type or content_type.startswith(tuple(prefixes))


def html_response(url: str, status: int, content_type: str, body: bytes) -> HtmlResponse:
    # Saying so here spares Scrapy from working it out each time it is asked.
    is_utf8 = content_type.endswith("; charset=utf-8") and not body.startswith(_BYTE_ORDER_MARKS)
    return HtmlResponse(url, status, body=body, encoding="utf-8" if is_utf8 else None)


class Download:
    def __init__(self, crawler: Crawler, request: Request, max_size: int) -> None:
        self._crawler, self._request, self._began = crawler, request, monotonic()
        self._max_size: int = request.meta.get("download_maxsize", max_size)
        self._chunks: list[bytes] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._stop: StopDownload | None = None
        self.flags: list[str] = []

    def head(self, status: int, fields: Fields) -> bool:
        crawler, request, meta = self._crawler, self._request, self._request.meta
        meta["download_latency"] = monotonic() - self._began
        self._status, self._headers = status, Headers()
        self._is_packed = b"Content-Encoding" in fields
        dict.update(self._headers, fields)
        self._type = content_type = fields.get(b"Content-Type", (b"",))[-1].decode("latin-1").lower()
        length = fields.get(b"Content-Length", (b"",))[-1]
        expected = int(length) if length.isdigit() and request.method != "HEAD" else None
        self._is_watched = receivers(crawler, signals.bytes_received)
        if receivers(crawler, signals.headers_received):
            told = {"headers": self._headers, "body_length": expected}
            if stop := check_stop_download(signals.headers_received, crawler, request, **told):
                self._stop = stop
                return False
        accepted = meta.get(ACCEPT)
        if accepted is not None and (
            not accepted or (status < 300 and not is_wanted(content_type, accepted))
        ):
            self.flags.append(UNREAD)
            self._headers.pop(b"Content-Encoding", None)
            return expected is not None and expected <= (SMALL_BODY if accepted else 0)
        if expected and 0 < self._max_size < expected and FIRST_BYTES not in meta:
            raise self._too_big()
        if TO_DISK in meta and status < 300 and not self._is_packed:
            folder, prefixes = meta[TO_DISK]
            if (
                content_type.startswith(tuple(prefixes)) and "html" not in content_type
            ):  # HTML is read for links
                self._file = tempfile.NamedTemporaryFile(dir=folder, prefix="incoming-")  # noqa: SIM115
        return True

    def body(self, chunk: bytes) -> bool:
        if self.flags:
            return True
        self._size += len(chunk)
        self._file.write(chunk) if self._file else self._chunks.append(chunk)
        if self._is_watched:
            self._stop = check_stop_download(signals.bytes_received, self._crawler, self._request, data=chunk)
        if self._stop or self._size >= self._request.meta.get(FIRST_BYTES, 1 << 62):
            return False
        if 0 < self._max_size < self._size:
            raise self._too_big()
        return True

    def response(self, connection: Connection) -> Response:
        request, body = self._request, b"".join(self._chunks)
        if self._file:
            self._file.flush()
            (kept := Path(self._file.name + ".whole")).hardlink_to(self._file.name)
            request.meta.update({FILE: str(kept), FILE_SIZE: self._size})
        response: Response
        if self._type.startswith("text/html") and not self._is_packed:
            response = html_response(request.url, self._status, self._type, body)
        else:
            kind = responsetypes.from_args(headers=self._headers, url=request.url, body=body)
            response = kind(request.url, self._status, body=body)
        response.headers, response.flags = self._headers, self.flags
        response.certificate, response.protocol = connection.certificate, f"HTTP/{connection.version}"
        response.ip_address = _parse_address(connection.address)
        if self._stop:
            response.flags.append("download_stopped")
            if self._stop.fail:
                self._stop.response = response
                raise self._stop
        return response

    def close(self) -> None:
        self._chunks.clear()
        if self._file:
            self._file.close()

    def _too_big(self) -> Exception:
        return DownloadCancelledError(
            f"{self._request.url} is larger than DOWNLOAD_MAXSIZE ({self._max_size} bytes)"
        )
