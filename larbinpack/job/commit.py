"""The one task that moves things between the frontier and the store.

About twice a second it takes the pending changes, flushes the outputs and then commits, so the store is never
ahead of the output. Between commits it refills the windows that run low.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice

from larbinpack.frontier.shard import Queue, Shard
from larbinpack.job.queue import JobQueue
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.job.workers import Workers
from larbinpack.net.slices import TimeSlices
from larbinpack.stores.base import Batch, Fenced

logger = logging.getLogger("larbinpack")

INTERVAL = 0.5
STALL = 10.0  # nothing is handed out once the last commit is this old
STOP_GRACE = 2.0  # after one Ctrl-C, for what is under way to end by itself
HOST_QUEUES_PER_READ = 500
INPUT_PER_COMMIT = 5000


class Committer:
    def __init__(
        self, supervisor: Supervisor, queue: JobQueue, tables: Tables, workers: Workers, slices: TimeSlices
    ) -> None:
        self._supervisor, self._queue, self._tables, self._workers = supervisor, queue, tables, workers
        self._store, self._engine, self._slices = tables.store, supervisor.engine, slices
        # Each returns once all that was written before the call is safe. It may raise JobError.
        self.flushes: list[Callable[[], Awaitable[None]]] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._consumed: list[bytes] = []
        self._nudged = asyncio.Event()
        self._committed_at = self._shards_committed_at = time.monotonic()
        self._commits = 0
        self._still_at: int | None = None  # the activity at the last commit, if no host queue was in RAM
        self._pause_after_commit = 0.0
        self._stopping = False
        self._interrupted_at = math.inf
        self._look_for_waiting = True
        self._moving = True  # work may be on its way between RAM and the store
        self._waiting_in_store = False

    def start(self, take_input: Callable[[bytes], None] | None) -> None:
        """``take_input`` queues a line that was pushed to the job."""
        self._take_input = take_input
        self._workers.start()
        self._task = self._supervisor.spawn(self._run())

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
        supervisor = self._supervisor
        # A shard's stored time bounds when its owner last sent, so a worker that wakes must commit first.
        last = self._committed_at if self._is_still() else self._shards_committed_at
        return bool(supervisor.failure or supervisor.outage) or time.monotonic() > last + STALL

    async def committed(self) -> None:
        """Return when all that has happened so far is in the store."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        await waiter

    async def _run(self) -> None:
        next_commit = 0.0
        while not (self._stopping or self._supervisor.failure):
            self._nudged.clear()
            try:
                if time.monotonic() >= next_commit:
                    began = time.monotonic()
                    await self._turn()
                    next_commit = max(began + INTERVAL, time.monotonic() + self._pause_after_commit)
                await self._refill()
            except Fenced as error:
                logger.warning("This worker goes back to the last commit: %s. Nothing is lost.", error)
                self.reset()
                await self._workers.start_over()
                self.look_again()
            self._engine.wake()
            await asyncio.sleep(0.01 if self._store.is_remote else 0)  # a round trip should carry many
            if not self._queue.frontier.running_low:
                with suppress(TimeoutError):
                    async with asyncio.timeout(next_commit - time.monotonic()):
                        await self._nudged.wait()

    def reset(self) -> None:
        self._consumed = []
        self._tables.reset()
        self._queue.reset()

    async def _turn(self) -> None:
        self._hurry_if_interrupted()
        self._moving = True
        await self._slices.go_first()
        left, activity = self._workers.leaving_shards(), self._queue.activity
        await self.commit(left)
        self._look_for_waiting |= await self._workers.after_commit(left, activity)
        if not self._engine.is_closing():
            await self._read_input()
            await self._open_waiting_host_queues()
        self._moving = False

    async def commit(self, leaving: list[Shard]) -> None:
        """Store all that has happened. The ``leaving`` shards are given up with it."""
        began = time.process_time()
        for prepare in self._tables.before_commit:
            prepare()
        # A huge spider.state makes commits rarer, rather than taking all the time.
        self._pause_after_commit = min(max(INTERVAL / 5, 5 * (time.process_time() - began)), STALL / 2)
        is_still = self._is_still() and not leaving
        self.publish_stats(of_shards=not is_still)
        if self._supervisor.failure:
            return
        batch, waiters, self._waiters = self._take_batch(leaving, is_still), self._waiters, []
        try:
            for flush in self.flushes:
                await flush()
            if self._supervisor.failure:
                return
            await self._tables.call(self._store.commit, batch)
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        finally:
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(Fenced("the commit did not go through"))
        self._committed_at = time.monotonic()
        if not is_still:
            self._shards_committed_at = self._committed_at
        self._commits += 1

    def _is_still(self) -> bool:
        """Whether this is a worker with nothing to do, whose many shards need not be gone through."""
        return (
            self._store.has_workers
            and not self._queue.frontier.host_queues
            and self._queue.activity == self._still_at
        )

    def _take_batch(self, leaving: list[Shard], is_still: bool) -> Batch:
        frontier, at = self._queue.frontier, now()
        batch, self._consumed = (
            Batch({}, self._queue.take_mail(), self._tables.take_changes(), self._consumed),
            [],
        )
        if is_still:
            return batch
        for shard in leaving:
            frontier.close_shard(shard)
            # Another machine's clock may differ, so a shared shard's next owner always waits.
            if changes := shard.take_changes(at, closed=not self._store.has_workers):
                batch.shards[shard.number] = changes
        self._still_at = None if frontier.host_queues else self._queue.activity
        batch.shards |= frontier.take_changes(at)
        self._look_for_waiting |= any(each.waiting or each.arrivals for each in batch.shards.values())
        return batch

    async def _refill(self) -> None:
        frontier = self._queue.frontier
        if host_queues := list(islice(frontier.running_low.values(), HOST_QUEUES_PER_READ)):
            wanted = [
                (host_queue.shard.number, host_queue.name, frontier.wanted(host_queue))
                for host_queue in host_queues
            ]
            heads, at = await self._tables.call(self._store.heads, wanted), now()
            for host_queue, (*_, asked), head in zip(host_queues, wanted, heads, strict=True):
                frontier.fill(host_queue, head.entries, asked, head.clock, at)

    async def _open_waiting_host_queues(self) -> None:
        frontier = self._queue.frontier
        period = 20 * max(1, len(frontier.shards) // 64)  # asking costs a script for each shard
        if not (self._look_for_waiting or self._waiting_in_store or self._commits % period == 0):
            return
        self._look_for_waiting = False
        room = max(0, frontier.max_host_queues - len(frontier.host_queues))
        until = 1e300 if frontier.giving_up else now()
        with_aside = frontier.giving_up or frontier.keeps_trying or frontier.has_work(now())
        due = await self._tables.call(self._store.due, list(frontier.shards), until, room, with_aside)
        frontier.open_host_queues(due.host_queues, due.more_due)
        self._waiting_in_store = due.any_live or due.more_due

    async def _read_input(self) -> None:
        if self._take_input and 0 in self._queue.frontier.shards:
            lines = await self._tables.call(self._store.read_input, INPUT_PER_COMMIT)
            for line in lines:
                self._take_input(line)
            self._consumed += lines
            self._waiting_in_store |= bool(lines)

    def _hurry_if_interrupted(self) -> None:
        """What is dropped must either stay in the job or be the larbin spider's, which reports it."""
        if self._engine.is_interrupted() and (self._store.durable or self._take_input):
            self._interrupted_at = min(self._interrupted_at, time.monotonic())
            if time.monotonic() > self._interrupted_at + STOP_GRACE:
                self._supervisor.stop("shutdown")

    def publish_stats(self, *, of_shards: bool = True) -> None:
        stats, counts, frontier = self._supervisor.stats, self._supervisor.counts, self._queue.frontier
        for name, count in counts.items():
            stats.inc_value(name, count)
        counts.clear()
        if of_shards and (shards := list(frontier.shards.values())):
            for queue in Queue:
                length = sum(shard.lengths[queue] for shard in shards)
                stats.set_value(f"scheduler/queue/{queue.name.lower()}", length)
            stats.set_value("scheduler/in_ram", frontier.in_windows)
            stats.set_value("scheduler/hosts_in_ram", len(frontier.host_queues))
            for name, area in (("urls", "dupefilter"), ("content", "hashdup")):
                tables = [getattr(shard, name) for shard in shards]
                stats.set_value(f"{area}/table_keys", sum(map(len, tables)))
                stats.set_value(f"{area}/table_fill", round(sum(t.fill for t in tables) / len(tables), 6))
                stats.set_value(f"{area}/expected_wrong_drops", sum(t.expected_wrong_drops for t in tables))
