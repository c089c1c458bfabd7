"""A request in flight: one entry, from the frontier until its outcome is recorded.

It ends either acknowledged, and then leaves the store with the next commit, or put back in its queue.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from larbinpack.errors import FetchError
from larbinpack.frontier.host_queue import HostQueue
from larbinpack.frontier.queues import Frontier
from larbinpack.frontier.shard import Entry
from larbinpack.urls.reach import Reach


class Requeued(Exception):
    """The request has no outcome after all, and stays queued."""


@dataclass(slots=True)
class Target:
    """What politeness and robots.txt need to know of something that is to be fetched."""

    url: str | None  # None unless it is http(s)
    slot: str  # whose turns it takes: its host's, unless the project says otherwise
    subject: Any  # the Link, or the project's Request
    reach: Reach = Reach.ANY
    is_link: bool = False
    is_robots_txt: bool = False
    is_proxied: bool = False
    obeys_robots: bool = True
    is_guess: bool = False  # another address can be tried, so a refusal is not worth waiting out
    is_owned: bool = False  # it may be sent only while this worker owns the host
    due: float = 0.0
    agents: frozenset[str] | None = None  # its names in robots.txt, if they are not the crawl's


@dataclass(slots=True, eq=False)
class InFlight:
    frontier: Frontier  # a job that is reset has another
    host_queue: HostQueue
    entry: Entry
    target: Target
    refusal: FetchError | None = None  # fail with this instead of downloading
    is_downloading: bool = True
    is_expected: bool = False  # by its host's clock
    is_requeued: bool = False
    is_kept: bool = False  # once acknowledged, its entry stays until the keeper removes it
    sent: float = 0.0
    successor: Any = None  # the redirect or retry of a project's request
    has_seen: Callable[[str], bool] | None = None  # for its callback, to skip URLs before making Requests
    page: Any = None  # of a link, while it is with the project's hooks and pipelines
    items: int = 0  # how many of its items have come to the duplicate test
    error: FetchError | None = None  # what the hooks and pipelines made of the page
    at_end: list[Callable[[bool], None]] | None = field(default_factory=list)  # None once it has ended

    def when_ended(self, action: Callable[[bool], None]) -> None:
        """``action`` is told whether the flight was acknowledged."""
        if self.at_end is None:
            action(True)
        else:
            self.at_end.append(action)

    def end(self, is_acknowledged: bool) -> None:
        """Remove the entry from the queue with the next commit, or else put it back."""
        if not is_acknowledged:
            self.frontier.put_back(self.host_queue, self.entry)
        elif not self.is_kept:
            self.frontier.done(self.host_queue, self.entry)
        actions, self.at_end, self.page = self.at_end or (), None, None
        for action in actions:
            action(is_acknowledged)


# Set for all that an answer leads to: the callback, and its items in the pipelines.
current_flight: ContextVar[InFlight | None] = ContextVar("current_flight", default=None)


def when_acknowledged(action: Callable[[bool], None]) -> None:
    """Run ``action`` with the current request's acknowledgement, or now if there is no such request."""
    if flight := current_flight.get():
        flight.when_ended(action)
    else:
        action(True)
