"""Who owns which shards, and when the crawl is over.

Live workers divide the shards by rendezvous hashing and hold each under a lease. A worker answers the
roll call twice a second, which renews its leases. It sends only while a lease is sure to hold by its own
clock, and the store refuses its commits once the lease has gone.
"""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from larbinpack.errors import JobError
from larbinpack.frontier.shard import Shard
from larbinpack.job.fingerprint import Fingerprint, fingerprint_of, objections
from larbinpack.job.queue import JobQueue
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.stores.base import Fenced, Outage
from larbinpack.urls.key import hash128

if TYPE_CHECKING:
    from larbinpack.stores.redis import RedisStore
    from larbinpack.stores.roster import Roster

logger = logging.getLogger("larbinpack")

BEAT = 0.5
FITNESS_CHECK = 60  # beats
NEWS_LASTS = 5.0  # the report of a worker that has gone stays on the roll for longer than this


class Workers:
    """A lone process: it owns everything, and is finished when it has no work."""

    finished = True  # whether an idle process may end

    def check(self, seeds: Sequence[str], rules: Mapping[str, Any]) -> None:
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
        from larbinpack.stores.roster import Roster

        self._supervisor, self._engine, self._queue = supervisor, supervisor.engine, queue
        self._call = tables.call
        self.finished = self._is_ready = False  # ready once it has taken up its share
        self._store = cast("RedisStore", tables.store)
        self._roster: Roster = Roster(self._store)
        self._heartbeat: asyncio.Task[None] | None = None
        self._members: list[str] = []
        self._share: set[int] = set()
        self._fingerprint: Fingerprint = {}
        self._beats = 0
        self._mailings: dict[str, int | None] = {}  # by worker, as last reported
        self._heard_at = 0.0
        self._news = self._news_read = 0  # rises when any inbox may have new mail
        self._with_mail: set[int] = set()  # inboxes to read in any case
        self._fenced: str | None = None
        self._has_started_over = False
        self._committed_activity = -1
        self._calm_since: dict[str, dict[str, Any]] = {}
        self._wanted_turns: list[tuple[str, float, asyncio.Future[float]]] = []

    def check(self, seeds: Sequence[str], rules: Mapping[str, Any]) -> None:
        self._fingerprint = fingerprint_of(seeds, rules)
        first = latest = objections(self._fingerprint, self._roster.workers().values())
        while latest and latest.keys() <= first.keys():  # they may have been killed a moment ago
            time.sleep(BEAT)
            latest = objections(self._fingerprint, self._roster.workers().values())
        self._refuse(latest)
        self._store.client.check_fitness()

    def _refuse(self, found: dict[tuple[str, int], str]) -> None:
        for (name, _), why in found.items():
            raise JobError(f"the job in {self._store.place} is being crawled by {name} with {why}")

    def start(self) -> None:
        self._roster.start_standing_in()
        self._heartbeat = self._supervisor.spawn(self._beat_on())

    # The heartbeat, which a slow output must not hold up

    async def _beat_on(self) -> None:
        while True:
            self._beats += 1
            asked_at = time.monotonic()
            try:
                reports = await self._call(self._roster.answer_roll, self._report())
            except Fenced as error:
                self._fenced, self._store.deadline, self.finished = str(error), 0.0, False
                return
            working = {token: report for token, report in reports.items() if "ended_with" not in report}
            if self._beats == 1:  # another crawl may have started at the same moment
                self._refuse(objections(self._fingerprint, working.values()))
            self._divide(sorted(working))
            self._look_for_news(reports, asked_at)
            self._judge(reports)
            if self._beats % FITNESS_CHECK == 0:
                await self._call(self._store.client.check_fitness)
            await asyncio.sleep(BEAT)

    def _look_for_news(self, reports: dict[str, dict[str, Any]], asked_at: float) -> None:
        """Inboxes are read only when a worker, even this one, has sent mail, or may have and then gone."""
        mailings = {token: report.get("mailings") for token, report in reports.items()}
        if mailings != self._mailings or time.monotonic() > self._heard_at + NEWS_LASTS:
            self._news += 1
        self._mailings, self._heard_at = mailings, asked_at

    def _report(self) -> dict[str, Any]:
        has_mail = self._with_mail or self._news != self._news_read
        settled = self._is_ready and self._queue.activity == self._committed_activity and not has_mail
        return {
            "name": f"{socket.gethostname()}:{os.getpid()}",
            "idle": settled and self._engine.is_idle(),
            "activity": self._queue.activity,
            "purpose": self._fingerprint,
            "beat": self._beats,
            "mailings": self._store.mailings,
            "shards": len(self._queue.frontier.shards),
            "pages": self._supervisor.stats.get_value("item_scraped_count", 0),
            "responses": self._supervisor.stats.get_value("response_received_count", 0),
        }

    def _divide(self, members: list[str]) -> None:
        if members != self._members:
            self._members, self._is_ready, own = members, False, self._store.token
            self._share = {shard for shard in range(self._store.shards) if _wins(own, members, shard)}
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
        if self._is_ready:
            return []
        frontier = self._queue.frontier
        for shard in frontier.shards.values():
            shard.closing = shard.closing or shard.number not in self._share
        if not (closing := [shard for shard in frontier.shards.values() if shard.closing]):
            return []
        in_use = {
            host_queue.shard
            for host_queue in frontier.host_queues.values()
            if host_queue.held
            or len(host_queue.taken) > len(host_queue.shard.changes.removed.get(host_queue.name, ()))
        }
        return [shard for shard in closing if shard not in in_use]

    async def after_commit(self, left: list[Shard], activity: int) -> bool:
        self._committed_activity = activity
        if left:
            await self._call(self._roster.release, [shard.number for shard in left])
        if self.finished or self._engine.is_closing():
            return False
        taken = [] if self._is_ready else await self._take_share()
        await self._read_mail()
        return bool(taken)

    async def _take_share(self) -> list[int]:
        shards = self._queue.frontier.shards
        missing = sorted(self._share - shards.keys())
        taken = await self._call(self._roster.take, missing) if missing else []
        self._with_mail.update(taken)
        for number in taken:
            shard = self._queue.take_up(number, await self._call(self._store.load, number))
            if self._has_started_over:
                shard.quiet_since = now()  # Redis may have forgotten that the shard was ever in use
        is_closing = any(shard.closing for shard in shards.values())
        self._is_ready = bool(self._members) and self._share == shards.keys() and not is_closing
        return taken

    async def _read_mail(self) -> None:
        news, shards = self._news, self._queue.frontier.shards
        wanted = [n for n in (self._with_mail if news == self._news_read else shards) if n in shards]
        mail = await self._call(self._store.read_mail, wanted) if wanted else {}
        self._news_read, self._with_mail = news, set(mail)  # these may hold more
        for number, offers in mail.items():
            self._queue.receive(number, offers)
            await asyncio.sleep(0)

    async def start_over(self) -> None:
        assert self._heartbeat
        self._heartbeat.cancel()
        self._has_started_over, self._is_ready, self.finished = True, False, False
        self._members, self._share = [], set()
        await self._call(self._roster.start_over)
        self._fenced = None
        self._heartbeat = self._supervisor.spawn(self._beat_on())

    async def leave(self) -> None:
        if not self._heartbeat:
            return
        self._heartbeat.cancel()
        self._roster.stop_standing_in()
        try:
            await self._store.call(self._roster.leave, self._members if self.finished else [])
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


def _wins(token: str, members: list[str], shard: int) -> bool:
    own = hash128(f"{token} {shard}".encode())
    return all(own >= hash128(f"{other} {shard}".encode()) for other in members)
