"""Larbin's own two hash functions and its table of 64,000,000 bits, bit for bit.

They lose pages (see docs/larbin.md), so they are opt-in.
"""

import re
from operator import mul
from string import hexdigits

from larbinpack.seen.table import LogChange, Logs, pack_keys, unpack_keys

BITS = 64_000_000
_URL = re.compile(rb"http://([^/:]+)(?::(\d*))?(.*)", re.DOTALL)
_BLOCK = 256
_POWERS = [pow(23, n, BITS) for n in range(_BLOCK + 1)]
_UNCOUNTED = bytes(byte for byte in range(256) if not ord("B") <= byte <= ord("y"))


def parse_url(url: bytes) -> tuple[bytes, int, bytes] | None:
    """Host, port and file as larbin reads them; None for a URL that it refuses."""
    if not (parts := _URL.match(url)):
        return None
    host, digits, rest = parts.groups()
    port = 80 if digits is None else int(digits[-16:] or 0) % 65536
    file = _normalize(rest if rest.startswith(b"/") else b"/")
    if file is None or len(host) >= 256 or len(host) + len(file) >= 1006:
        return None
    return host.lower(), port, file


def _normalize(file: bytes) -> bytes | None:
    kept: list[bytes] = []
    segments = file.partition(b"#")[0].split(b"/")
    for segment in segments:
        if segment == b"..":
            if not kept:
                return None
            kept.pop()
        elif segment not in {b"", b"."}:
            if (decoded := _unescape(segment)) is None:
                return None
            kept.append(decoded)
    ends_in_folder = segments[-1] in {b"", b".", b".."}
    return b"/" + b"/".join([*kept, b""] if ends_in_folder else kept)


def _unescape(segment: bytes) -> bytes | None:
    decoded, *escaped = segment.split(b"%")
    for piece in escaped:
        digits = piece[:2].decode("latin-1")
        if len(digits) < 2 or digits.strip(hexdigits) or not 0x20 <= (byte := int(digits, 16)) <= 0x7E:
            return None
        decoded += (b"%20" if byte == 0x20 else bytes([byte])) + piece[2:]
    return re.sub(rb"[\x80-\xff]", lambda high: b"%%%02x" % high[0][0], decoded)


def url_code(url: str) -> int:
    """Larbin's ``hashCode``, as on x86. A URL that it refuses, https for one, is hashed as it stands."""
    host, code, file = parse_url(url.encode()) or (b"", 0, url.partition("#")[0].encode())
    for byte in memoryview(host + file).cast("b"):
        code = (code * 31 + byte) & 0xFFFFFFFF
    return code % BITS


def content_code(body: bytes) -> int:
    """The bit that larbin's ``hashDup`` sets for a body."""
    counted, code = body.partition(b"\0")[0].translate(None, _UNCOUNTED), 0
    for at in range(0, len(counted), _BLOCK):  # code = code * 23 + byte, for a block of bytes at a time
        block = counted[at : at + _BLOCK]
        code = (code * _POWERS[len(block)] + sum(map(mul, reversed(block), _POWERS))) % BITS
    return code


class ClassicTable:
    """One bit for each key. ``bits`` has the layout of larbin's hashtable.bin and dupfile.bin."""

    def __init__(self, name: str, logs: Logs) -> None:
        self.bits = bytearray(BITS // 8)
        self._log = f"{name}.codes"
        self._count = 0
        self._new_keys: list[int] = []
        for key in unpack_keys(logs.get(self._log, [])):
            self.add(key)
        self._new_keys.clear()

    def __contains__(self, key: int) -> bool:
        byte, bit = divmod(key % BITS, 8)
        return bool(self.bits[byte] >> bit & 1)

    def __len__(self) -> int:
        return self._count

    def add(self, key: int) -> bool:
        if key in self:
            return False
        byte, bit = divmod(key % BITS, 8)
        self.bits[byte] |= 1 << bit
        self._count += 1
        self._new_keys.append(key)
        return True

    def changes(self) -> list[LogChange]:
        keys, self._new_keys = self._new_keys, []
        return [(self._log, pack_keys(keys))] if keys else []

    @property
    def fill(self) -> float:
        return self._count / BITS

    @property
    def expected_wrong_drops(self) -> float:
        """For an ideal hash. Larbin's does worse on URLs that differ only in numbers."""
        return self._count * self.fill / 2
