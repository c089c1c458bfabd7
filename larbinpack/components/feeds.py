"""Bring Scrapy's feeds into the commit cycle.

A local JSON Lines or CSV file is flushed before each commit and continued on resume. Any other feed
(JSON, XML, compressed, S3) is whole only once it is closed, so its items are also kept in a spool in
JOBDIR, from which a resumed job writes the feed anew.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, ItemFilter

from larbinpack.components.feed_files import FeedFiles, Ledger
from larbinpack.components.feed_spec import Feed, feeds_in, path_of
from larbinpack.components.hosts import one_per_crawler
from larbinpack.components.job import Job
from larbinpack.components.lines import check_writable
from larbinpack.components.page import Page
from larbinpack.components.private import feeds as private
from larbinpack.errors import JobError

SPOOL = "feed-items.pickle"
_EXPORTER = "scrapy.extensions.feedexport.FeedExporter"


@dataclass
class _Open:
    slot: FeedSlot
    feed: Feed
    path: str
    flushed: int  # the file's length at the last flush


class Feeds:
    def __init__(self, crawler: Crawler) -> None:
        """Check the feeds, touching none of them."""
        self._crawler, self._job = crawler, Job.of(crawler)
        store, self._feeds = self._job.store, feeds_in(crawler.settings)
        self._has_ledger = store.durable and not store.shared
        self._ledger = Ledger(**(self._has_ledger and store.fact("feeds")) or {})
        self._files = FeedFiles(self._ledger, resumed=self._job.resumed)
        self._open: list[_Open] = []
        self._spool_path = Path(crawler.settings["JOBDIR"] or "", SPOOL)
        self._spool: IO[bytes] | None = None
        for feed in self._feeds.values():
            if self._is_spooled(feed):
                self._check_spool(feed)
            if crawler.spider and (uri := feed.uri(crawler.spider)) and feed.is_local:
                self._check_file(feed, uri)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def _is_spooled(self, feed: Feed) -> bool:
        return self._job.store.durable and not (feed.has_lines or feed.is_stream)

    def _check_spool(self, feed: Feed) -> None:
        if not self._has_ledger:
            raise JobError(
                f"a killed worker would lose the feed {feed.name}: use a local .jsonl or .csv file"
            )
        if (self._spool_path.stat().st_size if self._spool_path.exists() else 0) < self._ledger.spooled:
            raise JobError(f"{self._spool_path} is damaged: go on into a new .jsonl feed, not {feed.name}")

    def _check_file(self, feed: Feed, uri: str) -> None:
        job, path, mode = self._job, path_of(uri), feed.options["mode"]
        check_writable(path)
        if self._ledger.knows(path) or not path.exists():
            return
        if mode == "create" and not (job.store.shared and job.resumed):
            raise _conflict(uri)
        if mode == "overwrite" and job.resumed and path.stat().st_size:
            raise JobError(f"-O would erase {uri}, though the job has run before: use -o to add to it")

    def attach(self) -> None:
        """Take hold of the feed exporter, before it opens anything."""
        self._exporter = exporter = self._crawler.get_extension(FeedExporter)
        if exporter:
            self._new_slot = private.wrap_batches(exporter, self._start_batch)
            self._export = private.wrap_export(exporter, self._write)
            self._job.before_commit.append(self._flush)
            self._crawler.signals.connect(self._replay, signals.feed_slots_initialized)
            self._crawler.signals.connect(self._closed, signals.feed_exporter_closed)
        elif self._feeds and self._crawler.settings.getwithbase("EXTENSIONS").get(_EXPORTER) is not None:
            self._job.fail(JobError("Scrapy has switched its feeds off, for the reason that it logged above"))

    def _start_batch(
        self, batch_id: int, uri: str, feed_options: dict[str, Any], spider: Spider, uri_template: str
    ) -> FeedSlot:
        try:
            self._flush()  # the batch that has just ended
            return self._make_slot(self._feeds[uri_template], batch_id, uri, feed_options, spider)
        except Exception as error:
            self._job.fail(error)  # Scrapy would log it, and crawl on without the feed
            raise

    def _make_slot(
        self, feed: Feed, number: int, uri: str, options: dict[str, Any], spider: Spider
    ) -> FeedSlot:
        job, written = self._job, set[str]()
        if job.store.durable and feed.has_lines and number == 1:
            written = self._files.mend_latest(feed, uri)
            if options["batch_item_count"]:
                uri = feed.uri(spider, number := self._files.next_batch(feed, spider))
        if job.store.durable and feed.is_local:
            options = options | self._files.take(feed, path_of(uri))
        elif job.resumed and options["mode"] == "create":
            options = options | {"mode": "overwrite", "overwrite": True}
        slot, path = self._new_slot(number, uri, options, spider, feed.template), str(path_of(uri))
        if written:
            slot.filter = _Unwritten(slot.filter, written)
        self._open.append(_Open(slot, feed, path, self._ledger.offsets.get(path, 0)))
        if self._has_ledger and feed.is_local:
            # Stored before the file is touched, or a resumed job would take it for a stranger's.
            self._ledger.latest[feed.template] = (number, path)
            job.store.set_facts({"feeds": self._ledger, "identity": job.identity})
        return slot

    async def _write(self, item: Any, spider: Spider) -> None:
        if self._job.failure:
            return
        try:
            if self._spool:
                self._spool.write(pickle.dumps(item, protocol=5))
            await self._export(item, spider)
        except Exception as error:
            if not (self._job.store.durable or isinstance(error, OSError | JobError)):
                raise
            self._job.fail(JobError(f"cannot write to the feed: {error}"))

    def _flush(self) -> None:
        if self._job.failure:
            return
        self._open = [each for each in self._open if not getattr(each.slot.file, "closed", False)]
        if skipped := private.skipped(each.slot for each in self._open):
            raise _conflict(skipped[0])
        try:
            for each in self._open:
                if (file := each.slot.file) and (each.feed.has_lines or each.feed.is_stream):
                    file.flush()
                    if each.feed.has_lines and file.seekable():
                        # One flush behind, since a page is acknowledged a moment after it is written.
                        self._ledger.offsets[each.path], each.flushed = each.flushed, file.tell()
            if self._spool:
                self._spool.flush()
                self._ledger.spooled = self._spool.tell()
        except OSError as error:
            raise JobError(f"cannot write to the feed: {error}") from None
        if self._has_ledger:
            self._job.note("job", "feeds", self._ledger)

    async def _replay(self) -> None:
        exporter, spider, end = self._exporter, self._crawler.spider, self._ledger.spooled
        assert exporter and spider
        spooled = [slot for slot in exporter.slots if self._is_spooled(self._feeds[slot.uri_template])]
        if not spooled:
            return
        others, exporter.slots = [slot for slot in exporter.slots if slot not in spooled], spooled
        try:
            spool = self._spool_path.open("a+b")
            spool.truncate(end)
            spool.seek(0)
            while spool.tell() < end:
                await self._export(pickle.load(spool), spider)
            self._spool = spool
        except Exception as error:
            self._job.fail(JobError(f"cannot write the feed anew from {self._spool_path}: {error}"))
        exporter.slots += others

    def _closed(self) -> None:
        spool, self._spool = self._spool, None
        if spool and not self._job.failure:
            spool.close()
        if any(name.startswith("feedexport/failed_count") for name in self._crawler.stats.get_stats()):
            self._job.exits_with_error = True


def _conflict(uri: str) -> JobError:
    return JobError(
        f"{uri} exists, and FEED_MODE = 'create' would throw this crawl's items away:"
        " remove it, name another file, use -O to replace it, or -s FEED_MODE=append"
    )


class _Unwritten(ItemFilter):
    """Leaves out the pages that a killed run wrote just before it could acknowledge them."""

    def __init__(self, inner: ItemFilter, written: set[str]) -> None:
        self._inner, self._written = inner, written

    def accepts(self, item: Any) -> bool:
        if isinstance(item, Page) and item.get("url") in self._written:
            self._written.remove(item["url"])
            return False
        return self._inner.accepts(item)
