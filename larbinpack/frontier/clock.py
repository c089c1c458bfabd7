"""When a host, and the address behind it, may next be asked.

A request takes a *turn*: ``begin`` when it is sent, ``end`` when its download is over. The delay
counts from both, so it is a floor as the server sees it. Before that, a request may be *expected*:
handed out by the scheduler, or waiting in the middleware. That keeps the scheduler from handing out
another, but blocks nobody else, so a request that awaits a second one cannot deadlock.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

# How long a failing host is waited for, if it has answered before and if it has not.
PATIENCE, FIRST_PATIENCE = 60.0, 15.0
LONGEST_BACK_OFF = 15.0
SHORTEST_REST, LONGEST_REST = 15.0, 3600.0  # between the tries of a host that is set aside
ADDRESS_SHARE = 8
LINGER = 4.0  # an idle clock is kept this long; more of them make each garbage collection longer


class Pace(NamedTuple):
    delay: float
    concurrency: int
    jitter: float = 0.0


class ClockState(NamedTuple):
    """What is stored of a clock."""

    last: float = 0.0
    paused: float = 0.0
    booked: float = 0.0
    crawl_delay: float = 0.0
    aside: str | None = None
    aside_at: float = 0.0
    rest: float = 0.0
    failing_since: float = 0.0
    has_answered: bool = False
    asked_until: float = 0.0


@dataclass(slots=True, eq=False)
class HostClock:
    name: str
    pace: Pace
    address: str | None = None  # None until resolved; "" if there is none to be polite to
    active: int = 0
    expected: int = 0
    last: float = 0.0
    stretch: float = 1.0  # of the delay, by jitter
    crawl_delay: float = 0.0
    booked: float = 0.0  # its turn at its address
    paused: float = 0.0  # until then nothing is sent
    asked_until: float = 0.0  # the part of that pause that it asked for
    rest: float = 0.0  # until then nothing is handed out
    dead_until: float = 0.0  # until then its links fail unsent
    has_answered: bool = False
    answered_at: str = "\0"  # the origin that did so last
    failing_since: float = 0.0
    failed_at: float = 0.0
    back_offs: int = 0
    aside: str | None = None  # why the crawl does not wait for this host
    aside_at: float = 0.0

    @property
    def delay(self) -> float:
        return max(self.pace.delay, self.crawl_delay)

    @property
    def due(self) -> float:
        """When the host itself allows the next request."""
        return max(self.last + max(self.pace.delay, self.crawl_delay) * self.stretch, self.paused)

    @property
    def next_turn(self) -> float:
        """When the scheduler should next hand out a request."""
        return max(self.due, self.booked, self.rest)

    @property
    def connections(self) -> int:
        return 1 if self.crawl_delay else self.pace.concurrency

    @property
    def has_room(self) -> bool:
        return self.active + self.expected < self.connections and not (self.expected and self.delay)

    def rest_until(self, until: float, aside: str | None = None, now: float = 0.0) -> None:
        """Hand out nothing for a while. With ``aside``, the crawl does not stay open for that."""
        self.rest, self.aside, self.aside_at = until, aside, now

    def state(self) -> ClockState:
        return ClockState._make(getattr(self, name) for name in ClockState._fields)


class Clocks:
    """The clocks of all hosts in use, and of their addresses."""

    def __init__(self, pace_of: Callable[[str], Pace], ip_delay: float | None, max_wait: float) -> None:
        self._pace_of, self._ip_delay, self._max_wait = pace_of, ip_delay, max_wait
        self.hosts: dict[str, HostClock] = {}
        self._next_booking: dict[str, float] = {}
        self._next_send: dict[str, float] = {}

    def __getitem__(self, name: str) -> HostClock:
        if (clock := self.hosts.get(name)) is None:
            clock = self.hosts[name] = HostClock(name, self._pace_of(name))
        return clock

    def address_delay(self, clock: HostClock) -> float:
        if not clock.address:
            return 0.0
        return clock.pace.delay / ADDRESS_SHARE if self._ip_delay is None else self._ip_delay

    def book(self, clock: HostClock, now: float) -> float:
        """Queue a due host for its address, so that a thousand hosts do not race for each turn."""
        if not clock.booked and clock.address and (delay := self.address_delay(clock)):
            clock.booked = max(now, self._next_booking.get(clock.address, now))
            self._next_booking[clock.address] = clock.booked + delay
        return clock.booked

    def unbook(self, clock: HostClock) -> None:
        """Give back the address turn of a request that was never sent."""
        if clock.booked and clock.address in self._next_booking:
            self._next_booking[clock.address] -= self.address_delay(clock)
        clock.booked = 0.0

    def address_due(self, clock: HostClock) -> float:
        return self._next_send.get(clock.address or "", 0.0)

    def postpone_address(self, address: str, until: float) -> None:
        self._next_booking[address] = max(until, self._next_booking.get(address, until))

    def begin(self, clock: HostClock, now: float) -> None:
        clock.active += 1
        clock.last, clock.booked = now, 0.0
        if clock.address and (delay := self.address_delay(clock)):
            self._next_send[clock.address] = now + delay
            self.postpone_address(clock.address, now + delay)

    def end(self, clock: HostClock, now: float, retry_after: float | None = None) -> None:
        clock.active -= 1
        clock.last, clock.pace = now, self._pace_of(clock.name)
        if clock.pace.jitter:
            clock.stretch = 1 + random.uniform(0, clock.pace.jitter)
        if retry_after is not None:
            clock.paused = clock.asked_until = max(clock.paused, now + retry_after)
        self.review(clock, now)

    def patience(self, has_answered: bool) -> float:
        return min(PATIENCE if has_answered else FIRST_PATIENCE, self._max_wait)

    def recovered(self, clock: HostClock, now: float, sent: float) -> None:
        """The host has answered as one that is well."""
        clock.has_answered = True
        # Requests that were under way together say no more about the host than the first of them.
        if clock.failing_since and sent >= clock.failed_at:
            clock.failing_since, clock.back_offs = 0.0, 0
        if clock.aside and not clock.failing_since:
            clock.rest_until(0.0)
            self.review(clock, now)

    def back_off(self, clock: HostClock, now: float, sent: float, excused_until: float = 0.0) -> None:
        """The host is in trouble. What went wrong before ``excused_until`` was not its fault."""
        if sent >= clock.failed_at:
            if clock.failing_since <= excused_until:
                clock.failing_since, clock.back_offs = now, 0
            if clock.paused <= now:  # else it has said how long
                pause = max(1.0, clock.delay) * 2 ** min(clock.back_offs, 10)
                clock.paused = now + min(pause, LONGEST_BACK_OFF)
            clock.failed_at = now
            clock.back_offs += 1

    def set_aside_if_hopeless(self, clock: HostClock, now: float, why: str) -> bool:
        failing_for = now - clock.failing_since
        if is_hopeless := bool(clock.failing_since) and failing_for >= self.patience(clock.has_answered):
            rest = min(max(failing_for, SHORTEST_REST), LONGEST_REST)
            clock.rest_until(now + rest, f"it has been failing for {failing_for:.0f} s ({why})", now)
        return is_hopeless

    def is_too_long(self, clock: HostClock, now: float) -> bool:
        """Whether the host asks for a longer wait than a crawl should stay open for."""
        return clock.due - now > max(self._max_wait, LONGEST_BACK_OFF, clock.pace.delay * clock.stretch + 1)

    def review(self, clock: HostClock, now: float) -> None:
        if (clock.paused > now or clock.crawl_delay) and self.is_too_long(clock, now):
            if clock.paused >= clock.due:
                clock.rest_until(0.0, f"it asked for a pause of {clock.paused - now:.0f} s", now)
            else:
                clock.rest_until(0.0, f"it asked for a Crawl-delay of {clock.crawl_delay:g} s", now)

    def restore(self, clock: HostClock, state: ClockState, opened_at: float) -> None:
        """Merge a stored state. A host that failed in an earlier run gets a new chance."""
        clock.last, clock.paused = max(clock.last, state.last), max(clock.paused, state.paused)
        clock.crawl_delay = clock.crawl_delay or state.crawl_delay
        clock.booked = max(clock.booked, state.booked)
        clock.asked_until = max(clock.asked_until, state.asked_until)
        clock.has_answered |= state.has_answered and state.last >= opened_at
        if state.failing_since >= opened_at:
            clock.failing_since = clock.failing_since or state.failing_since
        if state.aside_at >= opened_at and state.aside:
            clock.rest_until(state.rest, state.aside, state.aside_at)

    def forget_idle(self, now: float, keep: Callable[[str], bool]) -> None:
        """Drop the clocks that restrain nobody any more."""
        self.hosts = {
            name: clock
            for name, clock in self.hosts.items()
            if keep(name) or clock.active or clock.expected or now < clock.due + LINGER
        }
        self._next_booking = {address: at for address, at in self._next_booking.items() if at > now}
        self._next_send = {address: at for address, at in self._next_send.items() if at > now}
