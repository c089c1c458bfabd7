"""The gate that every request passes on its way out, and the only code that moves a host's clock.

``begin`` waits for the host, its address and the bandwidth, and ``end`` reports the answer. Between a link's
answer and ``release``, its host stays *expected*, so that a back-off or a better link comes in time.
"""

import asyncio
import threading
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from weakref import WeakSet

from larbinpack.errors import FetchError, Reason
from larbinpack.fetch.bandwidth import Bandwidth
from larbinpack.fetch.connectivity import Connectivity
from larbinpack.frontier.clock import Clocks, HostClock
from larbinpack.job.in_flight import InFlight, Requeued, Target
from larbinpack.job.job import Job
from larbinpack.job.timing import now
from larbinpack.net.dns import Resolver
from larbinpack.net.messages import Fields
from larbinpack.stores.tables import ANSWERED
from larbinpack.urls.parse import split

BUSY = (429, 503)
LONGEST_RETRY_AFTER = 7 * 24 * 3600.0
RECHECK = 0.25  # waiters look this often whether the crawl is closing
TIDY_EVERY = 2.0
_IN_THIS_THREAD: dict[int, WeakSet[Clocks]] = {}  # crawlers that run side by side share a host's delay


class Turn(NamedTuple):
    clock: HostClock
    target: Target
    flight: InFlight | None
    sent: float
    bytes_charged: float


class Politeness:
    def __init__(self, job: Job, resolver: Resolver, connectivity: Connectivity) -> None:
        options, self._tables, self._store = job.options, job.tables, job.store
        self._supervisor, self._engine = job.supervisor, job.supervisor.engine
        self._queue, self._workers, self._resolver = job.queue, job.workers, resolver
        self.connectivity, self.clocks = connectivity, job.queue.frontier.clocks
        job.tables.before_commit.append(self.tidy)
        self._bandwidth = Bandwidth(options.bandwidth, self._engine) if options.bandwidth else None
        self._turn_ended: dict[HostClock, asyncio.Event] = {}
        self._tidy_at = 0.0
        self._neighbours = _IN_THIS_THREAD.setdefault(threading.get_ident(), WeakSet())
        self._neighbours.add(self.clocks)
        # Requests that skip the scheduler go out from any worker, so a host's owner must count them too.
        self._asks_others_hosts = not options.scrapy.is_larbin or options.render != "never"
        # A lookup would give away what a proxy hides: when in doubt, the first request settles it.
        self._is_direct: bool | None = None if options.scrapy.may_use_proxy else True

    # Before a request

    def expect(self, flight: InFlight) -> None:
        """Keep the scheduler from handing out the flight's place at its host, until ``release``."""
        flight.is_expected = True
        flight.host_queue.clock.expected += 1

    def release(self, flight: InFlight, *, was_sent_unseen: bool = False) -> None:
        """``was_sent_unseen`` is for a request that may have gone to the host without taking its turn."""
        if flight.is_expected:
            clock, flight.is_expected = flight.host_queue.clock, False
            clock.expected -= 1
            if was_sent_unseen:
                self.clocks.begin(clock, now())
                self.clocks.end(clock, now())
            elif not flight.sent:
                self.clocks.unbook(clock)
            self._changed(clock)

    def needs_lookup(self, clock: HostClock, host: str, target: Target) -> bool:
        is_unknown = clock.address is None or not self._resolver.cached(host)
        return is_unknown and bool(self._is_direct) and not target.is_proxied

    async def locate(self, clock: HostClock, host: str | None) -> None:
        """Give the clock the address that a request goes to. ``host`` is None behind a proxy."""
        self._is_direct = host is not None and self._is_direct is not False
        answer = host and (self._resolver.cached(host) or await self._resolver.lookup(host))
        clock.address = (answer.addresses[0] if answer.addresses else clock.address or "") if answer else ""

    async def begin(self, target: Target, host: str, flight: InFlight | None) -> Turn:
        """Wait until the host and its address are due. Follow up with ``end``."""
        clock = self.clocks[target.slot]
        if flight and flight.is_expected and flight.host_queue.clock is clock:
            flight.is_expected = False
        else:
            clock.expected += 1
        try:
            await self.locate(clock, None if target.is_proxied else host)
            charged = await self._bandwidth.wait() if self._bandwidth else 0.0
            sent = await self._wait_for_turn(clock, target, flight)
        except BaseException:
            self._changed(clock)
            raise
        finally:
            clock.expected -= 1
        self.clocks.begin(clock, sent)
        if clock.has_room:
            self._changed(clock)
        if flight:
            flight.sent = sent
        return Turn(clock, target, flight, sent, charged)

    async def _wait_for_turn(self, clock: HostClock, target: Target, flight: InFlight | None) -> float:
        is_reserved = not self._store.has_workers
        while True:
            at = now()
            wait = max(clock.due, self.clocks.address_due(clock), self._due_after_neighbours(clock, at)) - at
            is_too_long = wait > 0 and self.clocks.is_too_long(clock, at)
            if target.is_owned and ((is_too_long and flight) or not self._may_send(clock, flight)):
                raise Requeued
            if is_too_long:
                raise FetchError(Reason.SET_ASIDE, clock.aside or "")
            if clock.active >= clock.connections:
                await self._turn_ended.setdefault(clock, asyncio.Event()).wait()
            elif wait > 0:
                if self._engine.is_interrupted() and not self._queue.frontier.host_queues:
                    raise Requeued
                await asyncio.sleep(min(wait, RECHECK))
            elif not is_reserved:
                is_reserved = True
                await self._wait_for_shared_turn(clock)
            else:
                return at

    def _due_after_neighbours(self, clock: HostClock, at: float) -> float:
        due = 0.0
        for clocks in self._neighbours if len(self._neighbours) > 1 else ():
            if clocks is not self.clocks and (theirs := clocks.hosts.get(clock.name)):
                due = max(due, (at if theirs.active else theirs.last) + max(clock.delay, theirs.delay))
        return due

    def _may_send(self, clock: HostClock, flight: InFlight | None) -> bool:
        if self._supervisor.outage or (flight and flight.frontier is not self._queue.frontier):
            return False
        shard = flight.host_queue.shard.number if flight else self._store.shard_of(clock.name)
        return self._store.may_send(shard) and not self._engine.is_closing()

    async def _wait_for_shared_turn(self, clock: HostClock) -> None:
        reserve, address = self._workers.reserve_turn, clock.address or ""
        if (delay := self.clocks.address_delay(clock)) and (wait := await reserve(address, delay)):
            self.clocks.postpone_address(address, now() + wait + delay)
            await asyncio.sleep(wait)
        if clock.delay and (self._asks_others_hosts or not self._queue.shard_for(clock.name)):
            await asyncio.sleep(await reserve(f"host {clock.name}", clock.delay))

    # After it

    def end(
        self,
        turn: Turn,
        status: int | None = None,
        headers: Fields | None = None,
        size: int = 0,
        *,
        error: FetchError | None = None,
    ) -> None:
        clock, flight, at = turn.clock, turn.flight, now()
        self.clocks.end(clock, at, retry_after(headers) if headers and status in BUSY else None)
        if status is not None:
            clock.has_answered = True
            if (url := turn.target.url) and not url.startswith(clock.answered_at):
                clock.answered_at = (origin := split(url)[0]) + "/"
                self._tables.put(ANSWERED, origin, True)
            self.connectivity.answered(clock.address or clock.name, turn.target)
        elif error and clock.has_answered:
            self.connectivity.failed(clock.address or clock.name, error)
        if flight and flight.target.is_link and not flight.is_expected:
            # The host's next turn waits for what is made of the answer: a back-off, or a better link.
            self.expect(flight)
        elif status in BUSY:
            self.clocks.back_off(clock, at, turn.sent)
        elif status is not None and not clock.aside:
            self.clocks.recovered(clock, at, turn.sent)
        if self._bandwidth:
            self._bandwidth.settle(turn.bytes_charged, size)
        if waiters := self._turn_ended.pop(clock, None):
            waiters.set()
        if clock.has_room or clock.paused > at or clock.aside:
            self._changed(clock, is_lasting=clock.paused > at or clock.aside is not None)
        self.tidy()

    def recovered(self, flight: InFlight) -> None:
        self.clocks.recovered(flight.host_queue.clock, now(), flight.sent)

    def back_off(self, flight: InFlight, why: str) -> bool:
        """The flight's host is in trouble. Say whether it has been so for too long, and is set aside."""
        clock, at = flight.host_queue.clock, now()
        self.clocks.back_off(clock, at, flight.sent, self.connectivity.back_at)
        is_hopeless = self.clocks.set_aside_if_hopeless(clock, at, why)
        self._changed(clock, is_lasting=True)
        return is_hopeless

    async def has_ever_answered(self, url: str) -> bool:
        """By origin: a link to a closed port is a failure, however well its host is."""
        return bool((await self._tables.get(ANSWERED, [split(url)[0]]))[0])

    def give_up_on(self, flight: InFlight) -> None:
        """If its host is set aside and has never answered, the other links fail rather than wait for it."""
        if (clock := flight.host_queue.clock).aside and not clock.has_answered:
            clock.dead_until, clock.paused = clock.rest, 0.0
            self.rest(clock, 0.0)

    def close(self) -> None:
        # Other crawlers must still wait after our last requests. The timer keeps the clocks alive for that.
        longest = 0.0
        for clock in self.clocks.hosts.values():
            clock.active, longest = 0, max(longest, clock.delay)
        asyncio.get_event_loop().call_later(longest, self._neighbours.discard, self.clocks)

    def obey_crawl_delay(self, slot: str, delay: float) -> None:
        if delay != (clock := self.clocks[slot]).crawl_delay:
            clock.crawl_delay = delay
            self.clocks.review(clock, now())
            self._changed(clock, is_lasting=True)

    def rest(self, clock: HostClock, until: float, aside: str | None = None) -> None:
        clock.rest_until(until, aside, now())
        self._changed(clock, is_lasting=aside is not None)

    def tidy(self) -> None:
        if (at := now()) >= self._tidy_at:
            self._tidy_at = at + TIDY_EVERY
            self.clocks.forget_idle(at, self._queue.frontier.host_queues.__contains__)

    def _changed(self, clock: HostClock, *, is_lasting: bool = False) -> None:
        """Tell the scheduler that a clock has moved; with ``is_lasting``, in a way worth storing."""
        frontier = self._queue.frontier
        if host_queue := frontier.host_queues.get(clock.name):
            frontier.touch(host_queue)
            if is_lasting:
                frontier.save_clock(host_queue)
            self._engine.wake()


def retry_after(headers: Fields) -> float | None:
    """The seconds that Retry-After asks for. A date is read against the server's own clock."""
    value, date = ((headers.get(name) or [b""])[-1] for name in (b"Retry-After", b"Date"))
    try:
        seconds = float(value)
    except ValueError:
        if (until := _timestamp(value)) is None:
            return None
        seconds = until - (_timestamp(date) or time.time())
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else None


def _timestamp(date: bytes) -> float | None:
    try:
        moment = parsedate_to_datetime(date.decode("latin-1"))
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
