"""One connection: write a request, and pass the parts of the answer to a reader as they come."""

from __future__ import annotations

import asyncio
from typing import Protocol, cast

import httptools

LONGEST_HEAD = 256 << 10
Fields = list[tuple[bytes, bytes]]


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
        self._parser: httptools.HttpResponseParser | None = None
        self._done: asyncio.Future[None] | None = None
        self.address = self.version = ""
        self.certificate: bytes | None = None
        self.is_reusable = False
        self.idle_since = 0.0

    def exchange(self, request: bytes, reader: Reader, *, has_body: bool = True) -> asyncio.Future[None]:
        """Send a request. ``has_body`` is False for HEAD and CONNECT, whose answers end with their heads."""
        if self._parser is None:
            self._parser = httptools.HttpResponseParser(self)
            # We pass nothing on, so what is dangerous in a proxy is only tolerant here.
            self._parser.set_dangerous_leniencies(
                lenient_headers=True,
                lenient_chunked_length=True,
                lenient_transfer_encoding=True,
                lenient_version=True,
                lenient_optional_lf_after_cr=True,
                lenient_optional_cr_before_lf=True,
                lenient_spaces_after_chunk_size=True,
            )
        self._reader, self._has_body, self._was_idle = reader, has_body, self.is_reusable
        self._fields: Fields = []
        self._head_size, self._in_body, self.is_reusable = 0, False, False
        self._done = done = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return done

    def close(self) -> None:
        self.is_reusable, self._parser = False, None
        self.transport.abort()

    def _finish(self, error: BaseException | None = None, *, reusable: bool = False) -> None:
        done, self._done = self._done, None
        if done and not done.done():
            self.is_reusable = reusable
            del self._reader
            done.set_exception(error) if error else done.set_result(None)

    # From the transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if not (self._done and self._parser):
            return self.close()  # nobody asked
        try:
            self._parser.feed_data(self._buffer[:nbytes])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.is_reusable = False
            own = error.__context__ if isinstance(error, httptools.HttpParserCallbackError) else None
            self._finish(own or Dropped(f"the answer is not HTTP: {error}", in_body=self._in_body))
        if not self._in_body:
            self._head_size += nbytes
            if self._head_size > LONGEST_HEAD:
                self._finish(Dropped(f"the headers are longer than {LONGEST_HEAD} bytes"))
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_reusable, self._parser = False, None
        if not self._done:
            return
        if self._in_body and exc is None and not _has_length(self._fields):
            self._finish()
        else:
            is_stale = self._was_idle and not (self._in_body or self._head_size)
            self._finish(Dropped(str(exc or "the server hung up"), in_body=self._in_body, is_stale=is_stale))

    # From the parser

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._in_body:
            self._fields.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        if not (self._done and self._parser):
            self.is_reusable = False  # a second answer to one request
        elif (status := self._parser.get_status_code()) < 200:
            self._fields = []
        else:
            self._in_body, self.version = True, self._parser.get_http_version()
            if not (self._reader.head(status, self._fields) and self._has_body):
                reusable = not self._has_body and self._parser.should_keep_alive()
                self._parser = None  # it would wait for a body
                self._finish(reusable=reusable)

    def on_body(self, chunk: bytes) -> None:
        if not self._done:
            self.is_reusable = False
        elif not self._reader.body(chunk):
            self._finish()

    def on_message_complete(self) -> None:
        if self._in_body and self._parser:
            self._finish(reusable=self._parser.should_keep_alive())


def _has_length(fields: Fields) -> bool:
    """Otherwise the end of the connection is the end of the body."""
    return any(
        name.lower() == b"content-length"
        or (name.lower() == b"transfer-encoding" and b"chunked" in value.lower())
        for name, value in fields
    )
