"""How entries, offers and commits are laid out as bytes in Redis."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from larbinpack.frontier.shard import Changes, Entry, Offer, home_of
from larbinpack.stores.base import count_by_queue, pack_clock
from larbinpack.urls.parse import site_of

CHUNK = 1000  # Lua can pass only so many values in one call
_HEADER = struct.Struct(">HIB")  # an entry's id in 48 bits, and its queue

Command = tuple[Any, ...]


def adding(changes: Changes, has_read_mail: bool) -> list[Command]:
    """The first step of a commit, as the commands of lua/commit.lua."""
    ops: list[Command] = [("HSET", "meta", "state", orjson.dumps(changes.meta))]
    for name, entries in changes.added.items():
        by_rank: dict[int, list[bytes]] = {}
        for entry, data in zip(entries, pack_entries(name, entries), strict=True):
            by_rank.setdefault(entry.rank, []).append(data)
        for rank, values in by_rank.items():
            ops += [("ADD", name, rank, *values[at : at + CHUNK]) for at in range(0, len(values), CHUNK)]
    for name, waiting in changes.waiting.items():
        ops += [("ZREM", "waiting", name), ("ZREM", "aside", name)]
        if waiting:
            ops.append(("ZADD", "aside" if waiting.aside else "waiting", waiting.wake, name))
    ops += [
        ("ARRIVE", name, 0 if urgent else changes.meta["at"]) for name, urgent in changes.arrivals.items()
    ]
    ops += [("HSET", "clocks", name, pack_clock(state)) for name, state in changes.clocks.items()]
    if has_read_mail:
        ops.append(("UNLINK", "opened"))
    return ops + _counting(changes.added, +1) + _logging(changes.url_logs)


def removing(changes: Changes) -> list[Command]:
    """The second step."""
    ops: list[Command] = [
        ("REMOVE", name, entry.rank, data)
        for name, entries in changes.removed.items()
        for entry, data in zip(entries, pack_entries(name, entries), strict=True)
    ]
    return ops + _counting(changes.removed, -1) + _logging(changes.content_logs)


def _counting(entries: dict[str, list[Entry]], sign: int) -> list[Command]:
    return [("HINCRBY", "meta", queue, sign * n) for queue, n in enumerate(count_by_queue(entries)) if n]


def _logging(changes: Iterable[tuple[str, bytes | None]]) -> list[Command]:
    ops: list[Command] = []
    for name, data in changes:
        if data is None:
            ops += [("UNLINK", f"log:{name}"), ("SREM", "logs", name)]
        else:
            ops += [("RPUSH", f"log:{name}", data), ("SADD", "logs", name)]
    return ops


def pack_commands(commands: list[Command]) -> bytes:
    """One argument for the commit script. The client takes far longer to send many."""
    parts = []
    for command in commands:
        parts.append(len(command).to_bytes(4))
        for value in command:
            data = value if type(value) is bytes else str(value).encode()
            parts += (len(data).to_bytes(4), data)
    return b"".join(parts)


def _abbreviations(host_queue: str) -> tuple[tuple[bytes, bytes], ...]:
    """A record names its own host up to four times. Records are JSON and URLs, so free of these bytes."""
    host = home_of(host_queue)
    return (
        (f"https://{host}/".encode(), b"\1"),
        (f"http://{host}/".encode(), b"\2"),
        (f'"{site_of(host)}/"'.encode(), b"\3"),
    )


def pack_entries(host_queue: str, entries: list[Entry]) -> list[bytes]:
    https, http, root = _abbreviations(host_queue)
    return [
        _HEADER.pack(number >> 32, number & 0xFFFFFFFF, queue)
        + record.replace(*https).replace(*http).replace(*root)
        for _, number, queue, record in entries
    ]


def unpack_entries(host_queue: str, rank: int, values: list[bytes]) -> Iterator[Entry]:
    https, http, root = (pair[::-1] for pair in _abbreviations(host_queue))
    for data in values:
        high, low, queue = _HEADER.unpack_from(data)
        record = data[_HEADER.size :].replace(*root).replace(*http).replace(*https)
        yield Entry(rank, high << 32 | low, queue, record)


def pack_letters(offers: list[Offer]) -> list[bytes]:
    # Keys are too long for JSON numbers.
    rows = [
        (
            o.host_queue,
            str(o.key),
            o.record.decode(),
            o.priority,
            o.urgent,
            o.level,
            list(map(str, o.again_if)),
            o.force,
        )
        for o in offers
    ]
    return [orjson.dumps(rows[at : at + CHUNK]) for at in range(0, len(rows), CHUNK)]


def unpack_letters(letters: list[bytes]) -> list[Offer]:
    return [
        Offer(
            host_queue, int(key), record.encode(), priority, urgent, level, tuple(map(int, again_if)), force
        )
        for letter in letters
        for host_queue, key, record, priority, urgent, level, again_if, force in orjson.loads(letter)
    ]
