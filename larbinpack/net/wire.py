"""Bytes to and from one socket, plain or through TLS.

asyncio's transports are not used: their TLS layer holds 256 KiB for each connection, in reference cycles
that outlive it. ``add_reader`` is all that is needed, and every selector event loop has it.
"""

import asyncio
import socket
import ssl
from typing import Protocol

from larbinpack.net.slices import TimeSlices

READ_SIZE = 1 << 16
READS_IN_A_ROW = 8  # before the loop's other work gets a turn
RECORD = 1 << 14  # the most that TLS sends in one piece


class Wire(Protocol):
    async def read(self) -> bytes:
        """Some bytes, or none at the end. Raises OSError."""

    async def write(self, data: bytes) -> None: ...

    def is_quiet(self) -> bool:
        """Nothing has come, not even the end, since the last read."""

    def close(self) -> None: ...


class SocketWire:
    __slots__ = ("_is_watched", "_loop", "_reads_left", "_socket", "_waiter")

    def __init__(self, sock: socket.socket) -> None:
        self._socket, self._loop = sock, asyncio.get_running_loop()
        self._waiter: asyncio.Future[bytes] | None = None
        self._is_watched = False
        self._reads_left = 0

    async def read(self) -> bytes:
        if self._reads_left:
            try:
                data = self._socket.recv(READ_SIZE)
            except BlockingIOError:
                pass
            else:
                self._reads_left = self._reads_left - 1 if len(data) == READ_SIZE else 0
                return data
        if not self._is_watched:
            self._loop.add_reader(self._socket.fileno(), self._on_readable)
            self._is_watched = True
        self._waiter = self._loop.create_future()
        try:
            data = await self._waiter
        finally:
            self._waiter = None
        self._reads_left = READS_IN_A_ROW if len(data) == READ_SIZE else 0
        return data

    async def write(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._socket, data)

    def is_quiet(self) -> bool:
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        self._unwatch()
        self._socket.close()

    def _on_readable(self) -> None:
        if self._waiter is None:
            self._unwatch()  # what has come stays with the kernel, which slows the sender down
        elif not self._waiter.done():
            try:
                self._waiter.set_result(self._socket.recv(READ_SIZE))
            except BlockingIOError:
                pass
            except OSError as error:
                self._waiter.set_exception(error)

    def _unwatch(self) -> None:
        if self._is_watched:
            self._loop.remove_reader(self._socket.fileno())
            self._is_watched = False


class TlsWire:
    """TLS over another wire, which may itself be TLS to a proxy."""

    __slots__ = ("_below", "_has_ended", "_incoming", "_outgoing", "tls")

    def __init__(self, below: Wire, context: ssl.SSLContext, host: str) -> None:
        self._below, self._incoming, self._outgoing = below, ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._has_ended = False

    async def shake_hands(self, slices: TimeSlices) -> None:
        """Our last message is left to go out with the first write, in one packet."""
        while True:
            await slices.wait()
            try:
                return self.tls.do_handshake()
            except ssl.SSLWantReadError:
                pass
            await self._flush()
            if not (data := await self._below.read()):
                raise ssl.SSLEOFError(ssl.SSL_ERROR_EOF, "the server hung up during the handshake")
            self._incoming.write(data)

    async def read(self) -> bytes:
        pieces: list[bytes] = []
        if self._incoming.pending:
            self._decrypt(pieces)
        while not pieces and not self._has_ended:
            await self._flush()
            data = memoryview(await self._below.read())
            self._has_ended = not data
            for at in range(0, len(data), RECORD):  # a MemoryBIO never shrinks
                self._incoming.write(data[at : at + RECORD])
                self._decrypt(pieces)
        return b"".join(pieces)

    async def write(self, data: bytes) -> None:
        for at in range(0, len(data), RECORD):
            self.tls.write(data[at : at + RECORD])
            await self._flush()

    def is_quiet(self) -> bool:
        return not self._has_ended and self._below.is_quiet()

    def close(self) -> None:
        self._below.close()

    def _decrypt(self, pieces: list[bytes]) -> None:
        try:
            while self._incoming.pending and not self._has_ended:
                if piece := self.tls.read(RECORD):
                    pieces.append(piece)
                else:
                    self._has_ended = True
        except ssl.SSLWantReadError:
            pass

    async def _flush(self) -> None:
        if self._outgoing.pending:
            await self._below.write(self._outgoing.read())
