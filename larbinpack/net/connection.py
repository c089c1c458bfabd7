"""One connection: write a request, and pass the parts of the answer to a reader as they come.

httptools frames the body. It refuses heads that browsers accept, such as a line without a colon or
Content-Length twice, so the head is split here and httptools is shown a clean one.
"""

from __future__ import annotations

import asyncio
import re
from typing import Protocol, cast

import httptools

from larbinpack.net.messages import Fields

LONGEST_HEAD = 256 << 10
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"\s*HTTP/(\d\.\d) +(\d{3})")
_FRAMING = (b"Content-Length", b"Transfer-Encoding", b"Connection")


class Dropped(Exception):
    """The connection ended, or stopped making sense, before the answer did."""

    def __init__(self, message: str, *, in_body: bool = False, is_stale: bool = False) -> None:
        super().__init__(message)
        self.in_body = in_body
        self.is_stale = is_stale  # it had been kept alive, and nothing at all came


class Reader(Protocol):
    """Each method says whether to read on. An exception ends the exchange."""

    def head(self, status: int, fields: Fields) -> bool: ...

    def body(self, chunk: bytes) -> bool: ...


class Connection(asyncio.BufferedProtocol):
    def __init__(self, buffer: memoryview) -> None:
        """``buffer`` may be shared by all connections of a loop: it is parsed as soon as it is filled."""
        self._buffer = buffer
        self._parser: httptools.HttpResponseParser | None = None  # once the head has come
        self._done: asyncio.Future[None] | None = None
        self.address = self.version = ""
        self.certificate: bytes | None = None
        self.is_reusable = False
        self.idle_since = 0.0

    def exchange(self, request: bytes, reader: Reader, *, has_body: bool = True) -> asyncio.Future[None]:
        """Send a request. ``has_body`` is False for HEAD and CONNECT, whose answers end with their heads."""
        self._reader, self._has_body, self._head = reader, has_body, b""
        self._is_silent, self.is_reusable = self.is_reusable, False
        self._done = done = asyncio.get_running_loop().create_future()
        # Together with the other writes of this turn of the loop, which is cheaper than between them.
        done.get_loop().call_soon(self.transport.write, request)
        return done

    def close(self) -> None:
        self.is_reusable = False
        self.transport.abort()

    def _finish(self, error: BaseException | None = None, *, reusable: bool = False) -> None:
        done, self._done, self._parser = self._done, None, None
        if done and not done.done():
            self.is_reusable = reusable
            del self._reader
            if error:
                done.set_exception(error)
            else:
                done.set_result(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        data, self._is_silent = self._buffer[:nbytes], False
        try:
            while data and self._done and not self._parser:
                data = self._read_head(data)
            if data and self._parser:
                self._parser.feed_data(data)
            elif data:
                self.close()  # nobody asked for this
        except httptools.HttpParserCallbackError as error:
            self._finish(error.__context__)
        except httptools.HttpParserError as error:
            self.is_reusable = False
            self._finish(Dropped(f"the answer is garbled: {error}", in_body=bool(self._parser)))
        except Exception as error:
            self._finish(error)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_reusable = False
        if self._parser and self._ends_with_connection and exc is None:
            self._finish()
        elif self._done:
            problem = str(exc or "the server hung up")
            self._finish(Dropped(problem, in_body=bool(self._parser), is_stale=self._is_silent))

    def _read_head(self, data: memoryview) -> memoryview:
        """Returns what follows the head."""
        if self._head:
            data, self._head = memoryview(self._head + data), b""
        if not (end := _END_OF_HEAD.search(data, 0, LONGEST_HEAD)):
            if len(data) >= LONGEST_HEAD:
                raise Dropped(f"the headers are longer than {LONGEST_HEAD} bytes")
            self._head = bytes(data)
            return data[:0]
        first, *lines = bytes(data[: end.start()]).lstrip().split(b"\n")
        if not (found := _STATUS_LINE.match(first)):
            raise Dropped("the answer is not HTTP")
        if (status := int(found[2])) >= 200:
            self._begin_body(found[1], status, _fields(lines))
        return data[end.end() :]

    def _begin_body(self, version: bytes, status: int, fields: Fields) -> None:
        framing = {name: b", ".join(dict.fromkeys(fields[name])) for name in _FRAMING if name in fields}
        if is_chunked := framing.pop(b"Transfer-Encoding", b"").lower().endswith(b"chunked"):
            framing[b"Transfer-Encoding"] = b"chunked"
        if b"," in framing.get(b"Content-Length", b""):
            raise Dropped("the answer has several lengths")
        if not self._has_body:
            framing = {b"Connection": framing.get(b"Connection", b""), b"Content-Length": b"0"}
        elif is_chunked:
            framing.pop(b"Content-Length", None)
        self._ends_with_connection = not is_chunked and b"Content-Length" not in framing
        self.version = version.decode()
        if not self._reader.head(status, fields):
            self._finish()
            return
        self._parser = parser = httptools.HttpResponseParser(self)
        parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        clean = b"".join([b"%b: %b\r\n" % field for field in framing.items()])
        parser.feed_data(b"HTTP/1.%d %d -\r\n%b\r\n" % (version != b"1.0", status, clean))

    def on_body(self, chunk: bytes) -> None:
        if not self._done:
            self.is_reusable = False
        elif not self._reader.body(chunk):
            self._finish()

    def on_message_complete(self) -> None:
        if self._parser:
            self._finish(reusable=self._parser.should_keep_alive())
        else:
            self.is_reusable = False


def _fields(lines: list[bytes]) -> Fields:
    fields: Fields = {}
    values = [b""]
    for line in lines:
        name, colon, value = line.partition(b":")
        if line[:1] in b" \t":
            values[-1] += b" " + line.strip()
        elif colon:
            values = fields.setdefault(name.rstrip().title(), [])
            values.append(value.strip())
    return fields
