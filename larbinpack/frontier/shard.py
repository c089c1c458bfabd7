"""A shard: the seen tables and queue lengths of a set of hosts, and what is not yet stored of them.

A lone process has one shard. Redis workers divide many between them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from larbinpack.frontier.clock import ClockState
from larbinpack.seen.table import LogChange, Logs, SeenTable
from larbinpack.urls.key import variant

# A worker sends nothing once its last commit is this old, which bounds when a dead one last sent.
LONGEST_SILENCE = 60.0
AGAIN = b"+"  # put before the record of a URL that was accepted before: follow it, but write nothing


def side_queue(home: str, purpose: str) -> str:
    """A host queue where some of a host's entries wait without holding up the others."""
    return f"{home}\t{purpose}"


def home_of(host_queue: str) -> str:
    return host_queue.partition("\t")[0]


class Queue(IntEnum):
    """Larbin's four queues, in the order in which due hosts are served; then what is kept for later."""

    PRIORITY = 0
    PRIORITY_WAIT = 1
    DISK = 2
    DISK_WAIT = 3
    FAILED = 4  # temporarily
    HELD = 5  # by a rule or a budget, which may be lifted


class Entry(NamedTuple):
    """A queued request. Entries sort in the order in which their host serves them."""

    rank: int  # minus the request's priority
    id: int
    queue: int
    record: bytes

    @property
    def is_urgent(self) -> bool:
        return self.queue in (Queue.PRIORITY, Queue.PRIORITY_WAIT)


@dataclass(slots=True)
class Offer:
    """A request on its way to the seen test."""

    host_queue: str
    key: int | None  # None skips the test
    record: bytes
    priority: int = 0
    urgent: bool = False  # for the priority queue
    level: int | None = None  # under a depth limit: a seen URL goes again if this is its lowest yet
    again_if: tuple[int, ...] = ()  # a seen URL goes again if one of these keys is set
    force: bool = False  # set the key, but queue the request whatever it was


class Waiting(NamedTuple):
    """A host queue that has entries in the store, and when to bring it into RAM."""

    wake: float
    aside: bool = False


IN_RAM = Waiting(float("inf"))


@dataclass(slots=True)
class Changes:
    """What one commit stores for one shard."""

    added: dict[str, list[Entry]] = field(default_factory=dict)
    arrivals: dict[str, bool] = field(default_factory=dict)  # host queues not in RAM; True jumps the line
    waiting: dict[str, Waiting | None] = field(default_factory=dict)  # applied before the arrivals
    clocks: dict[str, ClockState] = field(default_factory=dict)
    url_logs: list[LogChange] = field(default_factory=list)
    # These may be stored only once the outputs are flushed and every shard has the above.
    removed: dict[str, list[Entry]] = field(default_factory=dict)
    content_logs: list[LogChange] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)


class Saved(NamedTuple):
    meta: dict[str, Any]
    logs: Logs
    lengths: list[int]


class Shard:
    def __init__(
        self, number: int, saved: Saved, table: Callable[[str, Logs], SeenTable], now: float
    ) -> None:
        self.number, self.opened_at = number, now
        self.urls, self.content = table("urls", saved.logs), table("content", saved.logs)
        self.lengths = list(saved.lengths)
        self.next_id: int = saved.meta.get("next_id", 0)
        self.first_id = self.next_id
        self.changes = Changes()
        self.must_store = False  # even if nothing has changed
        self.closing = False  # nothing more is handed out
        # Unless the last owner closed in good order, it may have asked any host as late as this.
        crashed = saved.meta and not saved.meta["closed"]
        self.quiet_since = min(now, saved.meta["at"] + LONGEST_SILENCE) if crashed else 0.0
        self._stored_at = 0.0

    def admit(self, offer: Offer) -> bytes | None:
        """The seen test: the record to queue, or None."""
        key = offer.key
        if key is None:
            return offer.record
        new = self.urls.add(key) or offer.force
        if offer.level is not None:
            if not new and any(variant(key, level) in self.urls for level in range(offer.level + 1)):
                return self._again_if_marked(offer)
            self.urls.add(variant(key, offer.level))
            return offer.record if new else AGAIN + offer.record
        return offer.record if new else self._again_if_marked(offer)

    def _again_if_marked(self, offer: Offer) -> bytes | None:
        return (
            AGAIN + offer.record
            if offer.again_if and any(map(self.urls.__contains__, offer.again_if))
            else None
        )

    def take_changes(self, now: float, *, closed: bool = False) -> Changes | None:
        """Hand over what there is to store, if anything."""
        changes, self.changes = self.changes, Changes()
        changes.url_logs, changes.content_logs = self.urls.changes(), self.content.changes()
        if changes == Changes() and not self.must_store and now < self._stored_at + LONGEST_SILENCE / 4:
            return None
        self._stored_at, self.must_store = now, False
        changes.meta = {"next_id": self.next_id, "at": now, "closed": closed and not self.quiet_since}
        if closed and self.quiet_since:
            # The crash still matters to the hosts that this run has not come to.
            changes.meta["at"] = self.quiet_since - LONGEST_SILENCE
        return changes
