"""Where an HTTP/1.x answer's head and body begin and end. No I/O.

It takes what browsers take, such as a line without a colon or a length that is said twice. The parsers
in libraries are written for servers, which must refuse such things.
"""

import re
from typing import NamedTuple

from larbinpack.net.messages import Fields

LONGEST_HEAD = 256 << 10
LONGEST_CHUNK_LINE = 16 << 10
_BEFORE_STATUS = b" \t\r\n\xef\xbb\xbf"  # blanks, and a byte order mark
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"HTTP/(\d(?:\.\d)?)[ \t]+([1-9]\d\d)(?!\d)", re.IGNORECASE)
_CHUNK_SIZE = re.compile(rb"[ \t]*([0-9a-fA-F]{1,32})[ \t]*(?:;.*|\r?)")


class Garbled(Exception):
    """The bytes make no sense as HTTP."""


class ResponseHead(NamedTuple):
    version: str
    status: int
    fields: Fields

    def tokens(self, name: bytes) -> list[bytes]:
        """The items of a header that is a list with commas, in lower case."""
        values = self.fields.get(name)
        return b",".join(values).lower().replace(b",", b" ").split() if values else []

    def keeps_alive(self) -> bool:
        tokens = self.tokens(b"Connection")
        return b"keep-alive" in tokens if self.version == "1.0" else b"close" not in tokens


class HeadParser:
    """Finds the final head, after any interim ones such as 103 Early Hints."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._room = LONGEST_HEAD

    def feed(self, data: bytes) -> tuple[ResponseHead, bytes] | None:
        """The head and the bytes after it, once it is whole."""
        buffer, searched = self._buffer, max(0, len(self._buffer) - 2)
        buffer += data
        while end := _END_OF_HEAD.search(buffer, searched, self._room):
            text, searched = bytes(buffer[: end.start()]).lstrip(_BEFORE_STATUS), 0
            self._room -= end.end()
            del buffer[: end.end()]
            if text and (head := _parse_head(text)).status >= 200:
                return head, bytes(buffer)
        if len(buffer) >= self._room:
            raise Garbled(f"the headers are longer than {LONGEST_HEAD} bytes")
        if not b"HTTP/".startswith(buffer[:64].lstrip(_BEFORE_STATUS)[:5].upper()):
            raise Garbled("the answer is not HTTP")
        return None


def _parse_head(text: bytes) -> ResponseHead:
    first, *lines = text.split(b"\n")
    if not (found := _STATUS_LINE.match(first)):
        raise Garbled("the answer is not HTTP")
    fields: Fields = {}
    values = [b""]
    for line in lines:
        name, colon, value = line.partition(b":")
        if line[:1] in b" \t":
            values[-1] += b" " + line.strip()
        elif colon:
            values = fields.setdefault(name.rstrip().title(), [])
            values.append(value.strip())
    return ResponseHead(found[1].decode(), int(found[2]), fields)


class Body:
    """A body that ends with the connection. ``feed`` returns its part of the bytes that came."""

    length: int | None = None
    ends_with_connection = True
    is_whole = False
    is_clean = False  # whole, and nothing else has come or will: the connection can be used again

    def feed(self, data: bytes) -> bytes:
        return data


class SizedBody(Body):
    ends_with_connection = False

    def __init__(self, length: int) -> None:
        self.length = self._left = length

    def feed(self, data: bytes) -> bytes:
        part = data[: self._left]
        self.is_clean = len(data) == self._left
        self._left -= len(part)
        self.is_whole = not self._left
        return part


class ChunkedBody(Body):
    ends_with_connection = False

    def __init__(self) -> None:
        self._left = 0  # of the chunk at hand
        self._line = b""  # the start of a line whose end has not come
        self._is_after_chunk = False
        self._trailer_room = LONGEST_HEAD

    def feed(self, data: bytes) -> bytes:
        data, self._line, at, parts = self._line + data, b"", 0, []
        while at < len(data) and not self.is_whole:
            if self._left:
                parts.append(part := data[at : at + self._left])
                self._left -= len(part)
                at += len(part)
            elif (end := data.find(b"\n", at, at + LONGEST_CHUNK_LINE)) >= 0:
                self._read_line(data[at:end])
                at = end + 1
            elif len(data) - at < LONGEST_CHUNK_LINE:
                self._line, at = data[at:], len(data)
            else:
                raise Garbled("a chunk's size has no end")
        self.is_clean = self.is_whole and at == len(data)
        return b"".join(parts)

    def _read_line(self, line: bytes) -> None:
        is_blank = line in (b"", b"\r")
        if self._is_after_chunk:
            if not is_blank:
                raise Garbled("a chunk is longer than its size")
            self._is_after_chunk = False
        elif self.ends_with_connection:
            self.is_whole = is_blank
            self._trailer_room -= len(line)
            if self._trailer_room < 0:
                raise Garbled(f"the trailers are longer than {LONGEST_HEAD} bytes")
        elif size := _CHUNK_SIZE.fullmatch(line):
            self._left = int(size[1], 16)
            self._is_after_chunk = self._left > 0
            self.ends_with_connection = self._left == 0  # only trailers can be lost after the last chunk
        else:
            raise Garbled("a chunk has no size")


def body_after(head: ResponseHead, method: str) -> Body:
    """RFC 9112, section 6.3."""
    if method == "HEAD" or head.status in (204, 304):
        return SizedBody(0)
    if b"chunked" in head.tokens(b"Transfer-Encoding"):
        return ChunkedBody()
    lengths = {int(each) for each in head.tokens(b"Content-Length") if each.isdigit() and len(each) < 32}
    if len(lengths) > 1:
        raise Garbled("the answer has several lengths")
    return SizedBody(lengths.pop()) if lengths else Body()
