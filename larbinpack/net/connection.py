"""One HTTP/1.1 connection: send a request, then read the head and the body of its answer."""

from larbinpack.errors import FetchError, Reason
from larbinpack.net.framing import Body, Garbled, HeadParser, ResponseHead, body_after
from larbinpack.net.wire import Wire


class StaleConnection(FetchError):
    """The connection closed because we left it waiting. The request may be sent again, on a new one."""


class Connection:
    def __init__(self, wire: Wire, address: str | None, certificate: bytes | None = None) -> None:
        self.wire, self.address, self.certificate = wire, address, certificate
        self.idle_since: float | None = None
        self._body = Body()
        self._unread: bytes | None = None  # came with the head
        self._keeps_alive = self._has_body_begun = False

    @property
    def is_reusable(self) -> bool:
        return self._keeps_alive and self._body.is_clean

    @property
    def length(self) -> int | None:
        """Of the body at hand, if its head tells."""
        return self._body.length

    async def ask(self, message: bytes, method: str) -> ResponseHead:
        self._keeps_alive = self._has_body_begun = False
        may_be_stale = self.idle_since is not None and method in ("GET", "HEAD")
        parser, problem = HeadParser(), "the server hung up"
        try:
            await self.wire.write(message)
            while data := await self.wire.read():
                may_be_stale = False
                if found := parser.feed(data):
                    head, self._unread = found
                    self._body, self._keeps_alive = body_after(head, method), head.keeps_alive()
                    return head
        except (OSError, Garbled) as error:
            problem = str(error)
        raise (StaleConnection if may_be_stale else FetchError)(Reason.EARLY_STOP, problem)

    async def read(self) -> bytes:
        """The next part of the body, or nothing at its end."""
        body, part = self._body, b""
        try:
            if self._unread is not None:
                part, self._unread = body.feed(self._unread), None
            while not part and not body.is_whole:
                if data := await self.wire.read():
                    part = body.feed(data)
                elif body.ends_with_connection:
                    break
                else:
                    raise FetchError(Reason.EARLY_STOP, "the server hung up before the end of the body")
        except (OSError, Garbled) as error:
            # A server that closes its socket with part of the request unread sends a reset, not an end.
            is_reset = isinstance(error, ConnectionResetError)
            if not (is_reset and body.ends_with_connection and self._has_body_begun):
                raise FetchError(Reason.EARLY_STOP, str(error)) from None
        self._has_body_begun = True
        return part

    def close(self) -> None:
        self.wire.close()
