"""How entries, offers and commits are laid out as bytes in Redis."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import orjson

from larbinpack.frontier.shard import Entry, Offer, home_of
from larbinpack.urls.parse import site_of

_HEADER = struct.Struct(">HIB")  # an entry's id in 48 bits, and its queue

Command = tuple[Any, ...]


def pack_commands(commands: list[Command]) -> bytes:
    """One argument for the commit script. The client takes far longer to send many."""
    parts = []
    for command in commands:
        parts.append(len(command).to_bytes(4))
        for value in command:
            data = value if type(value) is bytes else str(value).encode()
            parts += (len(data).to_bytes(4), data)
    return b"".join(parts)


def _abbreviations(lane: str) -> tuple[tuple[bytes, bytes], ...]:
    """A record names its own host up to four times. Records are JSON and URLs, so free of these bytes."""
    host = home_of(lane)
    return (
        (f"https://{host}/".encode(), b"\1"),
        (f"http://{host}/".encode(), b"\2"),
        (f'"{site_of(host)}/"'.encode(), b"\3"),
    )


def pack_entries(lane: str, entries: list[Entry]) -> list[bytes]:
    https, http, root = _abbreviations(lane)
    return [
        _HEADER.pack(number >> 32, number & 0xFFFFFFFF, queue)
        + record.replace(*https).replace(*http).replace(*root)
        for _, number, queue, record in entries
    ]


def unpack_entries(lane: str, rank: int, values: list[bytes]) -> Iterator[Entry]:
    https, http, root = (pair[::-1] for pair in _abbreviations(lane))
    for data in values:
        high, low, queue = _HEADER.unpack_from(data)
        record = data[_HEADER.size :].replace(*root).replace(*http).replace(*https)
        yield Entry(rank, high << 32 | low, queue, record)


def pack_offers(offers: list[Offer]) -> bytes:
    # Keys are too long for JSON numbers.
    return orjson.dumps(
        [
            (lane, str(key), record.decode(), priority, urgent, level, list(map(str, passes)), force)
            for lane, key, record, priority, urgent, level, passes, force in offers
        ]
    )


def unpack_offers(letter: bytes) -> list[Offer]:
    return [
        Offer(lane, int(key), record.encode(), priority, urgent, level, tuple(map(int, passes)), force)
        for lane, key, record, priority, urgent, level, passes, force in orjson.loads(letter)
    ]
