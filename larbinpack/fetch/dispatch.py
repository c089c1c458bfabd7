"""Take due entries from the frontier, and see to what each needs first: an address, robots.txt, a wait.

An entry that lacks one goes back to its queue, and its host is held until the work is done. So whatever is
handed out can be sent at once. Entries of side queues are moved to their host's queue when their time comes.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable
from contextlib import suppress
from typing import Protocol

from larbinpack.errors import FetchError, Reason
from larbinpack.fetch.politeness import Politeness
from larbinpack.fetch.project import Downloader
from larbinpack.fetch.robots import Robots, Unavailable
from larbinpack.frontier.shard import Queue, home_of, side_queue
from larbinpack.job.in_flight import InFlight, Requeued, Target
from larbinpack.job.job import Job
from larbinpack.job.link import GUESS, Link
from larbinpack.job.timing import now
from larbinpack.stores.migration import link_in
from larbinpack.urls.parse import host_of, split

STEPS_PER_CALL = 200
HANDSHAKE_CPU = 0.002


class Gate(Protocol):
    """What decides on links. Where it says no, it has ended the flight or put its entry back."""

    def admits(self, flight: InFlight) -> bool:
        """Whether today's rules do. Asked before its host is contacted."""

    def wants(self, flight: InFlight) -> bool: ...


class Dispatcher:
    def __init__(self, job: Job, project: Downloader, politeness: Politeness, robots: Robots) -> None:
        self._project, self._politeness, self._robots = project, politeness, robots
        self._supervisor, self._store, self._queue = job.supervisor, job.store, job.queue
        options, self._side_queues, self._slices = job.options, job.side_queues, job.slices
        self._obeys_robots = options.scrapy.obeys_robots
        self._most_downloads, self._downloads = options.scrapy.concurrency or math.inf, 0
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = 0.0

    def next_flight(self, gate: Gate | None) -> InFlight | None:
        """A flight whose host is due. On None, the engine is woken when there is one."""
        frontier, connectivity, at = self._queue.frontier, self._politeness.connectivity, now()
        for _ in range(STEPS_PER_CALL):
            if self._downloads >= self._most_downloads:
                return None
            if connectivity.is_paused and not connectivity.lets_one_pass(at):
                return None
            if (popped := frontier.pop(at)) is None:
                self._set_alarm(frontier.next_due())
                return None
            host_queue, entry = popped
            if not self._store.may_send(host_queue.shard.number):
                frontier.put_back(host_queue, entry)
                return None
            if (target := self._target_of(entry.record, home_of(host_queue.name))) is None:
                frontier.done(host_queue, entry)
                continue
            flight = InFlight(frontier, host_queue, entry, target)
            if entry.queue in (Queue.FAILED, Queue.HELD):
                self._release_kept(flight, at)
            elif self._may_go(flight, gate if target.is_link else None, at):
                self._politeness.expect(flight)
                self._downloads += 1
                self._supervisor.counts["scheduler/dequeued"] += 1
                return flight
        self._supervisor.engine.wake()
        return None

    def _may_go(self, flight: InFlight, gate: Gate | None, at: float) -> bool:
        if not gate:
            return self._is_ready(flight, at)
        return gate.admits(flight) and self._is_ready(flight, at) and gate.wants(flight)

    def downloaded(self, flight: InFlight) -> None:
        if flight.is_downloading:
            flight.is_downloading = False
            self._downloads -= 1
            self._supervisor.engine.wake()

    def _target_of(self, record: bytes, home: str) -> Target | None:
        if (link_record := link_in(record)) is None:
            return self._project.target_of(record)
        link = Link.from_record(link_record)
        is_guess = bool(link.flags & GUESS)
        return Target(
            link.url, home, link, link.reach, is_link=True, is_guess=is_guess, is_owned=True, due=link.due
        )

    def _release_kept(self, flight: InFlight, at: float) -> None:
        if flight.frontier.giving_up and flight.entry.queue == Queue.HELD:
            flight.end(is_acknowledged=True)  # no later run can let it out
        elif (until := self._side_queues.kept_until(flight)) > at:
            self._rest(flight, until, aside=Queue(flight.entry.queue).name.lower())
        else:
            self._side_queues.released(flight)
            self._move(flight, home_of(flight.host_queue.name))

    def _is_ready(self, flight: InFlight, at: float) -> bool:
        """If not, the entry has been put back or moved, and will come again."""
        host_queue, target, home = flight.host_queue, flight.target, home_of(flight.host_queue.name)
        if flight.frontier.giving_up and host_queue.clock.aside:
            flight.refusal = FetchError(Reason.SET_ASIDE, host_queue.clock.aside)
            return True
        if at < host_queue.clock.dead_until:
            flight.refusal = FetchError(Reason.SET_ASIDE, "its host has never answered")
            return True
        if home != host_queue.name and target.due > at:
            return self._rest(flight, target.due)
        if target.url:
            origin, clock = split(target.url)[0], self._politeness.clocks[home]
            if not host_queue.resolved and self._politeness.needs_lookup(clock, host_of(origin), target):
                host_queue.resolved = True
                return self._hold(flight, self._politeness.locate(clock, host_of(origin)))
            host_queue.resolved = False
            if self._obeys_robots and target.obeys_robots:
                found = self._robots.cached(origin, target, at)
                if found is None:
                    self._downloads += 1
                    return self._hold(flight, self._fetch_robots(origin, target))
                if isinstance(found, Unavailable):
                    if not found.fails(target):
                        return self._wait_for_robots(flight, side_queue(home, origin), found)
                elif found.rules.delay > clock.crawl_delay:
                    self._politeness.obey_crawl_delay(home, found.rules.delay)
                    flight.end(is_acknowledged=False)
                    return False
        return home == host_queue.name or self._move(flight, home)

    async def _fetch_robots(self, origin: str, target: Target) -> None:
        try:
            # First contacts are spread out here, as a wait after the host's turn would eat into its delay.
            await self._slices.wait(HANDSHAKE_CPU if origin.startswith("https") else 0)
            with suppress(Requeued):
                await self._robots.fetch(origin, target)
        finally:
            self._downloads -= 1

    def _hold(self, flight: InFlight, work: Awaitable[None]) -> bool:
        async def work_and_release() -> None:
            await work
            flight.frontier.release(flight.host_queue)
            self._supervisor.engine.wake()

        flight.frontier.hold(flight.host_queue, flight.entry)
        self._supervisor.spawn(work_and_release())
        return False

    def _wait_for_robots(self, flight: InFlight, waiting_room: str, unavailable: Unavailable) -> bool:
        """An origin without robots.txt waits apart: the host's other ports and schemes may be well."""
        if flight.host_queue.name != waiting_room:
            return self._move(flight, waiting_room)
        why = f"no robots.txt after {unavailable.tries} tries ({unavailable.error})"
        return self._rest(flight, unavailable.retry_at, why if unavailable.is_hopeless else None)

    def _rest(self, flight: InFlight, until: float, aside: str | None = None) -> bool:
        flight.end(is_acknowledged=False)
        self._politeness.rest(flight.host_queue.clock, until, aside)
        return False

    def _move(self, flight: InFlight, to: str) -> bool:
        host_queue, entry = flight.host_queue, flight.entry
        if host_queue.clock.aside and to == home_of(to):
            self._politeness.rest(host_queue.clock, 0.0)
        flight.frontier.add(host_queue.shard, to, entry.record, -entry.rank, entry.is_urgent)
        flight.end(is_acknowledged=True)
        return False

    def _set_alarm(self, due: float | None) -> None:
        at = now()
        if due is not None and not at < self._alarm_at <= due:
            self.close()
            self._alarm_at = due
            self._alarm = asyncio.get_running_loop().call_later(due - at, self._ring)

    def _ring(self) -> None:
        self._alarm_at = 0.0
        self._supervisor.engine.wake()

    def close(self) -> None:
        if self._alarm:
            self._alarm.cancel()
