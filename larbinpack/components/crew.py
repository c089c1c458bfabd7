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

from larbinpack.components.hosts import now
from larbinpack.components.private import engine
from larbinpack.errors import JobError
from larbinpack.frontier.clock import HostClock
from larbinpack.frontier.shard import Shard
from larbinpack.stores.base import Fenced, Outage
from larbinpack.urls.key import hash128

if TYPE_CHECKING:
    from larbinpack.components.job import Job
    from larbinpack.stores.fleet import Fleet
    from larbinpack.stores.redis import RedisStore

logger = logging.getLogger("larbinpack")

BEAT = 0.5
MEMORY_CHECK = 60  # beats


class Crew:
    """A lone process: it owns everything, and is finished when it has no work."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.finished = True  # whether an idle process may end
        self.is_ready = True  # whether it has taken up its share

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

    async def wait_for_shared_turn(self, clock: HostClock) -> None: ...

    async def leave(self) -> None: ...


class RedisCrew(Crew):
    def __init__(self, job: Job) -> None:
        from larbinpack.stores.fleet import Fleet

        super().__init__(job)
        self.finished = self.is_ready = False
        self._store = cast("RedisStore", job.store)
        self._fleet: Fleet = Fleet(self._store)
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
        self._heartbeat = self.job.spawn(self._beat_on())

    # The heartbeat, which a slow output must not hold up

    async def _beat_on(self) -> None:
        job, store = self.job, self._store
        while True:
            asked_at, held = time.monotonic(), list(store.deadlines)
            inboxes = await job.ask(self._fleet.renew, held)
            self._with_mail = {shard for shard, letters in inboxes.items() if letters}
            reports = await job.ask(self._fleet.answer_roll, self._report())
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
                await job.ask(store.client.check_fitness)
            await asyncio.sleep(BEAT)

    def _report(self) -> dict[str, Any]:
        job = self.job
        settled = self.is_ready and job.activity == self._committed_activity and not self._with_mail
        return {
            "name": f"{socket.gethostname()}:{os.getpid()}",
            "idle": settled and not self._fenced and engine.is_idle(job.crawler),
            "activity": job.activity,
            "shards": len(job.frontier.shards),
            "pages": job.crawler.stats.get_value("item_scraped_count", 0),
            "responses": job.crawler.stats.get_value("response_received_count", 0),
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
            self.job.wake()

    # In step with the commits

    def leaving_shards(self) -> list[Shard]:
        if self._fenced:
            raise Fenced(self._fenced)
        frontier = self.job.frontier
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
        job, store = self.job, self._store
        self._committed_activity = activity
        await self._release([shard.number for shard in left])
        if self.finished or engine.is_closing(job.crawler):
            return False
        asked_at, missing = time.monotonic(), self._share - job.frontier.shards.keys()
        taken = await job.ask(self._fleet.take, sorted(missing)) if missing else {}
        store.deadlines.update(dict.fromkeys(taken, self._fleet.deadline(asked_at)))
        for number in taken:
            shard = job.take_up(number, await job.ask(store.load, number))
            if self._has_started_over:
                shard.quiet_since = now()  # Redis may have forgotten that the shard was ever in use
        self.is_ready = bool(self._members) and self._share == job.frontier.shards.keys()
        if with_mail := sorted((self._with_mail | taken.keys()) & job.frontier.shards.keys()):
            for number, offers in (await job.ask(store.read_mail, with_mail)).items():
                job.frontier.shards[number].must_store = True  # to empty the inbox
                job.activity += 1
                for offer in offers:
                    job.offer(offer)
                await asyncio.sleep(0)
        return bool(taken)

    async def start_over(self) -> None:
        self._has_started_over, self.is_ready, self.finished = True, False, False
        await self._release(list(self._store.deadlines))
        await asyncio.sleep(2 * BEAT)  # for the others to notice too, and stop sending
        self._fenced = None

    async def _release(self, shards: list[int]) -> None:
        for shard in shards:
            self._store.deadlines.pop(shard, None)
        if shards:
            await self.job.ask(self._fleet.release, shards)

    async def leave(self) -> None:
        self._heartbeat.cancel()
        held, self._store.deadlines = list(self._store.deadlines), {}
        try:
            await self._store.call(self._fleet.leave, held, self._members if self.finished else [])
        except (Outage, JobError):
            logger.info("This worker's hosts pass to the others when its leases run out")

    # Address turns

    async def wait_for_shared_turn(self, clock: HostClock) -> None:
        clocks, waits = self.job.hosts.clocks, []
        if address_delay := clocks.address_delay(clock):
            waits.append(self._reserve(clock.address or "", address_delay))
        if clock.delay and not self.job.shard_for(clock.name):
            waits.append(self._reserve(f"host {clock.name}", clock.delay))
        if wait := max([await turn for turn in waits], default=0):
            clocks.postpone_address(clock.address or "", now() + wait + address_delay)
            await asyncio.sleep(wait)

    def _reserve(self, what: str, delay: float) -> asyncio.Future[float]:
        if not self._wanted_turns:
            self.job.spawn(self._reserve_together())
        self._wanted_turns.append((what, delay, turn := asyncio.get_running_loop().create_future()))
        return turn

    async def _reserve_together(self) -> None:
        await asyncio.sleep(0.005)
        wanted, self._wanted_turns = self._wanted_turns, []
        waits = await self.job.ask(self._store.reserve_turns, [(what, delay) for what, delay, _ in wanted])
        for (*_, turn), wait in zip(wanted, waits, strict=True):
            if not turn.done():
                turn.set_result(wait)
