"""Undo Content-Encoding, within a limit on size."""

from __future__ import annotations

import zlib

import brotli

from larbinpack.errors import FetchError, Reason

ACCEPT_ENCODING = b"gzip, deflate, br"
_GZIP_OR_ZLIB, _RAW_DEFLATE = zlib.MAX_WBITS | 32, -zlib.MAX_WBITS


def decode(body: bytes, coding: bytes, limit: int) -> bytes:
    """Stops soon after ``limit`` bytes. A coding that is not known is taken for none."""
    try:
        if coding == b"br":
            return bytes(brotli.Decompressor().process(body, output_buffer_limit=limit))
        if coding in (b"gzip", b"x-gzip", b"deflate"):
            is_raw = coding == b"deflate" and not body.startswith(b"\x78")
            return zlib.decompressobj(_RAW_DEFLATE if is_raw else _GZIP_OR_ZLIB).decompress(body, limit)
    except (zlib.error, brotli.error) as error:
        raise FetchError(Reason.EARLY_STOP, f"the body cannot be decompressed: {error}") from None
    return body
