"""Queue what is due, once in each round.

A round lasts until the job runs out of work, over as many runs as that takes. A crawl that is kept open
begins one after another. Each worker goes through the timelines for the hosts that it owns, and again if it
takes up others. A row says whether it is queued and when it was checked, so going through twice does no harm.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from itertools import chain, islice

from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.seeds.seeder import Seeder
from larbinpack.features.refresh.adoption import Adoption, settings_of
from larbinpack.features.refresh.changes import Owners
from larbinpack.features.refresh.ledger import Ledger, bare, link_of
from larbinpack.features.refresh.rates import PROBES, SOLID, Rate
from larbinpack.job.job import Job
from larbinpack.job.link import REVISIT, SEED, Link
from larbinpack.job.timing import now
from larbinpack.seen.table import BitTable
from larbinpack.stores.base import Fenced, Store, T
from larbinpack.stores.migration import link_in
from larbinpack.stores.tables import (
    ADDED_SEEDS,
    DUE,
    INHERITED,
    IS_TRACKED,
    OTHER_CHECKS,
    PAGE_CHECKS,
    ROUND,
    Record,
    Round,
    Tracked,
)
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import site_of, split
from larbinpack.urls.scope import Owner

SLICE, MOST_UNCOMMITTED = 500, 10_000
GAPS_KEPT, LATENESS = 8, 1.1
SHORTEST_ROUND, LONGEST_ROUND = 1.0, 3600.0  # of a crawl that is kept open
_NOBODY = Owner("", None, "\0/")


class Rounds:
    def __init__(
        self,
        job: Job,
        ledger: Ledger,
        owners: Owners,
        seeder: Seeder,
        follower: Follower,
        earlier: Adoption | None,
    ) -> None:
        self._job, self._ledger, self._owners, self._follower, self._earlier = (
            job,
            ledger,
            owners,
            follower,
            earlier,
        )
        options, store = job.options, job.store
        self._own, self._age = Adoption(store, options), ledger.age
        self._seeds, self._seed_digest = BitTable("seeds", {}, 100_000), 0
        seeder.on_seed.append(self._add_seed)
        last = store.value(ROUND) if store.value(IS_TRACKED) else None
        self.round = last or Round(began=now(), gaps=[], age=self._age, settings="", is_whole=True)
        is_over = job.had_finished or 0 < self._age < now() - self.round["began"]
        if last and options.refresh is not None and is_over:
            self._begin_next()
        self._done: set[object] | None = None  # the shards that were gone through in this round
        self._probes: Counter[int] = Counter()
        job.tables.put_value(ROUND, self.round)

    def _add_seed(self, url: str, _: str) -> None:
        if self._seeds.add(key := _seed_key(url)):
            self._seed_digest ^= key
        self._seeds.changes()

    def _begin_next(self) -> None:
        gap, last = now() - self.round["began"], self.round
        gaps = [*last["gaps"], *[gap] * (gap < self._age)][-GAPS_KEPT:]
        is_whole = last["is_whole"] and not self._job.had_finished and not self._job.options.keep_open
        self.round = Round(
            began=now(), gaps=gaps, age=self._age, settings=last["settings"], is_whole=is_whole
        )

    @property
    def is_pending(self) -> bool:
        return self._done is None or not self._done.issuperset(self._job.queue.frontier.shards.values())

    def is_overdue(self, row: Tracked) -> bool:
        return row["checked"] < self._overdue_before()

    def _overdue_before(self) -> float:
        """A page must not pass AGE before the next run can be expected."""
        gap = self._pace if self._job.options.keep_open else max(self.round["gaps"], default=0.0)
        return (
            min(now() - self._age + LATENESS * gap, self.round["began"]) if self._age else self.round["began"]
        )

    @property
    def _pace(self) -> float:
        return min(max(self._age / 4, SHORTEST_ROUND), LONGEST_ROUND)

    async def run(self) -> None:
        """Once today's seeds are known."""
        job, tables = self._job, self._job.tables
        for store in (job.store, *([self._earlier.store] if self._earlier else [])):
            for url, _ in await job.supervisor.call(store, list, store.rows(ADDED_SEEDS)):
                if self._seed_digest:
                    self._seeds.add(_seed_key(url))
                tables.put(ADDED_SEEDS, url, True)
        settings = " ".join([*settings_of(job.options), f"{self._seed_digest:x}"])
        if self._seed_digest or not self.round["settings"]:
            self.round["is_whole"] |= self.round["settings"] != settings
            self.round["settings"] = settings
        self.round["is_whole"] |= job.has_new_output and job.options.refresh is not None
        if self._earlier and not self.round.get("has_adopted") and self.round["is_whole"]:
            await self._adopt_earlier(self._earlier)
            self.round["has_adopted"] = True
        while True:
            is_watching = job.options.keep_open and job.options.refresh is not None
            if is_watching and self._done is not None and now() > self.round["began"] + self._pace:
                self._begin_next()
                self._done = None
            if self.is_pending:
                with suppress(Fenced):  # its shards are then taken up anew
                    await self._go_through(set(job.queue.frontier.shards.values()))
            await asyncio.sleep(0.25)

    async def _go_through(self, shards: set[object]) -> None:
        job, store, is_whole = self._job, self._job.store, self.round["is_whole"]
        job.tables.put_value(ROUND, self.round)
        self._probes.clear()
        if job.options.refresh is not None and shards and (job.is_resumed or job.options.keep_open):
            others = self._overdue_before() if self._age else float("inf")
            marks = (DUE, now()), (PAGE_CHECKS, self._overdue_before()), (OTHER_CHECKS, others)
            keys = chain.from_iterable(store.before(*mark) for mark in marks)
            keys = chain(keys, self._own.keys()) if is_whole else keys
            async for some in self._in_slices(store, keys):
                await self._consider(some)
        self._done = shards
        job.supervisor.engine.wake()

    async def _in_slices(self, store: Store, items: Iterator[T]) -> AsyncIterator[list[T]]:
        supervisor, uncommitted = self._job.supervisor, 0
        while some := await supervisor.call(store, lambda: list(islice(items, SLICE))):
            yield some
            supervisor.engine.wake()
            if (uncommitted := uncommitted + len(some)) >= MOST_UNCOMMITTED:
                uncommitted = 0
                await self._job.committer.committed()
            await asyncio.sleep(0)

    async def _consider(self, keys: list[str]) -> None:
        ledger, keys, began = self._ledger, list(dict.fromkeys(keys)), self.round["began"]
        adopted: dict[str, Tracked | None] = {}
        if lacking := [key for key, row in zip(keys, await ledger.rows(keys), strict=True) if not row]:
            adopted = await self._job.tables.call(lambda: {key: self._own.row(key) for key in lacking})
        for key, stored in zip(keys, await ledger.rows(keys), strict=True):
            if not (row := stored or adopted.get(key)) or row.get("is_queued") or row["checked"] >= began:
                continue
            if not self._job.queue.shard_for((link := link_of(row)).host):
                continue
            if not self._is_wanted(link):
                ledger.leave_out(key)
                continue
            habits, has_moved = await ledger.habits(link.host), row["link"] != bare(link)
            row["link"] = bare(link)
            if not stored and "page" in row:
                habits.count_in(key)
                self._owners.add(link, key, row["page"])
            is_stale = has_moved or row["settings"] != settings_of(self._job.options)
            is_stale |= "page" in row and self._job.lacks(link.url)
            ledger.plan(key, row, link, habits, now())
            is_likely = row["due"] <= now() and ("page" in row or row["due"] == row["checked"])
            if (
                is_stale
                or is_likely
                or self.is_overdue(row)
                or self._is_probe(row, habits.rates.of(link.url))
            ):
                ledger.revisit(key, row)

    def _is_probe(self, row: Tracked, pattern: Rate) -> bool:
        """A few pages of a pattern that little is known of."""
        self._probes[id(pattern)] += (is_unknown := "page" in row and pattern.checks < SOLID)
        return is_unknown and self._probes[id(pattern)] <= PROBES

    def _is_wanted(self, link: Link) -> bool:
        """A page whose seed is no longer given passes to any other in whose scope it lies."""
        link_filter = self._follower.filter
        if self._seed_digest and _seed_key(link.seed) not in self._seeds:
            link.flags &= ~SEED
            origin, path = split(link.url)
            if (owner := link_filter.scope.owner_of(link.host, path, _NOBODY, origin)) in (None, _NOBODY):
                return False
            link.seed, link.tag, link.root = owner
        if link.flags & SEED or not link.kind.is_crawled:
            return not link.kind.is_reference
        return self._job.options.scope != "seeds" and not isinstance(link_filter.judge_again(link), Refusal)

    async def _adopt_earlier(self, earlier: Adoption) -> None:
        """Every URL is queued again, so discovery goes on though a 304 shows no links."""
        rows = ((key, earlier.row(key)) for key in earlier.keys())  # noqa: SIM118
        async for some in self._in_slices(earlier.store, rows):
            for key, row in some:
                if row and not (row.get("is_spent") or row.get("is_copy")):
                    self._take_over(link_of(row), key, row.get("page"))
        store = earlier.store
        entries = (entry.record for name, _ in store.host_queues() for entry in store.entries(name))
        async for records in self._in_slices(store, entries):
            for record in filter(None, map(link_in, records)):
                self._take_over(Link.from_record(bare(Link.from_record(record)).encode()), "", None)

    def _take_over(self, link: Link, key: str, page: Record | None) -> None:
        if page:  # it stands in, should this job not come to the page
            self._job.tables.put(INHERITED, key, page | Record(link=bare(link)))
        if link.kind.is_crawled and self._is_wanted(link):
            if page:
                self._owners.add(link, key, page)
            link.flags = link.flags & ~SEED | (REVISIT if page else 0)
            self._follower.offer(link, 0 if page else AFTER_LINKS)

    async def publish(self) -> None:
        """How fresh the job is, as stats."""
        store, stats, call = self._job.store, self._job.supervisor.stats, self._job.tables.call
        unchecked, oldest = await call(store.count_before, PAGE_CHECKS, self.round["began"])
        stats.set_value("larbin/refresh/not_checked", unchecked)
        stats.set_value(
            "larbin/refresh/oldest_check", round(self.round["began"] if oldest is None else oldest)
        )
        stats.set_value("larbin/refresh/round", round(self.round["began"], 3))


def _seed_key(url: str) -> int:
    """The same for each guess at a bare host name."""
    return hash128(site_of(url.partition("://")[2]).encode())
