"""The store that workers share: Redis, reached through scrapy-redis's connection settings.

A shard's keys share one hash tag, ``larbin:{<job>:<shard>}:``, and no command spans two tags.

=====================  ==============================================================
``lease``              the owner's token, with an expiry
``meta``               hash: commit ``number``, queue lengths, the shard's own state
``q:<rank>:<lane>``    list of entries
``ranks``              hash: the ranks that each lane has lists for
``waiting``, ``aside`` sorted sets of lanes, by when to wake them
``clocks``             hash of stored host clocks
``log:<name>``         list: part of a seen table; the set ``logs`` names them
``inbox``              list of offers from other shards
=====================  ==============================================================

Notes, budgets and address turns belong to no shard; each has a tag of its own.
"""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from urllib.parse import quote
from zlib import crc32

import orjson
from scrapy.settings import BaseSettings
from scrapy_redis import defaults

from larbinpack.errors import JobError
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import Entry, Offer, Queue, Saved, home_of
from larbinpack.stores.base import (
    FORMAT,
    Args,
    Batch,
    Due,
    Fenced,
    Head,
    Outage,
    Store,
    T,
    unpack_clock,
)
from larbinpack.stores.redis_client import RedisClient
from larbinpack.stores.tables import FORMAT_VERSION
from larbinpack.stores.wire import (
    CHUNK,
    Command,
    adding,
    pack_commands,
    pack_offers,
    removing,
    unpack_entries,
    unpack_offers,
)
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import domain_of

SHARDS = 64
NOTE_BUCKETS = 16


class RedisStore(Store):
    shards = SHARDS
    shared = True

    def __init__(self, settings: BaseSettings, job: str, spider: str) -> None:
        self.job = quote(job, safe="")  # so that it holds no brace, colon or wildcard
        self.token = secrets.token_hex(8)
        self.deadlines: dict[int, float] = {}  # by the monotonic clock: until when each lease surely holds
        self.numbers: dict[int, int] = {}  # each owned shard's last commit
        self.mail_read: dict[int, int] = {}  # how much of each inbox the next commit covers
        self._input = settings.get("REDIS_START_URLS_KEY", defaults.START_URLS_KEY) % {"name": spider}
        self._input_kind = next(
            (kind for kind in ("SET", "ZSET") if settings.getbool(f"REDIS_START_URLS_AS_{kind}")), "LIST"
        )
        self._threads = ThreadPoolExecutor(4, "redis")
        self.client = RedisClient(settings)
        self.place, self.run, self.script = self.client.place, self.client.run, self.client.script
        try:
            self.check_format(self.value(FORMAT_VERSION) or FORMAT)
        except Outage as error:
            raise JobError(str(error)) from None

    def prepare(self) -> None:
        self.client.check_fitness()
        self.set_values({FORMAT_VERSION: FORMAT})

    async def call(self, method: Callable[[*Args], T], *args: *Args) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, method, *args)

    def shard_of(self, lane: str) -> int:
        return _shard_of(lane)

    def may_send(self, shard: int) -> bool:
        return time.monotonic() < self.deadlines.get(shard, 0)

    def key(self, tag: object, name: str = "") -> str:
        return f"larbin:{{{self.job}:{tag}}}:{name}"

    # The frontier

    def load(self, shard: int) -> Saved:
        (reply,) = self.run([self.script("load", self.key(shard), self.token)])
        if not reply:
            raise Fenced(f"the lease on shard {shard} ran out")
        number, meta, *lengths = reply
        self.numbers[shard], self.mail_read[shard] = int(number or 0), 0
        return Saved(orjson.loads(meta or "{}"), self.logs(shard), [int(n or 0) for n in lengths])

    def commit(self, batch: Batch) -> None:
        """Two steps, since no script may span shards: all that adds, and then all that acknowledges."""
        mail = [
            ("RPUSH", self.key(shard, "inbox"), pack_offers(offers[at : at + CHUNK]))
            for shard, offers in batch.mail.items()
            for at in range(0, len(offers), CHUNK)
        ]
        first = {shard: adding(changes, self.mail_read[shard]) for shard, changes in batch.shards.items()}
        second = {shard: ops for shard, changes in batch.shards.items() if (ops := removing(changes))}
        self._fenced(mail, first, step=1)
        self._fenced([*self._noting(batch), *self._consuming(batch.consumed)], second, step=2)
        for shard in batch.shards:
            self.numbers[shard] += 1 + (shard in second)
            self.mail_read[shard] = 0

    def _fenced(self, first: list[Command], by_shard: dict[int, list[Command]], step: int) -> None:
        scripts = [
            self.script("commit", self.key(shard), self.token, self.numbers[shard] + step, pack_commands(ops))
            for shard, ops in by_shard.items()
        ]
        if (first or scripts) and not all(self.run(first + scripts)[len(first) :]):
            raise Fenced("a lease ran out, or Redis lost its latest writes")

    def heads(self, wanted: Sequence[tuple[int, str, int]]) -> list[Head]:
        by_shard: dict[int, list[str | int]] = {}
        for shard, name, count in wanted:
            by_shard.setdefault(shard, []).extend((name, count))
        replies = self.run([self.script("heads", self.key(s), *asked) for s, asked in by_shard.items()])
        answers = dict(zip(by_shard, map(iter, replies), strict=True))
        heads = []
        for shard, name, _ in wanted:
            clock, *lists = next(answers[shard])
            entries = chain.from_iterable(unpack_entries(name, int(rank), data) for rank, data in lists)
            heads.append(Head(unpack_clock(clock), list(entries)))
        return heads

    def due(self, shards: Sequence[int], now: float, limit: int, with_aside: bool) -> Due:
        each = limit // max(len(shards), 1) + 2
        replies = self.run([self.script("due", self.key(s), now, each, int(with_aside)) for s in shards])
        found = sorted(
            (float(wake), shard, name.decode())
            for shard, (_, pairs) in zip(shards, replies, strict=True)
            for name, wake in zip(pairs[::2], pairs[1::2], strict=True)
        )
        more = len(found) > limit or any(len(pairs) >= 2 * each for _, pairs in replies)
        return Due(
            [(shard, name) for _, shard, name in found[:limit]], more, any(live for live, _ in replies)
        )

    def read_mail(self, shards: Sequence[int]) -> dict[int, list[Offer]]:
        """What the inboxes hold. It leaves them with the shard's next commit."""
        unread = [(shard, self.mail_read[shard]) for shard in shards]
        replies = self.run([("LRANGE", self.key(shard, "inbox"), at, at + 99) for shard, at in unread])
        mail = {}
        for shard, letters in zip(shards, replies, strict=True):
            if letters:
                self.mail_read[shard] += len(letters)
                mail[shard] = list(chain.from_iterable(map(unpack_offers, letters)))
        return mail

    # What belongs to no shard

    def _bucket(self, table: str, key: str) -> str:
        return self.key(f"notes{crc32(key.encode()) % NOTE_BUCKETS}", table)

    def _noting(self, batch: Batch) -> list[Command]:
        buckets: dict[str, list[str | bytes]] = {}
        for table, notes in batch.notes.items():
            for key, value in notes.items():
                buckets.setdefault(self._bucket(table, key), []).extend((key, value))
        return [("HSET", bucket, *pairs) for bucket, pairs in buckets.items()]

    def recall(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        return self.run([("HGET", self._bucket(table, key), key) for key in keys])

    def notes(self, table: str) -> Iterator[tuple[str, bytes]]:
        for bucket in range(NOTE_BUCKETS):
            for key, value in self.client.fields(self.key(f"notes{bucket}", table)):
                yield key.decode(), value

    def _budget(self, budget: str) -> str:
        return self.key(f"budgets{crc32(budget.encode()) % NOTE_BUCKETS}", budget)

    def spend(self, budget: str, spender: str, limit: int) -> bool:
        return bool(self.run([self.script("spend", self._budget(budget), spender, limit)])[0])

    def refund(self, budget: str, spender: str) -> None:
        self.run([("SREM", self._budget(budget), spender)])

    def reserve_turns(self, wanted: Sequence[tuple[str, float]]) -> list[float]:
        """For each address and delay: the seconds until the turn that is now this worker's."""
        arguments = chain.from_iterable((address, round(delay * 1000)) for address, delay in wanted)
        (waits,) = self.run([self.script("turns", self.key("addresses"), *arguments)])
        return [wait / 1000 for wait in waits]

    def push_input(self, lines: Sequence[bytes]) -> None:
        add = {"LIST": ("RPUSH", self._input), "SET": ("SADD", self._input), "ZSET": ("ZADD", self._input, 0)}
        self.run([(*add[self._input_kind], line) for line in lines])

    def read_input(self, limit: int) -> list[bytes]:
        if self._input_kind == "SET":
            return list(self.run([("SRANDMEMBER", self._input, limit)])[0])
        command = "LRANGE" if self._input_kind == "LIST" else "ZREVRANGE"
        return list(self.run([(command, self._input, 0, limit - 1)])[0])

    def _consuming(self, lines: list[bytes]) -> list[Command]:
        remove = {
            "LIST": ("LREM", self._input, 1),
            "SET": ("SREM", self._input),
            "ZSET": ("ZREM", self._input),
        }
        return [(*remove[self._input_kind], line) for line in lines]

    # Looking in

    def lengths(self) -> list[int]:
        replies = self.run(
            [("HMGET", self.key(shard, "meta"), *range(len(Queue))) for shard in range(SHARDS)]
        )
        return [sum(int(length or 0) for length in queue) for queue in zip(*replies, strict=True)]

    def lanes(self) -> Iterator[tuple[str, ClockState | None]]:
        for shard in range(SHARDS):
            if names := self.run([("HKEYS", self.key(shard, "ranks"))])[0]:
                (clocks,) = self.run([("HMGET", self.key(shard, "clocks"), *names)])
                yield from zip(map(bytes.decode, names), map(unpack_clock, clocks), strict=True)

    def entries(self, lane: str) -> Iterator[Entry]:
        prefix = self.key(self.shard_of(lane))
        for rank in map(int, (self.run([("HGET", prefix + "ranks", lane)])[0] or b"").split()):
            at = 0
            while data := self.run([("LRANGE", f"{prefix}q:{rank}:{lane}", at, at + CHUNK - 1)])[0]:
                yield from unpack_entries(lane, rank, data)
                at += CHUNK

    def logs(self, shard: int) -> dict[str, list[bytes]]:
        names = [name.decode() for name in self.run([("SMEMBERS", self.key(shard, "logs"))])[0]]
        parts = self.run([("LRANGE", self.key(shard, f"log:{name}"), 0, -1) for name in names])
        return dict(zip(names, parts, strict=True))

    def clear(self) -> int:
        """Delete the job, and say how many keys it had."""
        return sum(self.run([("UNLINK", key) for key in self.client.keys(f"larbin:{{{self.job}:*")]))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.client.close()


@lru_cache(maxsize=16384)
def _shard_of(lane: str) -> int:
    # Not CRC-32, whose low bits put names such as shop1 and shop2 into a few shards.
    return hash128(domain_of(home_of(lane)).encode()) % SHARDS
