"""What the job knows of each URL that it checks again, and of each host's habits.

A URL's row outlasts failed visits, unlike its row in the history. Three timelines index the rows, so that a
run reads only those that are due: pages by their last check, other URLs by theirs, and both by when they are
likely to have changed. Only the worker that owns a host writes its rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.features.refresh.rates import Rate, Rates, interval, next_look
from larbinpack.job.job import Job
from larbinpack.job.link import INHERITED, REVISIT, SEED, Link
from larbinpack.stores.tables import DUE, HABITS, OTHER_CHECKS, PAGE_CHECKS, TRACKED, Tracked
from larbinpack.urls.key import hash128

MOST_HOSTS = 5000
SAMPLE_SIZE = 20
MOST_PATIENCE = 4  # a URL that keeps failing is checked up to 2**4 times more rarely


@dataclass(slots=True)
class Habits:
    rates: Rates = field(default_factory=Rates)
    truth: float = 1.0  # the share of its latest hints that were true
    doubted: int = 0  # hints, since it has come to lie
    sample: list[str] = field(default_factory=list)  # of its pages, by their keys' digests, so a fair one
    has_missing: bool = False
    round: float = 0.0  # in which these were counted:
    vanished: int = 0
    is_sampled: bool = False
    wiped_at: float = 0.0  # when most of its pages were first found to have vanished

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Habits:
        rates = {pattern: Rate(**rate) for pattern, rate in row["rates"]["by_pattern"].items()}
        return replace(cls(**row), rates=Rates(rates))

    def count_in(self, key: str) -> None:
        if key not in self.sample and (len(self.sample) < SAMPLE_SIZE or _draw(key) < _draw(self.sample[-1])):
            self.sample = sorted([*self.sample, key], key=_draw)[:SAMPLE_SIZE]


def _draw(key: str) -> int:
    return hash128(key.encode())


class Ledger:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._tables, self._queue, self._follower = job.tables, job.queue, follower
        self.key_of, self.age = job.keys.canonicalize, job.options.refresh or 0.0
        self._hosts: dict[str, tuple[object, Habits]] = {}  # each with the shard that it was read under
        self._used: dict[str, Habits] = {}
        job.tables.before_commit.append(self._store_habits)
        job.queue.on_reset.append(self._used.clear)

    async def rows(self, keys: Sequence[str]) -> list[Tracked | None]:
        return await self._tables.get(TRACKED, keys)

    async def habits(self, host: str) -> Habits:
        """They are stored with the next commit, so change them before awaiting anything."""
        shard = self._queue.shard_for(host)
        if self._hosts.get(host, (None,))[0] is not shard or host not in self._hosts:
            (row,) = await self._tables.get(HABITS, [host])
            if self._hosts.get(host, (None,))[0] is not shard or host not in self._hosts:
                self._hosts[host] = shard, Habits.from_row(row) if row else Habits()
        habits = self._used[host] = self._hosts[host][1]
        return habits

    def _store_habits(self) -> None:
        for host, habits in self._used.items():
            if self._queue.shard_for(host):
                self._tables.put(HABITS, host, habits)
        self._used.clear()
        if len(self._hosts) > MOST_HOSTS:
            self._hosts.clear()

    def put(self, key: str, row: Tracked) -> None:
        self._tables.put(TRACKED, key, row)

    def due(self, row: Tracked, link: Link, habits: Habits) -> float:
        """By its own history. Whatever tells of other pages is due in every run."""
        if link.flags & SEED or not link.kind.is_crawled or row.get("is_unsettled"):
            return row["checked"]
        own = Rate(*row.get("rate", ()))
        return row["checked"] + interval(own, habits.rates.of(link.url), self.age)

    def plan(self, key: str, row: Tracked, link: Link, habits: Habits, at: float) -> None:
        """Store a row, and its place in the timelines."""
        tables, checked, misses = self._tables, row["checked"], row.get("misses", 0)
        row["due"] = due = self.due(row, link, habits)
        if "page" in row:
            tables.put(PAGE_CHECKS, key, checked)
            tables.delete(OTHER_CHECKS, key)
            due = next_look(due, checked, at, habits.rates.of(link.url), self.age)
        else:
            tables.put(
                OTHER_CHECKS, key, checked + self.age * (2 ** min(max(misses - 1, 0), MOST_PATIENCE) - 1)
            )
            tables.delete(PAGE_CHECKS, key)
        if "page" in row or (due == checked and (link.flags & SEED or not misses)):
            tables.put(DUE, key, due)
        else:
            tables.delete(DUE, key)
        self.put(key, row)

    def leave_out(self, key: str) -> None:
        """For a URL that today's rules or seeds leave out. Its row stays, for when they change."""
        for timeline in (DUE, PAGE_CHECKS, OTHER_CHECKS):
            self._tables.delete(timeline, key)

    def revisit(self, key: str, row: Tracked, flags: int = 0) -> bool:
        """Queue a URL, unless it is queued or is another worker's. Copies come after their originals."""
        link = link_of(row)
        if row.get("is_queued") or not self._queue.shard_for(link.host):
            return False
        link.flags |= REVISIT | flags
        priority = 1 if link.flags & SEED else 0 if "page" in row or not link.kind.is_crawled else AFTER_LINKS
        self._follower.offer(link, priority, key=None, level=None)
        row["is_queued"] = True
        self.put(key, row)
        return True


def link_of(row: Tracked) -> Link:
    return Link.from_record(row["link"].encode())


def bare(link: Link) -> str:
    """Its record, without what befell it on one visit."""
    flags = link.flags & (INHERITED | SEED) | link.kind.flags
    kept = Link(
        link.url, link.depth, link.site_depth, link.referrer, *link.owner, flags, nesting=link.nesting
    )
    return kept.record().decode()
