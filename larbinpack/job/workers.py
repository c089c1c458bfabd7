"""Who owns which shards, and when the crawl is over.

Live workers divide the shards by rendezvous hashing and hold each under a lease. A worker answers the
roll call and renews its leases twice a second. It sends only while a lease is sure to hold by its own
clock, and the store refuses its commits once the lease has gone.
"""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import time
from typing import TYPE_CHECKING, Any, cast

from larbinpack.errors import JobError
from larbinpack.frontier.shard import Shard
from larbinpack.job.queue import JobQueue
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.stores.base import Fenced, Outage
from larbinpack.urls.key import hash128

if TYPE_CHECKING:
    from larbinpack.stores.fleet import Fleet
    from larbinpack.stores.redis import RedisStore

logger = logging.getLogger("larbinpack")

BEAT = 0.5
MEMORY_CHECK = 60  # beats


class Workers:
    """A lone process: it owns everything, and is finished when it has no work."""

    finished = True  # whether an idle process may end

    def check(self) -> None:
        """Before the crawl. May raise JobError."""

    def start(self) -> None: ...

    def leaving_shards(self) -> list[Shard]:
        """The shards to give up with the coming commit."""
        return []

    async def after_commit(self, left: list[Shard], activity: int) -> bool:
        """Say whether any shard was taken up. ``activity`` is the job's count that the commit covered."""
        return False

    async def start_over(self) -> None:
        """After the store has fenced this process off."""

    async def reserve_turn(self, what: str, delay: float) -> float:
        """The seconds until this worker's turn at something that all workers share."""
        return 0.0

    async def leave(self) -> None: ...


class RedisWorkers(Workers):
    def __init__(self, supervisor: Supervisor, queue: JobQueue, tables: Tables) -> None:
        from larbinpack.stores.fleet import Fleet

        self._supervisor, self._engine, self._queue, self._call = (
            supervisor,
            supervisor.engine,
            queue,
            tables.call,
        )
        self.finished = self._is_ready = False  # ready once it has taken up its share
        self._store = cast("RedisStore", tables.store)
        self._fleet: Fleet = Fleet(self._store)
        self._heartbeat: asyncio.Task[None] | None = None
        self._members: list[str] = []
        self._share: set[int] = set()
        self._with_mail: set[int] = set()
        self._fenced: str | None = None
        self._has_started_over = False
        self._committed_activity = -1
        self._calm_since: dict[str, dict[str, Any]] = {}
        self._wanted_turns: list[tuple[str, float, asyncio.Future[float]]] = []

    def check(self) -> None:
        self._store.prepare()

    def start(self) -> None:
        self._heartbeat = self._supervisor.spawn(self._beat_on())

    # The heartbeat, which a slow output must not hold up

    async def _beat_on(self) -> None:
        store = self._store
        while True:
            asked_at, held = time.monotonic(), list(store.deadlines)
            inboxes = await self._call(self._fleet.renew, held)
            self._with_mail = {shard for shard, letters in inboxes.items() if letters}
            reports = await self._call(self._fleet.answer_roll, self._report())
            if self._fleet.rolled_back:
                self._fleet.rolled_back = False
                self._fenced = f"{store.place} has lost its latest writes"
            for shard in store.deadlines.keys() & held:
                if shard in inboxes and not self._fenced:
                    store.deadlines[shard] = self._fleet.deadline(asked_at)
                else:
                    store.deadlines[shard] = 0
                    self._fenced = self._fenced or "its leases ran out"
            self._divide(sorted(token for token, report in reports.items() if "ended_with" not in report))
            self._judge(reports)
            if self._fleet.beat % MEMORY_CHECK == 0:
                await self._call(store.client.check_fitness)
            await asyncio.sleep(BEAT)

    def _report(self) -> dict[str, Any]:
        settled = self._is_ready and self._queue.activity == self._committed_activity and not self._with_mail
        return {
            "name": f"{socket.gethostname()}:{os.getpid()}",
            "idle": settled and not self._fenced and self._engine.is_idle(),
            "activity": self._queue.activity,
            "shards": len(self._queue.frontier.shards),
            "pages": self._supervisor.stats.get_value("item_scraped_count", 0),
            "responses": self._supervisor.stats.get_value("response_received_count", 0),
        }

    def _divide(self, members: list[str]) -> None:
        if members != self._members:
            self._members = members
            self._share = {
                shard
                for shard in range(self._store.shards)
                if max(members, key=lambda token: hash128(f"{token} {shard}".encode())) == self._store.token
            }
            logger.info("%d workers; this one's share is %d shards", len(members), len(self._share))

    def _judge(self, reports: dict[str, dict[str, Any]]) -> None:
        """The crawl is over when all are idle, and each has since looked twice more and found nothing."""
        live = {token: reports[token] for token in self._members}
        calm = all(report["idle"] for report in live.values())
        calm = calm and sum(report["shards"] for report in live.values()) == self._store.shards
        activity = [{token: r["activity"] for token, r in each.items()} for each in (live, self._calm_since)]
        if not calm or activity[0] != activity[1]:
            self._calm_since = live if calm else {}
        lasted = calm and all(live[token]["beat"] >= self._calm_since[token]["beat"] + 3 for token in live)
        told = any(self._store.token in report.get("ended_with", ()) for report in reports.values())
        self.finished = lasted or (told and (self.finished or live[self._store.token]["idle"]))
        if self.finished:
            self._engine.wake()

    # In step with the commits

    def leaving_shards(self) -> list[Shard]:
        if self._fenced:
            raise Fenced(self._fenced)
        frontier = self._queue.frontier
        for shard in frontier.shards.values():
            shard.closing = shard.closing or shard.number not in self._share
        if not (closing := [shard for shard in frontier.shards.values() if shard.closing]):
            return []
        in_use = {
            lane.shard
            for lane in frontier.lanes.values()
            if lane.held or len(lane.taken) > len(lane.shard.changes.removed.get(lane.name, ()))
        }
        return [shard for shard in closing if shard not in in_use]

    async def after_commit(self, left: list[Shard], activity: int) -> bool:
        store = self._store
        self._committed_activity = activity
        await self._release([shard.number for shard in left])
        if self.finished or self._engine.is_closing():
            return False
        asked_at, missing = time.monotonic(), self._share - self._queue.frontier.shards.keys()
        taken = await self._call(self._fleet.take, sorted(missing)) if missing else {}
        store.deadlines.update(dict.fromkeys(taken, self._fleet.deadline(asked_at)))
        for number in taken:
            shard = self._queue.take_up(number, await self._call(store.load, number))
            if self._has_started_over:
                shard.quiet_since = now()  # Redis may have forgotten that the shard was ever in use
        self._is_ready = bool(self._members) and self._share == self._queue.frontier.shards.keys()
        if with_mail := sorted((self._with_mail | taken.keys()) & self._queue.frontier.shards.keys()):
            for number, offers in (await self._call(store.read_mail, with_mail)).items():
                self._queue.receive(number, offers)
                await asyncio.sleep(0)
        return bool(taken)

    async def start_over(self) -> None:
        self._has_started_over, self._is_ready, self.finished = True, False, False
        await self._release(list(self._store.deadlines))
        await asyncio.sleep(2 * BEAT)  # for the others to notice too, and stop sending
        self._fenced = None

    async def _release(self, shards: list[int]) -> None:
        for shard in shards:
            self._store.deadlines.pop(shard, None)
        if shards:
            await self._call(self._fleet.release, shards)

    async def leave(self) -> None:
        if not self._heartbeat:
            return
        self._heartbeat.cancel()
        held, self._store.deadlines = list(self._store.deadlines), {}
        try:
            await self._store.call(self._fleet.leave, held, self._members if self.finished else [])
        except (Outage, JobError):
            logger.info("This worker's hosts pass to the others when its leases run out")

    # Address turns

    async def reserve_turn(self, what: str, delay: float) -> float:
        if not self._wanted_turns:
            self._supervisor.spawn(self._reserve_together())
        turn: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        self._wanted_turns.append((what, delay, turn))
        return await turn

    async def _reserve_together(self) -> None:
        await asyncio.sleep(0.005)
        wanted, self._wanted_turns = self._wanted_turns, []
        waits = await self._call(self._store.reserve_turns, [(what, delay) for what, delay, _ in wanted])
        for (*_, turn), wait in zip(wanted, waits, strict=True):
            if not turn.done():
                turn.set_result(wait)
