"""The commit cycle: the one task that moves things between the frontier and the store.

About twice a second it cuts the changes, flushes the outputs and then commits, so the store is never
ahead of the output. Between commits it refills the windows that run low.
"""

from __future__ import annotations

import asyncio
import logging
import math
import time
from contextlib import suppress
from itertools import islice

from larbinpack.components.breather import Breather
from larbinpack.components.hosts import now
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.private import engine
from larbinpack.frontier.shard import Queue, Shard
from larbinpack.stores.base import Batch, Fenced

logger = logging.getLogger("larbinpack")

INTERVAL = 0.5
STALL = 10.0  # nothing is handed out once the last commit is this old
STOP_GRACE = 2.0  # after one Ctrl-C, for what is under way to end by itself
LANES_PER_READ = 500
INPUT_PER_COMMIT = 5000


class Cycle:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._nudged = asyncio.Event()
        self._committed_at = time.monotonic()
        self._commits = 0
        self._respite = 0.0
        self._stopping = False
        self._closing_since = math.inf
        self._look_for_waiting = True
        self._moving = True  # work may be on its way between RAM and the store
        self._waiting_in_store = False

    def start(self) -> None:
        self._job.crew.start()
        self._task = self._job.spawn(self._run())

    async def stop(self) -> None:
        self._stopping = True
        self.nudge()
        await asyncio.wait([self._task])

    def nudge(self) -> None:
        self._nudged.set()

    def look_again(self) -> None:
        self._look_for_waiting = self._moving = True

    @property
    def has_work(self) -> bool:
        return self._moving or self._waiting_in_store

    @property
    def is_stalled(self) -> bool:
        job = self._job
        return bool(job.failure or job.outage) or time.monotonic() > self._committed_at + STALL

    async def _run(self) -> None:
        job, next_commit = self._job, 0.0
        while not (self._stopping or job.failure):
            self._nudged.clear()
            try:
                if time.monotonic() >= next_commit:
                    began = time.monotonic()
                    await self._turn()
                    next_commit = max(began + INTERVAL, time.monotonic() + self._respite)
                await self._refill()
            except Fenced as error:
                logger.warning("This worker goes back to the last commit: %s. Nothing is lost.", error)
                job.reset()
                await job.crew.start_over()
                self.look_again()
            job.wake()
            if job.frontier.hungry or job.store.shared:
                await asyncio.sleep(0.01 if job.store.shared else 0)  # a round trip should carry many
            if not job.frontier.hungry:
                with suppress(TimeoutError):
                    async with asyncio.timeout(next_commit - time.monotonic()):
                        await self._nudged.wait()

    async def _turn(self) -> None:
        job = self._job
        self._hurry_if_interrupted()
        self._moving = True
        await Breather.of(job.crawler).go_first()
        left, activity = job.crew.leaving_shards(), job.activity
        await self.commit(left)
        self._look_for_waiting |= await job.crew.after_commit(left, activity)
        if not engine.is_closing(job.crawler):
            await self._read_input()
            await self._open_waiting_lanes()
        job.hosts.tidy(now())
        self._moving = False

    async def commit(self, leaving: list[Shard]) -> None:
        """Store all that has happened. The ``leaving`` shards are given up with it."""
        job = self._job
        began = time.process_time()
        for prepare in job.before_commit:
            prepare()
        # A huge spider.state makes commits rarer, rather than taking all the time.
        self._respite = min(max(INTERVAL / 5, 5 * (time.process_time() - began)), STALL / 2)
        self.publish_stats()
        if job.failure:
            return
        batch, job.batch, waiters, at = job.batch, Batch(), job.take_waiters(), now()
        job.committing = batch
        for shard in leaving:
            job.frontier.close_shard(shard)
            shard.must_store = True
            # Another machine's clock may differ, so a shared shard's next owner always waits.
            if changes := shard.cut(at, closed=not job.store.shared):
                batch.shards[shard.number] = changes
        batch.shards |= job.frontier.cut(at)
        self._look_for_waiting |= any(
            changes.waiting or changes.arrivals for changes in batch.shards.values()
        )
        try:
            for output in job.outputs:
                await output.flush()
            if job.failure:
                return
            await job.ask(job.store.commit, batch)
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        finally:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(Fenced("the commit did not go through"))
        job.committing = Batch()
        self._committed_at = time.monotonic()
        self._commits += 1

    async def _refill(self) -> None:
        job, frontier = self._job, self._job.frontier
        if lanes := list(islice(frontier.hungry.values(), LANES_PER_READ)):
            wanted = [(lane.shard.number, lane.name, frontier.wanted(lane)) for lane in lanes]
            heads, at = await job.ask(job.store.heads, wanted), now()
            for lane, (*_, asked), head in zip(lanes, wanted, heads, strict=True):
                frontier.fill(lane, head.entries, asked, head.clock, at)

    async def _open_waiting_lanes(self) -> None:
        job, frontier = self._job, self._job.frontier
        if not (self._look_for_waiting or self._waiting_in_store or self._commits % 20 == 0):
            return
        self._look_for_waiting = False
        room = max(0, frontier.max_lanes - len(frontier.lanes))
        until = 1e300 if frontier.giving_up else now()
        with_aside = frontier.giving_up or frontier.has_work(now())
        due = await job.ask(job.store.due, list(frontier.shards), until, room, with_aside)
        for number, name in due.lanes:
            frontier.open_lane(frontier.shards[number], name)
        frontier.crowded = due.more_due or any(shard.changes.arrivals for shard in frontier.shards.values())
        self._waiting_in_store = due.any_live or due.more_due

    async def _read_input(self) -> None:
        job, spider = self._job, self._job.crawler.spider
        if isinstance(spider, LinkSpider) and 0 in job.frontier.shards and job.store.durable:
            lines = await job.ask(job.store.read_input, INPUT_PER_COMMIT)
            for line in lines:
                spider.take_input(line)
            job.batch.consumed += lines
            job.activity += len(lines)
            self._waiting_in_store |= len(lines) == INPUT_PER_COMMIT

    def _hurry_if_interrupted(self) -> None:
        job = self._job
        if not job.crawler.crawling and (job.store.durable or isinstance(job.crawler.spider, LinkSpider)):
            self._closing_since = min(self._closing_since, time.monotonic())
            if time.monotonic() > self._closing_since + STOP_GRACE:
                job.stop_fast("shutdown")

    def publish_stats(self) -> None:
        job, stats = self._job, self._job.crawler.stats
        for name, count in job.counts.items():
            stats.inc_value(name, count)
        job.counts.clear()
        if shards := list(job.frontier.shards.values()):
            for queue in Queue:
                stats.set_value(
                    f"scheduler/queue/{queue.name.lower()}", sum(s.lengths[queue] for s in shards)
                )
            stats.set_value("scheduler/in_ram", job.frontier.in_windows)
            stats.set_value("scheduler/hosts_in_ram", len(job.frontier.lanes))
            for name, area in (("urls", "dupefilter"), ("content", "hashdup")):
                tables = [getattr(shard, name) for shard in shards]
                stats.set_value(f"{area}/table_keys", sum(map(len, tables)))
                stats.set_value(f"{area}/table_fill", round(sum(t.fill for t in tables) / len(tables), 6))
                stats.set_value(f"{area}/expected_wrong_drops", sum(t.expected_wrong_drops for t in tables))
