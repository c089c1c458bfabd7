"""Write one WARC 1.1 record as a gzip member. This is quicker than warcio, which only reads them here."""

import hashlib
import io
import zlib
from base64 import b32encode
from datetime import UTC, datetime
from functools import partial
from typing import IO
from uuid import uuid4

COMPRESSED = 4
STORED = 0  # the level for what is compressed already, or too short to gain
BLOCK = 1 << 16

_CONTENT_TYPES = {
    "warcinfo": "application/warc-fields",
    "request": "application/http; msgtype=request",
    "response": "application/http; msgtype=response",
    "revisit": "application/http; msgtype=response",
}


def write_record(
    file: IO[bytes],
    kind: str,
    given: dict[str, str],
    head: bytes,
    payload: io.BufferedIOBase | None = None,
    level: int = STORED,
) -> dict[str, str]:
    """The record's block is ``head`` and then ``payload``. Returns all its fields."""
    payload = payload or io.BytesIO()
    of_block, of_payload = hashlib.sha1(head), hashlib.sha1()
    for piece in iter(partial(payload.read, BLOCK), b""):
        of_block.update(piece)
        of_payload.update(piece)
    fields = {
        "WARC-Type": kind,
        "WARC-Record-ID": f"<urn:uuid:{uuid4()}>",
        "WARC-Date": datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z"),
        **given,
        "WARC-Block-Digest": _labelled(of_block.digest()),
        "Content-Type": _CONTENT_TYPES[kind],
        "Content-Length": str(len(head) + payload.tell()),
    }
    if kind in ("request", "response"):
        fields["WARC-Payload-Digest"] = _labelled(of_payload.digest())
    packer = zlib.compressobj(level, wbits=31)
    file.write(packer.compress(f"WARC/1.1\r\n{as_lines(fields)}\r\n".encode() + head))
    payload.seek(0)
    file.writelines(map(packer.compress, iter(partial(payload.read, BLOCK), b"")))
    file.write(packer.compress(b"\r\n\r\n") + packer.flush())
    return fields


def as_lines(fields: dict[str, str]) -> str:
    return "".join([f"{name}: {' '.join(value.splitlines())}\r\n" for name, value in fields.items()])


def _labelled(digest: bytes) -> str:
    return "sha1:" + b32encode(digest).decode()
