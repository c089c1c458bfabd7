"""Where entries wait without holding up the rest of their host's queue.

A side queue is a host queue whose name says what it waits for: a time, the end of the crawl, or the next run.
The dispatcher moves its entries back to their host when ``kept_until`` has passed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.shard import Queue, home_of, side_queue
from larbinpack.job.in_flight import InFlight
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Later
from larbinpack.job.queue import JobQueue
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.options import Options
from larbinpack.stores.tables import Selection

DELAY_STEP = 0.25  # entries that come due this close together share a host queue
LAST_TRY = "last try"
NEVER = 1e200


def host_queue_until(home: str, due: float) -> str:
    return side_queue(home, f"delay {math.ceil(due / DELAY_STEP)}") if due > now() else home


class Kept(NamedTuple):
    queue: Queue
    reason: str
    status: int | None


def kept_for(host_queue: str) -> Kept | None:
    """Why a host queue's links are kept for the next run, if they are."""
    match host_queue.partition("\t")[2].split():
        case [("failed" | "held") as queue, _, _, reason, status]:
            return Kept(Queue[queue.upper()], reason, int(status) or None)
    return None


def kept_queue(flight: InFlight, link: Link, queue: Queue, error: FetchError) -> str:
    purpose = f"{queue.name.lower()} {flight.entry.rank} {link.rounds} {error.reason} {error.status or 0}"
    return side_queue(link.host, purpose)


def selects(selection: Selection, reason: str, status: int | None) -> bool:
    reasons, statuses = selection["reasons"], selection["statuses"]
    return (not reasons or reason in reasons) and (not statuses or status in statuses)


class SideQueues:
    def __init__(self, options: Options, queue: JobQueue, tables: Tables) -> None:
        self._queue, self._tables = queue, tables
        self.on_release: list[Callable[[Link, Kept], None]] = []
        self._keeps_trying, self._is_steered = options.keep_open, options.status_port is not None
        self.has_last_tries = False
        self._is_ending = options.keep_open
        self._revived: dict[str, int] = {}  # by host queue: the id below which its entries may leave

    def retry(self, flight: InFlight, later: Later) -> None:
        """A link that has failed goes behind its host's others."""
        link = later.link
        if later.priority is not None:
            self._add(flight, link, link.host, None, later.priority)
        elif later.is_last_try and not self._is_ending:
            self.has_last_tries = True
            self._add(flight, link, side_queue(link.host, LAST_TRY), Queue.FAILED, 0)
        else:
            priority = min(-flight.entry.rank, -link.tries) if link.tries else -flight.entry.rank
            self._add(flight, link, host_queue_until(link.host, link.due), None, priority)

    def keep(self, flight: InFlight, link: Link, queue: Queue, error: FetchError) -> bool:
        """Keep a link for the job's next run, if there can be one. They go first in, first out."""
        if is_kept := self._tables.store.durable or self._can_let_out(queue, error):
            self._add(flight, link, kept_queue(flight, link, queue, error), queue, -flight.entry.rank)
        return is_kept

    def _can_let_out(self, queue: Queue, error: FetchError) -> bool:
        """Whether this very run may have use for it: it goes on for ever, or the hold may be lifted."""
        if queue is Queue.FAILED:
            return self._keeps_trying
        return error.reason is Reason.BARREN or (self._is_steered and error.reason is Reason.FILTERED)

    def _add(self, flight: InFlight, link: Link, host_queue: str, kept: Queue | None, priority: int) -> None:
        # The first guess at a name is in the shard of the last: they have one registered domain.
        flight.frontier.add(
            flight.host_queue.shard, host_queue, link.record(), priority, flight.entry.is_urgent, kept
        )

    def kept_until(self, flight: InFlight) -> float:
        """When an entry of the failed or the held queue goes back to its host's."""
        host_queue, entry = flight.host_queue, flight.entry
        is_let_out = entry.id < max(host_queue.shard.first_id, self._revived.get(host_queue.name, 0))
        if is_let_out or (self._is_ending and host_queue.name.endswith(LAST_TRY)):
            return 0.0
        return flight.target.due if self._keeps_trying and entry.queue == Queue.FAILED else NEVER

    def released(self, flight: InFlight) -> None:
        if kept := kept_for(flight.host_queue.name):
            for listener in self.on_release:
                listener(flight.target.subject, kept)

    async def begin_last_tries(self) -> None:
        self._is_ending = True
        await self._revive(lambda name: name.endswith(LAST_TRY))
        self.has_last_tries = False

    async def let_out(self, selection: Selection, queue: Queue = Queue.FAILED) -> None:
        """Send the selected part of the failed or the held queue back to its hosts."""

        def is_selected(name: str) -> bool:
            kept = kept_for(name)
            return bool(kept and kept.queue is queue and selects(selection, kept.reason, kept.status))

        await self._revive(is_selected)

    async def _revive(self, is_wanted: Callable[[str], bool]) -> None:
        store = self._tables.store
        stored = await self._tables.call(lambda: [name for name, _ in store.host_queues() if is_wanted(name)])
        self.let_out_queues({*stored, *filter(is_wanted, self._queue.frontier.host_queues)})

    def let_out_queues(self, names: Iterable[str]) -> None:
        for name in names:
            if shard := self._queue.shard_for(home_of(name)):
                self._revived[name] = shard.next_id
                self._queue.frontier.revive(shard, name)
