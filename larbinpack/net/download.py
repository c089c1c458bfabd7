"""Read one answer's body, within the request's limits on size and type and the crawl's budget."""

import asyncio
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import IO

from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.net import budget, codings
from larbinpack.net.connection import Connection, StaleConnection
from larbinpack.net.framing import ResponseHead
from larbinpack.net.messages import Fetched, Request, is_wanted
from larbinpack.net.slices import TimeSlices

SMALL_BODY = 1 << 14  # cheaper to read than to lose the connection over
MOST_CODINGS = 4
USUAL_RATIO = 5  # of a page to its compressed size
LONGEST_BLOCK = 129 << 10  # of zstd, which gives nothing of a block until it has all of it
LONG_WAIT = 10.0  # after which a server may well hang up on a client that does not read


class Download:
    def __init__(self, request: Request, fetched: Fetched, max_size: int, keeps_gzip: bool) -> None:
        self.fetched, self._keeps_gzip = fetched, keeps_gzip
        self._request, self._max_size = request, max_size or sys.maxsize
        self._codings: list[bytes] = []
        self._parts: list[bytes] = []
        self._file: IO[bytes] | None = None
        self._is_cut = True  # until the end of the body has come
        self._has_room = request.share is None

    async def receive(self, head: ResponseHead, connection: Connection, deadline: asyncio.Timeout) -> None:
        request, fetched, length = self._request, self.fetched, connection.length
        named = head.tokens(b"Content-Encoding") + head.tokens(b"Transfer-Encoding")
        self._codings = [coding for coding in named if coding in codings.CODINGS]
        if request.watcher and not request.watcher.head(head.fields, length):
            return
        kind = fetched.content_type.lower()
        if not request.accept or (head.status < 300 and not is_wanted(kind, request.accept)):
            fetched.is_unread = True
            if length is not None and length <= (SMALL_BODY if request.accept else 0):
                while await connection.read():
                    pass
            return
        if length and length > self._max_size and not request.first_bytes:
            raise self._too_big()
        is_file = head.status < 300 and not self._codings and "html" not in kind  # HTML is read for its links
        if is_file and request.to_disk and kind.startswith(request.to_disk.types):
            with self._writing():
                self._file = tempfile.NamedTemporaryFile(dir=request.to_disk.folder, prefix="incoming-")  # noqa: SIM115
        await self._read(connection, deadline)

    async def finish(self, slices: TimeSlices) -> Fetched:
        fetched, body = self.fetched, self._join()
        if self._file:
            with self._writing():
                self._file.flush()
                fetched.file = Path(self._file.name + ".whole")
                fetched.file.hardlink_to(self._file.name)
        fetched.headers.pop(b"Content-Encoding", None)
        if body and self._request.share and not self._has_room:
            expected = len(body) * USUAL_RATIO if self._codings else len(body)
            await self._request.share.reserve(min(expected, budget.SMALL))
        if self._keeps_gzip and self._codings == [b"gzip"]:
            fetched.gzip = body
        try:
            if len(self._codings) > MOST_CODINGS:
                raise FetchError(Reason.TOO_COSTLY, f"the body is compressed more than {MOST_CODINGS} times")
            while body and self._codings:
                body = await self._decode(body, self._codings.pop(), slices)
        except FetchError:
            if fetched.status < 300:
                raise
            body = b""  # a redirect or an error means what it says, whatever its body
        fetched.body = body
        if self._request.share:
            self._request.share.keep(len(body) + len(fetched.gzip))
        return fetched

    def close(self) -> None:
        self._parts.clear()
        if self._file:
            with suppress(OSError):  # a failure to write has been raised already
                self._file.close()

    async def _read(self, connection: Connection, deadline: asyncio.Timeout) -> None:
        request, fetched, waited = self._request, self.fetched, 0.0
        enough = request.first_bytes and request.first_bytes + (LONGEST_BLOCK if self._codings else 0)
        try:
            while part := await connection.read():
                fetched.size += len(part)
                if self._file:
                    with self._writing():
                        self._file.write(part)
                else:
                    self._parts.append(part)
                if request.watcher and not request.watcher.body(part):
                    return
                if enough and fetched.size >= enough:
                    return
                if fetched.size > self._max_size and not enough:
                    raise self._too_big()
                if fetched.size > budget.SMALL and not (self._has_room or self._file):
                    with _stopped(deadline):
                        waited = await self._make_room(None if self._codings else connection.length)
        except FetchError as error:
            if error.reason is Reason.EARLY_STOP and waited > LONG_WAIT and request.method == "GET":
                raise StaleConnection(error.reason, error.detail) from None
            raise
        self._is_cut = False

    async def _decode(self, body: bytes, coding: bytes, slices: TimeSlices) -> bytes:
        # The first bytes of an inner coding are not the first bytes of the page.
        enough, size = None if self._codings else self._request.first_bytes, 0
        if codings.size_at_once(body) >= budget.SMALL and not self._has_room:
            await self._make_room(None)
        try:
            await slices.wait()
            for piece in codings.decode(body, coding):
                self._parts.append(piece)
                size += len(piece)
                if enough and size >= enough:
                    return self._join()[:enough]
                if size > self._max_size and not enough:
                    raise self._too_big()
                if size >= budget.SMALL and not self._has_room:
                    await self._make_room(None)
                await slices.wait()
        except codings.Truncated:
            if not self._is_cut:
                raise
        return self._join()

    async def _make_room(self, size: int | None) -> float:
        """Wait for the budget, and say for how long."""
        assert self._request.share
        began, self._has_room = monotonic(), True
        await self._request.share.reserve(self._request.first_bytes or size or self._max_size)
        return monotonic() - began

    def _join(self) -> bytes:
        whole = b"".join(self._parts)
        self._parts.clear()
        return whole

    @contextmanager
    def _writing(self) -> Iterator[None]:
        assert self._request.to_disk
        try:
            yield
        except OSError as error:
            raise JobError(f"cannot write in {self._request.to_disk.folder}: {error.strerror}") from None

    def _too_big(self) -> FetchError:
        return FetchError(Reason.TOO_BIG, f"it is larger than DOWNLOAD_MAXSIZE ({self._max_size} bytes)")


@contextmanager
def _stopped(deadline: asyncio.Timeout) -> Iterator[None]:
    """Time that we make a server wait is not held against it."""
    now, when = asyncio.get_running_loop().time, deadline.when()
    began = now()
    deadline.reschedule(None)
    yield
    if when is not None:
        deadline.reschedule(when + now() - began)
