"""Read one answer, within the request's limits on size and type."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from time import monotonic
from typing import IO

from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.net import codings
from larbinpack.net.messages import Fetched, Fields, Request, is_wanted

SMALL_BODY = 1 << 14  # cheaper to read than to lose the connection over


class Download:
    def __init__(self, request: Request, max_size: int) -> None:
        self._request, self._began = request, monotonic()
        self._max_size = (max_size if request.max_size is None else request.max_size) or sys.maxsize - 1
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None

    def head(self, status: int, fields: Fields) -> bool:
        request = self._request
        self._fetched = fetched = Fetched(request.url, status, fields, latency=monotonic() - self._began)
        kind, length = fetched.content_type.lower(), fetched.header(b"Content-Length")
        expected = int(length) if length.isdecimal() and request.method != "HEAD" else None
        if request.watcher and not request.watcher.head(fields, expected):
            return False
        if not request.accept or (status < 300 and not is_wanted(kind, request.accept)):
            fetched.is_unread = True
            return expected is not None and expected <= (SMALL_BODY if request.accept else 0)
        if expected and expected > self._max_size and not request.first_bytes:
            raise self._too_big()
        # HTML is read for its links.
        is_file = status < 300 and b"Content-Encoding" not in fields and "html" not in kind
        if is_file and request.to_disk and kind.startswith(request.to_disk.types):
            self._file = tempfile.NamedTemporaryFile(dir=request.to_disk.folder, prefix="incoming-")  # noqa: SIM115
        return True

    def body(self, chunk: bytes) -> bool:
        request, fetched = self._request, self._fetched
        if fetched.is_unread:
            return True
        fetched.size += len(chunk)
        if self._file:
            self._write(self._file, chunk)
        else:
            self._chunks.append(chunk)
        if request.watcher and not request.watcher.body(chunk):
            return False
        if request.first_bytes and fetched.size >= request.first_bytes:
            return False
        if fetched.size > self._max_size:
            raise self._too_big()
        return True

    def result(self) -> Fetched:
        fetched = self._fetched
        fetched.body = b"".join(self._chunks)
        if self._file:
            fetched.file = Path(self._file.name + ".whole")
            fetched.file.hardlink_to(self._file.name)
        if (coding := fetched.headers.pop(b"Content-Encoding", None)) and fetched.body:
            limit = self._request.first_bytes or self._max_size + 1
            fetched.body = codings.decode(fetched.body, coding[-1].lower(), limit)
            if len(fetched.body) > self._max_size:
                raise self._too_big()
        return fetched

    def close(self) -> None:
        self._chunks.clear()
        if self._file:
            self._file.close()

    def _write(self, file: IO[bytes], chunk: bytes) -> None:
        try:
            file.write(chunk)
            file.flush()
        except OSError as error:
            raise JobError(f"cannot write {file.name}: {error.strerror}") from None

    def _too_big(self) -> FetchError:
        return FetchError(Reason.TOO_BIG, f"it is larger than DOWNLOAD_MAXSIZE ({self._max_size} bytes)")
