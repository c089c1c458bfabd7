"""A job while it runs: its store, and all that stands between the store and the crawl.

Making one only reads. Whatever is put in its tables waits in RAM, so a run that is refused leaves the job as
it was. ``begin`` is the first to change it. This is all that outputs and the monitor are given of a run.
"""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from larbinpack.frontier.clock import Clocks
from larbinpack.job.commit import Committer
from larbinpack.job.duplicates import Duplicates
from larbinpack.job.gaps import Gaps
from larbinpack.job.history import History, keeps_history
from larbinpack.job.in_flight import Target
from larbinpack.job.link import Link
from larbinpack.job.queue import JobQueue
from larbinpack.job.side_queues import SideQueues
from larbinpack.job.summing import summary_of
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.timing import Freezes, move_past
from larbinpack.job.workers import RedisWorkers, Workers
from larbinpack.net.messages import Fetched, Request
from larbinpack.net.slices import TimeSlices
from larbinpack.options import Options
from larbinpack.seen.keys import Keys
from larbinpack.stores.base import Store
from larbinpack.stores.migration import convert
from larbinpack.stores.tables import HAS_FINISHED, IDENTITY
from larbinpack.summary import Summary

logger = logging.getLogger("larbinpack")


def identity_of(options: Options) -> dict[str, str]:
    """A job's tables mean nothing to another spider or hash."""
    return {"the spider": options.scrapy.spider, "LARBIN_SEEN": options.seen}


class Job:
    def __init__(
        self, options: Options, supervisor: Supervisor, store: Store, keys: Keys, clocks: Clocks
    ) -> None:
        self.options, self.supervisor, self.store, self.keys = options, supervisor, store, keys
        self.counts, self.slices, self.has_links = supervisor.counts, TimeSlices(), options.scrapy.is_larbin
        self.freezes = Freezes()
        self.tables = tables = Tables(store, supervisor)
        self.queue = queue = JobQueue(options, store, clocks, self.counts)
        self.workers = RedisWorkers(supervisor, queue, tables) if store.has_workers else Workers()
        self.committer = Committer(supervisor, queue, tables, self.workers, self.slices)
        is_kept = keeps_history(options, is_durable=store.durable)
        self.gaps = Gaps(tables, keys.canonicalize, self.counts, lists_skipped=is_kept)
        queue.on_reset.append(self.gaps.reset)
        self.history = History(tables, keys, self.gaps, self.counts, is_kept=is_kept)
        self.duplicates = Duplicates(options, queue, tables)
        self.side_queues = SideQueues(options, queue, tables)
        self.is_resumed = store.value(IDENTITY) is not None
        self.had_finished = bool(store.value(HAS_FINISHED))
        self.summary: Summary | None = None  # at the end, unless that comes by an error
        self.doubt: str | None = None  # why it may lack something that is in no record
        self.remarks: list[str] = []  # lines for the summary
        self.lacks_page: list[Callable[[str], bool]] = []  # asks an output that must hold every page
        self.has_new_output = False  # one such holds none yet
        self.on_begin: list[Callable[[], None]] = []
        self.on_answer: list[Callable[[Request, Target, Fetched], None]] = []
        self.on_asset: list[Callable[[Fetched, Link], Awaitable[None]]] = []
        self.on_left_out: list[Callable[[Fetched, Link], Awaitable[None]]] = []  # a page that adds nothing
        self.on_unwritten_page: list[Callable[[Fetched, Link | None], None]] = []  # an archive still needs it
        self.on_last_flush: list[Callable[[], Awaitable[None]]] = []  # may still add to the gaps
        self.on_end: list[Callable[[], Awaitable[None]]] = []  # once it is committed and summed up
        tables.put_value(IDENTITY, identity_of(options))
        self._take_up_shard()

    def begin(self) -> None:
        """Nothing can refuse the run any more."""
        store, is_stale, self.store.is_stale = self.store, self.store.is_stale, None
        if is_stale and is_stale():  # another worker may have begun it anew meanwhile
            logger.info("The job in %s has come to its end, so it begins anew", store.place)
            store.clear()
            self._take_up_shard()
        convert(store)
        if self.is_resumed and not store.has_workers and (queued := sum(store.lengths())):
            logger.info("Resuming the job in %s, with %s in its queue", store.place, f"{queued:,}")
        self.tables.put_value(HAS_FINISHED, False)
        for listener in self.on_begin:
            listener()

    def lacks(self, url: str) -> bool:
        return any(lacks(url) for lacks in self.lacks_page)

    async def sum_up(self, reason: str) -> Summary:
        totals, stats = await self.tables.call(self.gaps.totals), self.supervisor.stats
        if not self.has_links:  # no later run takes up a project's request that has failed
            totals["left"] = self.gaps.tally["left"]
        was_finished = self.is_resumed and not stats.get_value("downloader/request_count")
        pages = stats.get_value("item_scraped_count", 0)
        summary = await self.tables.call(
            partial(summary_of, self.store, totals, reason, pages=pages, was_finished=was_finished)
        )
        if self.options.is_refresh:
            names = ("new", "changed", "gone", "unchanged", "not_checked", "oldest_check")
            summary.refresh.update({name: stats.get_value(f"larbin/refresh/{name}", 0) for name in names})
        if self.doubt and summary.is_complete:
            return replace(
                summary, is_complete=False, headline=f"The crawl may not be complete: {self.doubt}"
            )
        return summary

    def _take_up_shard(self) -> None:
        if not self.store.has_workers:
            saved = self.store.load(0)
            move_past(saved.meta.get("at", 0.0))
            self.queue.take_up(0, saved)
