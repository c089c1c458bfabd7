"""When a host, and the address behind it, may next be asked.

A request takes a *turn*: ``begin`` when it is sent, ``end`` when its download is over. The delay
counts from both, so it is a floor as the server sees it. Before that, a request may be *expected*:
handed out by the scheduler, or waiting in the middleware. That keeps the scheduler from handing out
another, but blocks nobody else, so a request that awaits a second one cannot deadlock.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

REST = 3600.0  # a failing host is tried again after this long, if the crawl is still running
LONGEST_BACK_OFF = 30.0
ADDRESS_SHARE = 8
LINGER = 4.0  # an idle clock is kept this long; more of them make each garbage collection longer


class Outcome(Enum):
    """How a download went. The value is how many different URLs in a row set a host aside."""

    ANSWERED = 0
    BUSY = 5  # 429, 503
    UNREACHABLE = 8  # no answer, 502, 504
    BROKEN = 25  # any other 5xx, which is more often the page's fault than the host's


def outcome_of(status: int) -> Outcome:
    if status in (429, 503):
        return Outcome.BUSY
    if status < 500:
        return Outcome.ANSWERED
    return Outcome.UNREACHABLE if status in (502, 504) else Outcome.BROKEN


class Pace(NamedTuple):
    delay: float
    concurrency: int
    jitter: float = 0.0


class ClockState(NamedTuple):
    """What is stored of a clock."""

    last: float
    paused: float
    booked: float
    crawl_delay: float
    aside: str | None
    aside_at: float


class HostClock:
    __slots__ = (
        *("active", "address", "aside", "aside_at", "back_offs", "booked", "crawl_delay", "expected"),
        *("failed_at", "failed_urls", "last", "name", "pace", "paused", "rest", "stretch"),
    )

    def __init__(self, name: str, pace: Pace) -> None:
        self.name, self.pace = name, pace
        self.address: str | None = None  # None until resolved; "" if there is none to be polite to
        self.aside: str | None = None  # why the crawl does not wait for this host
        self.active = self.expected = self.failed_urls = self.back_offs = 0
        self.last = self.paused = self.booked = self.rest = 0.0
        self.crawl_delay = self.aside_at = self.failed_at = 0.0
        self.stretch = 1.0

    @property
    def delay(self) -> float:
        return max(self.pace.delay, self.crawl_delay)

    @property
    def due(self) -> float:
        """When the host itself allows the next request."""
        return max(self.last + self.delay * self.stretch, self.paused)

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

    def set_aside(self, why: str, now: float, *, rest: bool = False) -> None:
        self.aside, self.aside_at = why, now
        if rest:
            self.rest = now + REST

    def state(self) -> ClockState:
        return ClockState(self.last, self.paused, self.booked, self.crawl_delay, self.aside, self.aside_at)


class Clocks:
    """The clocks of all hosts in use, and of their addresses."""

    def __init__(self, pace_of: Callable[[str], Pace], ip_delay: float | None, max_wait: float) -> None:
        self.pace_of, self._ip_delay, self._max_wait = pace_of, ip_delay, max_wait
        self.hosts: dict[str, HostClock] = {}
        self._next_booking: dict[str, float] = {}
        self._next_send: dict[str, float] = {}

    def __getitem__(self, name: str) -> HostClock:
        if (clock := self.hosts.get(name)) is None:
            clock = self.hosts[name] = HostClock(name, self.pace_of(name))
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

    def end(
        self,
        clock: HostClock,
        now: float,
        outcome: Outcome | None,
        *,
        sent: float,
        first_try: bool = True,
        retry_after: float | None = None,
    ) -> None:
        clock.active -= 1
        clock.last = now
        if clock.pace.jitter:
            clock.stretch = 1 + random.uniform(0, clock.pace.jitter)
        if retry_after is not None:
            clock.paused = max(clock.paused, now + retry_after)
        # Requests that were under way together say no more about the host than the first of them.
        if outcome is not None and sent >= clock.failed_at:
            if outcome is Outcome.ANSWERED:
                clock.failed_urls = clock.back_offs = 0
                clock.aside, clock.rest = None, 0.0
            else:
                self._back_off(clock, now, outcome, first_try, told_how_long=retry_after is not None)
        self.review(clock, now)

    def _back_off(
        self, clock: HostClock, now: float, outcome: Outcome, first_try: bool, told_how_long: bool
    ) -> None:
        clock.failed_at = now
        clock.failed_urls += first_try
        is_down = outcome is Outcome.UNREACHABLE and first_try and clock.failed_urls > 3
        if (outcome is Outcome.BUSY and not told_how_long) or is_down:
            pause = min(max(1.0, clock.delay) * 2 ** min(clock.back_offs, 10), LONGEST_BACK_OFF)
            clock.paused = max(clock.paused, now + pause)
            clock.back_offs += 1
        if clock.failed_urls >= outcome.value:
            clock.set_aside(f"{clock.failed_urls} URLs in a row failed", now, rest=True)

    def is_too_long(self, clock: HostClock, now: float) -> bool:
        """Whether the host asks for a longer wait than a crawl should stay open for."""
        return clock.due - now > max(self._max_wait, LONGEST_BACK_OFF, clock.pace.delay * clock.stretch + 1)

    def review(self, clock: HostClock, now: float) -> None:
        if (clock.paused > now or clock.crawl_delay) and self.is_too_long(clock, now):
            if clock.paused >= clock.due:
                clock.set_aside(f"it asked for a pause of {clock.paused - now:.0f} s", now)
            else:
                clock.set_aside(f"it asked for a Crawl-delay of {clock.crawl_delay:g} s", now)

    def restore(self, clock: HostClock, state: ClockState, opened_at: float) -> None:
        """Merge a stored state. A host that an earlier run set aside gets a new chance."""
        clock.last, clock.paused = max(clock.last, state.last), max(clock.paused, state.paused)
        clock.crawl_delay = clock.crawl_delay or state.crawl_delay
        if state.aside_at >= opened_at and state.aside:
            clock.set_aside(state.aside, state.aside_at, rest=clock.due <= state.aside_at + self._max_wait)
        clock.booked = max(clock.booked, state.booked)

    def forget_idle(self, now: float, keep: Callable[[str], bool]) -> list[str]:
        """Drop the clocks that restrain nobody any more, and name their hosts."""
        idle = [
            name
            for name, clock in self.hosts.items()
            if not keep(name) and not (clock.active or clock.expected) and clock.due + LINGER <= now
        ]
        for name in idle:
            del self.hosts[name]
        self._next_booking = {address: at for address, at in self._next_booking.items() if at > now}
        self._next_send = {address: at for address, at in self._next_send.items() if at > now}
        return idle
