"""Where entries wait without holding up the rest of their host's queue."""

from __future__ import annotations

import math

from larbinpack.frontier.shard import Queue, home_of, side_lane
from larbinpack.job.queue import JobQueue
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.tickets import Ticket
from larbinpack.job.timing import now
from larbinpack.options import Options
from larbinpack.policy.link import Link

DELAY_STEP = 0.25  # entries that come due this close together share a lane
LAST_TRY = "last try"
NEVER = 1e200


def lane_until(home: str, due: float) -> str:
    return side_lane(home, f"delay {math.ceil(due / DELAY_STEP)}") if due > now() else home


class SideLanes:
    def __init__(self, options: Options, supervisor: Supervisor, queue: JobQueue, tables: Tables) -> None:
        self._supervisor, self._queue, self._tables = supervisor, queue, tables
        self._keeps_trying = options.keep_open
        self.has_last_tries = False
        self._is_ending = options.keep_open

    def retry(self, ticket: Ticket, link: Link, *, is_last_try: bool) -> None:
        """A link that has failed goes behind its host's others."""
        if is_last_try and not self._is_ending:
            self.has_last_tries = True
            self._add(ticket, link, side_lane(link.host, LAST_TRY), Queue.FAILED, 0)
        else:
            priority = min(-ticket.entry.rank, -link.tries) if link.tries else -ticket.entry.rank
            self._add(ticket, link, lane_until(link.host, link.due), None, priority)

    def keep(self, ticket: Ticket, link: Link, queue: Queue) -> None:
        """Keep a link for the job's next run. Each such lane is first in, first out."""
        if self._tables.store.durable or (self._keeps_trying and queue is Queue.FAILED):
            purpose = f"{queue.name.lower()} {ticket.entry.rank} {link.rounds}"
            self._add(ticket, link, side_lane(link.host, purpose), queue, -ticket.entry.rank)
        elif queue is Queue.FAILED:
            self._supervisor.counts["larbin/unfinished"] += 1

    def _add(self, ticket: Ticket, link: Link, lane: str, kept: Queue | None, priority: int) -> None:
        # The first guess at a name is in the shard of the last: they have one registered domain.
        ticket.frontier.add(ticket.lane.shard, lane, link.record(), priority, ticket.entry.is_urgent, kept)

    def kept_until(self, ticket: Ticket) -> float:
        """When an entry of the failed or the held queue goes back to its host's."""
        lane, entry = ticket.lane, ticket.entry
        if entry.id < lane.shard.first_id or (self._is_ending and lane.name.endswith(LAST_TRY)):
            return 0.0
        return ticket.target.due if self._keeps_trying and entry.queue == Queue.FAILED else NEVER

    async def begin_last_tries(self) -> None:
        store, self._is_ending = self._tables.store, True
        stored = await self._tables.call(
            lambda: [name for name, _ in store.lanes() if name.endswith(LAST_TRY)]
        )
        frontier = self._queue.frontier
        for name in {*stored, *(name for name in frontier.lanes if name.endswith(LAST_TRY))}:
            if shard := self._queue.shard_for(home_of(name)):
                frontier.revive(shard, name)
        self.has_last_tries = False
