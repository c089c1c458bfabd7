"""A ticket follows one request from the scheduler until its outcome is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from scrapy import Request

from larbinpack.frontier.queues import Lane
from larbinpack.frontier.shard import Entry

if TYPE_CHECKING:
    from larbinpack.components.job import Job


class Ticket:
    __slots__ = (
        *("at_end", "downloading", "entry", "expected", "frontier", "job"),
        *("lane", "refusal", "request", "successor", "withdrawn"),
    )

    def __init__(
        self, job: Job, lane: Lane, entry: Entry, request: Request, refusal: Exception | None = None
    ) -> None:
        self.job, self.lane, self.entry, self.request = job, lane, entry, request
        self.frontier = job.frontier  # a job that is reset has another
        self.refusal = refusal  # fail with this instead of downloading
        self.downloading = True
        self.expected = True  # counted by its host's clock, and not yet sent
        self.withdrawn = False  # it has no outcome, so it stays queued
        self.successor: Request | None = None  # its redirect or retry
        self.at_end: list[Callable[[bool], None]] | None = []  # told if it was acknowledged; then None

    @contextmanager
    def keeping_its_host(self) -> Iterator[None]:
        """Have the host's next turn wait, so that it can go to one of this page's links."""
        self.lane.clock.expected += 1
        try:
            yield
        finally:
            self.lane.clock.expected -= 1
            self.frontier.touch(self.lane)


# Set for all that a request leads to: middlewares, its callback, and its items in the pipelines.
current_ticket: ContextVar[Ticket | None] = ContextVar("current_ticket", default=None)


def when_acknowledged(action: Callable[[bool], None]) -> None:
    """Run ``action`` with the current request's acknowledgement, or now if there is no such request."""
    if (ticket := current_ticket.get()) and ticket.at_end is not None:
        ticket.at_end.append(action)
    else:
        action(True)
