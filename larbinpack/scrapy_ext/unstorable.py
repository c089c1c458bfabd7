"""Requests that a durable job cannot store, such as those that hold a lambda or a browser's page.

They wait in RAM, and a kill still loses none: the stored request that led to one stays in the queue, and
the key of each stays out of the seen table, until it is done and so are all that it led to in turn.
"""

from __future__ import annotations

import heapq
import logging
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import count

from scrapy import Request

from larbinpack.job.in_flight import InFlight, current_flight
from larbinpack.run import Run

logger = logging.getLogger("larbinpack")


@dataclass(slots=True, eq=False)
class Work:
    """A request, together with the unstorable ones that it has led to."""

    settle: Callable[[], None]
    parent: Work | None = None
    open_parts: int = 1
    is_left: bool = False  # for the next run
    successor: Request | None = None  # its redirect or retry
    failure: str | None = None
    when_answered: Callable[[], None] | None = None  # once its callback or errback has ended

    def part_done(self) -> None:
        work: Work | None = self
        while work:
            work.open_parts -= 1
            if work.open_parts:
                return
            work.settle()
            work = work.parent


# Set, in place of a flight, for all that the answer to an unstorable request leads to.
current_work: ContextVar[Work | None] = ContextVar("current_work", default=None)


class Unstorable:
    """They go before the stored requests, as in Scrapy, and wait for their turns in the middleware."""

    def __init__(self, run: Run) -> None:
        self._run, self._order, self._has_warned = run, count(), False
        self._downloading: Counter[str] = Counter()  # by slot
        self._handed_out: dict[Request, list[tuple[str, Work]]] = {}
        self._forget()
        run.job.queue.on_reset.append(self._forget)

    def _forget(self) -> None:
        self.keys: set[int] = set()  # of requests that are seen, though the table does not say so
        self._waiting: dict[str, list[tuple[int, int, Request, Work]]] = {}  # a heap for each slot
        self._ready: dict[str, None] = {}  # slots that may have room for another download
        self._producers: dict[InFlight, Work] = {}

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, request: Request, slot: str, key: int | None, why: Exception | None = None) -> Work:
        if why and not self._has_warned:
            self._has_warned = True
            logger.warning("Keeping such requests in RAM, and after a kill redoing what led to them: %s", why)
        if parent := self._producer():
            parent.open_parts += 1
        if key is not None:
            self.keys.add(key)
        work = Work(partial(self._mark_seen, slot, key), parent)
        heapq.heappush(
            self._waiting.setdefault(slot, []), (-request.priority, next(self._order), request, work)
        )
        self._ready[slot] = None
        return work

    def pop(self) -> Request | None:
        """Follow up with ``downloaded``."""
        while self._ready and not (
            self._run.job.committer.is_stalled or self._run.network.connectivity.is_paused
        ):
            del self._ready[slot := next(iter(self._ready))]
            if self._downloading[slot] < self._run.network.politeness.clocks[slot].connections:
                *_, request, work = heapq.heappop(self._waiting[slot])
                if self._waiting[slot]:
                    self._ready[slot] = None
                else:
                    del self._waiting[slot]
                self._downloading[slot] += 1
                self._handed_out.setdefault(request, []).append((slot, work))
                return request
        return None

    def downloaded(self, request: Request) -> Work | None:
        """None if it is not one of these."""
        if not (entries := self._handed_out.pop(request, None)):
            return None
        (slot, work), *others = entries
        if others:
            self._handed_out[request] = others
        self._downloading[slot] -= 1
        if not self._downloading[slot]:
            del self._downloading[slot]
        if slot in self._waiting:
            self._ready[slot] = None
        return work

    def replace(self, request: Request, by: Request) -> None:
        if entries := self._handed_out.pop(request, None):
            self._handed_out.setdefault(by, []).extend(entries)

    def _producer(self) -> Work | None:
        """There is none for a start request, which every run yields anew."""
        if work := current_work.get():
            return work if work.open_parts else None
        if not (flight := current_flight.get()) or flight.at_end is None:
            return None
        if flight not in self._producers:
            flight.is_kept = True
            self._producers[flight] = Work(partial(self._remove, flight))
            flight.when_ended(partial(self._producer_ended, flight))
        return self._producers[flight]

    def _producer_ended(self, flight: InFlight, is_acknowledged: bool) -> None:
        if (work := self._producers.pop(flight, None)) and is_acknowledged:
            work.part_done()

    def _remove(self, flight: InFlight) -> None:
        flight.frontier.done(flight.host_queue, flight.entry)

    def _mark_seen(self, slot: str, key: int | None) -> None:
        if key is not None and key in self.keys and self._run.job.queue.shard_for(slot):
            self.keys.remove(key)
            self._run.job.queue.mark_seen(slot, key)
