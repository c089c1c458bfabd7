"""Undo content codings piece by piece, so that the caller can stop, wait or let others run in between."""

from __future__ import annotations

import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import brotli
import deflate
import stringzilla

from larbinpack.errors import FetchError, Reason

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["ACCEPT_ENCODING", "CODINGS", "Truncated", "decode", "is_gzip_of", "size_at_once", "zstd"]

ACCEPT_ENCODING = b"gzip, deflate, br, zstd"
PIECE = 512 << 10  # about the most that one step gives
AT_ONCE = 4 << 20  # but a gzip body that states a size up to this takes a single step
MOST_MEMBERS = 100_000
_INPUT = 128 << 10  # the most that one step takes: what is left over is copied
_STRAY_BYTES = 8
_GZIP = b"\x1f\x8b"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to skip
_ZSTD_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 25}  # HTTP allows 23: RFC 9659
_ERRORS: tuple[Any, ...] = (zlib.error, brotli.error, zstd.ZstdError)
_CUT_MAGIC = re.compile(rb"\x1f|\x78|\x28(?:\xb5\x2f?)?")
_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?[\t\n\r -~]{15}")


class Truncated(FetchError):
    """All that came has been decoded, and the stream has not ended."""

    def __init__(self) -> None:
        super().__init__(Reason.EARLY_STOP, "the compressed body is cut short")


def decode(body: bytes, coding: bytes) -> Iterator[bytes]:
    """A body that plainly is not in the coding is given as it is: servers do label falsely."""
    if _CUT_MAGIC.fullmatch(body):
        raise Truncated
    try:
        yield from CODINGS[coding](body)
    except _ERRORS as error:
        raise FetchError(Reason.EARLY_STOP, f"the body cannot be decompressed: {error}") from None


def size_at_once(body: bytes) -> int:
    """The size that a gzip body states, if it will be tried in a single step. Else 0."""
    size = int.from_bytes(body[-4:], "little")
    return size if body.startswith(_GZIP) and size <= AT_ONCE else 0


def is_gzip_of(packed: bytes, body: bytes) -> bool:
    """Whether ``packed`` is one whole member that holds just ``body``, as any reader would take it."""
    return packed.startswith(_GZIP) and packed.endswith(struct.pack("<II", deflate.crc32(body), len(body)))


def _at_once(body: bytes) -> bytes | None:
    """libdeflate is much faster than zlib, but knows no pieces, and reads only the first member."""
    try:
        whole = deflate.gzip_decompress(body) if size_at_once(body) else None
    except (deflate.DeflateError, ValueError):
        return None
    # A member ends with its size, so this one is all of the body if that stands nowhere earlier.
    is_all = whole and len(whole) == size_at_once(body) and stringzilla.find(body, body[-4:]) == len(body) - 4
    return bytes(whole) if whole and is_all else None


def _gzip(body: bytes) -> Iterator[bytes]:
    if whole := _at_once(body):
        yield whole
    elif body.startswith(_GZIP):
        yield from _members(body, lambda: _Inflater(31), lambda at: body.startswith(_GZIP, at))
    elif body[0] == 0x78 and int.from_bytes(body[:2]) % 31 == 0 and not _TEXT.match(body):
        yield from _members(body, lambda: _Inflater(15))
    else:
        yield body


def _deflate(body: bytes) -> Iterator[bytes]:
    """It should have zlib's header, and often has none."""
    if body.startswith(_GZIP) or _TEXT.match(body):
        return _gzip(body)
    has_header = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    return _members(body, lambda: _Inflater(15 if has_header else -15))


def _zstd(body: bytes) -> Iterator[bytes]:
    if not _ZSTD.match(body):
        return _gzip(body)
    return _members(
        body, lambda: zstd.ZstdDecompressor(options=_ZSTD_WINDOW), lambda at: _ZSTD.match(body, at)
    )


def _brotli(body: bytes) -> Iterator[bytes]:
    if body.startswith(_GZIP) or _TEXT.match(body):
        yield from _gzip(body)
        return
    decoder = brotli.Decompressor()
    tail = max(0, len(body) - _STRAY_BYTES)  # it is fed byte by byte, since the decoder refuses what follows
    for start, end in pairwise([*range(0, tail, _INPUT), *range(tail, len(body) + 1)]):
        if decoder.is_finished():
            return
        yield decoder.process(body[start:end], output_buffer_limit=PIECE // 2)
        while not decoder.is_finished() and (piece := decoder.process(b"", output_buffer_limit=PIECE // 2)):
            yield piece
    if not decoder.is_finished():
        raise Truncated


def _members(
    body: bytes, new_decoder: Callable[[], Any], has_member: Callable[[int], object] | None = None
) -> Iterator[bytes]:
    """Streams that follow one another. Anything else after the first, such as padding, is left out."""
    view, at = memoryview(body), 0
    for _ in range(MOST_MEMBERS):
        decoder = new_decoder()
        while not decoder.eof:
            data = view[at : at + _INPUT] if decoder.needs_input else view[:0]
            if decoder.needs_input and not data:
                if isinstance(decoder, _Inflater) and decoder.lacks_only_trailer():
                    return
                raise Truncated
            at += len(data)
            yield decoder.decompress(data, PIECE)
        at -= len(decoder.unused_data)
        if not (has_member and has_member(at)):
            return
    raise FetchError(Reason.TOO_COSTLY, f"the body is compressed in more than {MOST_MEMBERS} parts")


class _Inflater:
    """zlib's decoder, with the interface of zstd's."""

    def __init__(self, window_bits: int) -> None:
        self._decoder = zlib.decompressobj(window_bits)
        self.needs_input, self.eof, self.unused_data = True, False, b""
        self._is_gzip, self._size = window_bits > zlib.MAX_WBITS, 0
        self._has_trailer, self._checksum = window_bits > 0, int(not self._is_gzip)

    def lacks_only_trailer(self) -> bool:
        """Then the stream ends well if it is given the rest of the checksum of all that has come out."""
        trailer = self._checksum.to_bytes(4)
        if self._is_gzip:
            trailer = trailer[::-1] + (self._size & 0xFFFFFFFF).to_bytes(4, "little")
        for at in range(len(trailer)):
            with suppress(zlib.error):
                if not (trial := self._decoder.copy()).decompress(trailer[at:]) and trial.eof:
                    return not trial.unused_data and self._has_trailer
        return False

    def decompress(self, data: memoryview, most: int) -> bytes:
        decoder = self._decoder
        piece = decoder.decompress(data or decoder.unconsumed_tail, most)
        self.needs_input = len(piece) < most and not decoder.unconsumed_tail
        self._checksum = (zlib.crc32 if self._is_gzip else zlib.adler32)(piece, self._checksum)
        self._size += len(piece)
        self.eof, self.unused_data = decoder.eof, decoder.unused_data
        return piece


CODINGS: dict[bytes, Callable[[bytes], Iterator[bytes]]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": _zstd,
}
