"""The store that workers share: Redis, reached through scrapy-redis's connection settings.

A shard's keys share one hash tag, ``larbin:{<job>:<shard>}:``, and no command spans two tags.

=====================  ==============================================================
``lease``              the owner's token
``meta``               hash: commit ``number``, queue lengths, the shard's own state
``q:<rank>:<host_queue>``    list of entries
``ranks``              hash: the ranks that each host queue has lists for
``waiting``, ``aside`` sorted sets of host queues, by when to wake them
``clocks``             hash of stored host clocks
``log:<name>``         list: part of a seen table; the set ``logs`` names them
``inbox``, ``opened``  lists of letters: offers from other shards, unread and read
``posted:<token>``     the last of a worker's commits that left letters
=====================  ==============================================================

Tables (under ``notes``), budgets, input and address turns belong to no shard; each has a tag of its own.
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

from larbinpack.errors import JobError
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import Entry, Offer, Queue, Saved, home_of
from larbinpack.stores import tables
from larbinpack.stores.base import (
    FORMAT,
    TIMELINE_NAMES,
    Args,
    Batch,
    Due,
    Fenced,
    Outage,
    QueueFront,
    Store,
    T,
    unpack_clock,
)
from larbinpack.stores.redis_client import RedisClient, script
from larbinpack.stores.redis_input import Input, start_urls_of
from larbinpack.stores.tables import FORMAT_VERSION, JOB, SHARD_COUNT, Timeline
from larbinpack.stores.wire import (
    CHUNK,
    Command,
    adding,
    pack_commands,
    pack_letters,
    removing,
    unpack_entries,
    unpack_letters,
)
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import domain_of

SHARDS = 64  # unless the job was made with another number
FEWEST_BUCKETS = 16  # tags over which to spread what belongs to no shard
# These have a row for each URL. The others are often read whole, which must not cost more with more shards.
LARGE_TABLES = {
    table.name
    for table in (
        *(
            tables.HISTORY,
            tables.SKIPPED_LINKS,
            tables.INHERITED,
            tables.LINKS,
            tables.SKETCHES,
            tables.BANDS,
        ),
        *(tables.TRACKED, tables.OWNERS, *tables.TIMELINES),
    )
}
MAIL_BYTES = 2 << 20  # read from one inbox at a time


class RedisStore(Store):
    has_workers, is_remote, is_private = True, True, False

    def __init__(self, settings: BaseSettings, job: str, spider: str, shards: int | None = None) -> None:
        self.job = quote(job, safe="")  # so that it holds no brace, colon or wildcard
        self.start_over()
        self._settings, self._wanted_shards = settings, shards
        self.mailings = 0  # commits that have left letters
        self._commits, self._last_batch = 0, Batch()
        self._last_read = self._own_input = Input(self.key("input"))
        self._start_urls = start_urls_of(settings, spider)
        self._threads = ThreadPoolExecutor(4, "redis")
        self.client = self.connect()
        self.place, self.run, self.write = self.client.place, self.client.run, self.client.write
        try:
            self.check_format((version := self.value(FORMAT_VERSION)) or FORMAT)
            stored = self.value(SHARD_COUNT) or (version and SHARDS)
            self.shards = stored or shards or SHARDS
            if stored:
                self._check_shards()
        except Outage as error:
            raise JobError(str(error)) from None

    def connect(self) -> RedisClient:
        return RedisClient(self._settings, self.key("fleet"))

    def set_format(self) -> None:
        """Make the job, unless another worker has."""
        self.client.check_fitness()
        bucket = self._bucket(JOB.name, key := SHARD_COUNT.key)
        _, stored = self.write([("HSETNX", bucket, key, self.shards), ("HGET", bucket, key)])
        self.shards = int(stored)
        self._check_shards()
        self._wanted_shards = self.shards  # even if Redis loses the job, and another worker makes it anew
        self.set_values({FORMAT_VERSION: FORMAT})

    def _check_shards(self) -> None:
        if self._wanted_shards not in (None, self.shards):
            raise JobError(
                f"the job in {self.place} was made with {self.shards} shards, not {self._wanted_shards}:"
                " remove LARBIN_SHARDS, or name a new LARBIN_JOB"
            )

    def start_over(self) -> None:
        self.token = secrets.token_hex(8)
        self.deadline = 0.0  # by the monotonic clock: until when the leases surely hold
        self.numbers: dict[int, int] = {}  # each owned shard's last commit
        self._opened: set[int] = set()  # shards whose next commit covers letters

    def check_nothing_lost(self) -> None:
        if self.client.has_lost_writes:
            raise Fenced(f"{self.place} has lost its latest writes")

    async def call(self, method: Callable[[*Args], T], *args: *Args) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, method, *args)

    def shard_of(self, host_queue: str) -> int:
        return _domain_hash(host_queue) % self.shards

    def may_send(self, shard: int) -> bool:
        return shard in self.numbers and time.monotonic() < self.deadline

    def key(self, tag: object, name: str = "") -> str:
        return f"larbin:{{{self.job}:{tag}}}:{name}"

    # The frontier

    def load(self, shard: int) -> Saved:
        (reply,) = self.write([script("load", self.key(shard), self.token)])
        if not reply:
            raise Fenced(f"the lease on shard {shard} ran out")
        number, meta, *lengths = reply
        self.numbers[shard] = int(number or 0)
        self._opened.discard(shard)
        return Saved(orjson.loads(meta or "{}"), self.logs(shard), [int(n or 0) for n in lengths])

    def commit(self, batch: Batch) -> None:
        """No script may span shards, so: all that adds, then the tables, then all that acknowledges.

        Each step begins when every node and replica has the one before. A commit may be sent again.
        """
        if batch is not self._last_batch:
            self._commits, self._last_batch = self._commits + 1, batch
        mail = [
            script("post", self.key(shard), self.token, self._commits, *pack_letters(offers))
            for shard, offers in batch.mail.items()
        ]
        first = {shard: adding(changes, shard in self._opened) for shard, changes in batch.shards.items()}
        second = {shard: ops for shard, changes in batch.shards.items() if (ops := removing(changes))}
        self._fenced(mail, first, step=1)
        self.write([*self._noting(batch), *map(self._last_read.removing, batch.consumed)])
        self._fenced([], second, step=2)
        for shard in batch.shards:
            self.numbers[shard] += 1 + (shard in second)
        self._opened -= batch.shards.keys()
        self.mailings += bool(mail)

    def _fenced(self, mail: list[Command], by_shard: dict[int, list[Command]], step: int) -> None:
        scripts = [
            script("commit", self.key(shard), self.token, self.numbers[shard] + step, pack_commands(ops))
            for shard, ops in by_shard.items()
        ]
        accepted = self.write(mail + scripts)[len(mail) :]
        self.check_nothing_lost()
        if not all(accepted):
            raise Fenced("its leases ran out")

    def heads(self, wanted: Sequence[tuple[int, str, int]]) -> list[QueueFront]:
        by_shard: dict[int, list[str | int]] = {}
        for shard, name, count in wanted:
            by_shard.setdefault(shard, []).extend((name, count))
        replies = self.run([script("heads", self.key(s), *asked) for s, asked in by_shard.items()])
        answers = dict(zip(by_shard, map(iter, replies), strict=True))
        heads = []
        for shard, name, _ in wanted:
            clock, *lists = next(answers[shard])
            entries = chain.from_iterable(unpack_entries(name, int(rank), data) for rank, data in lists)
            heads.append(QueueFront(unpack_clock(clock), list(entries)))
        return heads

    def due(self, shards: Sequence[int], now: float, limit: int, with_aside: bool) -> Due:
        each = limit // max(len(shards), 1) + 2
        replies = self.run([script("due", self.key(s), now, each, int(with_aside)) for s in shards])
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
        unread = [shard for shard in shards if shard not in self._opened]
        replies = self.run([script("open", self.key(shard), self.token, MAIL_BYTES) for shard in unread])
        mail = {
            shard: unpack_letters(letters) for shard, letters in zip(unread, replies, strict=True) if letters
        }
        self._opened |= mail.keys()
        return mail

    # What belongs to no shard

    def _buckets(self, table: str) -> int:
        return max(FEWEST_BUCKETS, self.shards // 4) if table in LARGE_TABLES else FEWEST_BUCKETS

    def _bucket(self, table: str, key: str) -> str:
        return self.key(f"notes{crc32(key.encode()) % self._buckets(table)}", table)

    def _noting(self, batch: Batch) -> list[Command]:
        commands: dict[tuple[str, str], list[str | bytes]] = {}
        for table, rows in batch.rows.items():
            for key, value in rows.items():
                name, fields = ("HSET", [key, value]) if value else ("HDEL", [key])
                if table in TIMELINE_NAMES:
                    name, fields = "ZADD" if value else "ZREM", fields[::-1]
                commands.setdefault((name, self._bucket(table, key)), []).extend(fields)  # type: ignore[arg-type]
        return [(*command, *fields) for command, fields in commands.items()]

    def raw_values(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        return self.run([("HGET", self._bucket(table, key), key) for key in keys])

    def raw_rows(self, table: str) -> Iterator[tuple[str, bytes]]:
        for bucket in range(self._buckets(table)):
            for key, value in self.client.fields(self.key(f"notes{bucket}", table)):
                yield key.decode(), value

    def _sets(self, timeline: Timeline) -> list[str]:
        return [self.key(f"notes{bucket}", timeline.name) for bucket in range(self._buckets(timeline.name))]

    def before(self, timeline: Timeline, moment: float) -> Iterator[str]:
        for key in self._sets(timeline):
            yield from map(bytes.decode, self.run([("ZRANGEBYSCORE", key, "-inf", f"({moment}")])[0])

    def count_before(self, timeline: Timeline, moment: float) -> tuple[int, float | None]:
        sets = self._sets(timeline)
        firsts = zip(sets, self.run([("ZRANGE", key, 0, 0) for key in sets]), strict=True)
        times = self.run([("ZSCORE", key, first[0]) for key, first in firsts if first])
        count = sum(self.run([("ZCOUNT", key, "-inf", f"({moment}") for key in sets]))
        return count, min((float(each) for each in times if each is not None), default=None)

    def _budget(self, budget: str) -> str:
        return self.key(f"budgets{crc32(budget.encode()) % FEWEST_BUCKETS}", budget)

    def spend(self, budget: str, spender: str, limit: int) -> bool:
        return bool(self.write([script("spend", self._budget(budget), spender, limit)])[0])

    def refund(self, budget: str, spender: str) -> None:
        self.write([("SREM", self._budget(budget), spender)])

    def reserve_turns(self, wanted: Sequence[tuple[str, float]]) -> list[float]:
        """For each address and delay: the seconds until the turn that is now this worker's."""
        # Spreading costs a script for each tag, which pays only where there are several nodes.
        buckets = FEWEST_BUCKETS if self.client.is_cluster else 1
        tags = [f"addresses{crc32(address.encode()) % buckets}" for address, _ in wanted]
        by_tag: dict[str, list[str | int]] = {}
        for tag, (address, delay) in zip(tags, wanted, strict=True):
            by_tag.setdefault(tag, []).extend((address, round(delay * 1000)))
        replies = self.write([script("turns", self.key(tag), *asked) for tag, asked in by_tag.items()])
        waits = dict(zip(by_tag, map(iter, replies), strict=True))
        return [next(waits[tag]) / 1000 for tag in tags]

    def push_input(self, lines: Sequence[bytes]) -> None:
        self.write([("RPUSH", self._own_input.key, line) for line in lines])

    def read_input(self, limit: int) -> list[bytes]:
        inputs = (self._own_input, self._start_urls)
        own, start_urls = self.run([each.reading(limit) for each in inputs])
        self._last_read = self._own_input if own else self._start_urls
        return list(own or start_urls)

    # Looking in

    def lengths(self) -> list[int]:
        replies = self.run(
            [("HMGET", self.key(shard, "meta"), *range(len(Queue))) for shard in range(self.shards)]
        )
        return [sum(int(length or 0) for length in queue) for queue in zip(*replies, strict=True)]

    def host_queues(self) -> Iterator[tuple[str, ClockState | None]]:
        for shard in range(self.shards):
            if names := self.run([("HKEYS", self.key(shard, "ranks"))])[0]:
                (clocks,) = self.run([("HMGET", self.key(shard, "clocks"), *names)])
                yield from zip(map(bytes.decode, names), map(unpack_clock, clocks), strict=True)

    def entries(self, host_queue: str) -> Iterator[Entry]:
        prefix = self.key(self.shard_of(host_queue))
        for rank in map(int, (self.run([("HGET", prefix + "ranks", host_queue)])[0] or b"").split()):
            at = 0
            while data := self.run([("LRANGE", f"{prefix}q:{rank}:{host_queue}", at, at + CHUNK - 1)])[0]:
                yield from unpack_entries(host_queue, rank, data)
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
def _domain_hash(host_queue: str) -> int:
    # Not CRC-32, whose low bits put names such as shop1 and shop2 into a few shards.
    return hash128(domain_of(home_of(host_queue)).encode())
