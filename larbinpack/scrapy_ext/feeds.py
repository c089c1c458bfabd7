"""Bring Scrapy's feeds into the commit cycle.

A local JSON Lines or CSV file is flushed before each commit and continued on resume. Any other feed
(JSON, XML, compressed, S3) is whole only once it is closed, so its items are also kept in a spool in
JOBDIR, from which a resumed job writes the feed anew.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from itemadapter import ItemAdapter
from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, ItemFilter
from scrapy.utils.defer import ensure_awaitable

from larbinpack.crawling.page import Page
from larbinpack.errors import JobError
from larbinpack.job.in_flight import current_flight
from larbinpack.job.job import Job, identity_of
from larbinpack.outputs.csv_columns import widen
from larbinpack.outputs.feed_files import FeedFiles, Ledger
from larbinpack.outputs.feed_spec import Feed, feeds_in, path_of
from larbinpack.outputs.lines import check_writable, sound_length, sync
from larbinpack.scrapy_ext import hooks
from larbinpack.scrapy_ext.project import project_of
from larbinpack.stores.migration import unpickle
from larbinpack.stores.tables import FEEDS, IDENTITY
from larbinpack.urls.key import hash128, variant

SPOOL = "feed-items.pickle"
_EXPORTER = "scrapy.extensions.feedexport.FeedExporter"


@dataclass
class _Open:
    slot: FeedSlot
    feed: Feed
    path: str
    flushed: int  # the file's length at the last flush
    columns: list[str] | None  # of a CSV file whose columns are whatever the larbin spider's items have
    takes: ItemFilter


def check_feeds(crawler: Crawler) -> None:
    """Raise JobError if a feed would lose items. None of them is touched."""
    job = project_of(crawler).job
    ledger, spool = _ledger_of(job), Path(job.options.scrapy.jobdir, SPOOL)
    for feed in feeds_in(crawler.settings).values():
        if _is_spooled(job, feed) and job.store.has_workers:
            raise JobError(
                f"a killed worker would lose the feed {feed.name}: use a local .jsonl or .csv file"
            )
        if _is_spooled(job, feed) and ledger.spooled:
            _check_spool(spool, ledger.spooled, feed)
        if crawler.spider and (uri := _uri_of(feed, crawler.spider)) and feed.is_local:
            _check_file(job, ledger, feed, uri)


def _check_spool(path: Path, length: int, feed: Feed) -> None:
    """The feed is emptied before it is written anew, so it must be sure that it can be."""
    try:
        with path.open("rb") as spool:
            while spool.tell() < length:
                unpickle(spool)
    except (ImportError, AttributeError) as error:
        raise JobError(
            f"the items in {path} no longer fit the project ({error}): go on into a new .jsonl feed"
        ) from None
    except Exception:
        raise JobError(f"{path} is damaged: go on into a new .jsonl feed, not {feed.name}") from None


def _check_file(job: Job, ledger: Ledger, feed: Feed, uri: str) -> None:
    check_writable(path := path_of(uri))
    length = (
        sound_length(path, ledger.offsets.get(str(path), 0))
        if path.is_file() and str(path) in ledger.lengths
        else 0
    )
    # The output of a job that had finished may have been taken away on purpose.
    if length < ledger.lengths.get(str(path), 0) and (length or not job.had_finished):
        raise JobError(
            f"{uri} has {length:,} of the {ledger.lengths[str(path)]:,} bytes that the job wrote to it:"
            " restore it, or start a new job; or name a new file, to go on without what it has lost"
        )
    if ledger.knows(path) or not path.exists():
        return
    if feed.mode == "create" and not (job.store.has_workers and job.is_resumed):
        raise _conflict(uri)
    is_one_document = feed.options["format"] in ("json", "xml")
    if job.has_links and is_one_document and feed.mode == "append" and path.stat().st_size:
        raise JobError(f"adding to {uri} would make it invalid: use -O to replace it, or name a .jsonl file")
    if feed.mode == "overwrite" and job.is_resumed and path.stat().st_size:
        raise JobError(f"-O would erase {uri}, though the job has run before: use -o to add to it")


def _ledger_of(job: Job) -> Ledger:
    return Ledger(**((job.store.has_folder and job.store.value(FEEDS)) or {}))


def _is_spooled(job: Job, feed: Feed) -> bool:
    return job.store.durable and not (feed.has_lines or feed.is_stream)


def _is_empty(path: Path) -> bool:
    return not (path.is_file() and path.stat().st_size)


def _uri_of(feed: Feed, spider: Spider, batch_id: int = 1) -> str:
    try:
        return hooks.feed_uri(feed.template, feed.options, spider, batch_id)
    except KeyError as error:
        raise JobError(f"the feed {feed.name} would be skipped: the spider has no {error}") from None


class Feeds:
    def __init__(self, crawler: Crawler, start_round: int) -> None:
        """Take hold of the feed exporter, before it opens anything."""
        self._crawler, self._job = crawler, project_of(crawler).job
        job, self._supervisor = self._job, self._job.supervisor
        self._feeds, self._ledger = feeds_in(crawler.settings), _ledger_of(job)
        self._has_ledger = job.store.has_folder
        self._files = FeedFiles(self._ledger, resumed=job.is_resumed, was_killed=not job.had_finished)
        self._start_round = start_round
        self._unfinished = {} if job.had_finished else dict(self._ledger.latest)
        is_replaced = all(feed.mode == "overwrite" for feed in self._feeds.values())
        self._writes_starts_once = self._has_ledger and is_replaced and not job.has_links
        self._unsynced: set[Path] = set()
        self._open: list[_Open] = []
        self._spool_path = Path(job.options.scrapy.jobdir, SPOOL)
        self._spool: IO[bytes] | None = None
        self._exporter = exporter = crawler.get_extension(FeedExporter)
        if exporter:
            self._new_slot = hooks.wrap_feed_batches(exporter, self._start_batch)
            self._export = exporter.item_scraped
            crawler.signals.disconnect(self._export, signals.item_scraped)
            crawler.signals.connect(self._write, signals.item_scraped)
            crawler.signals.connect(self._replay, signals.engine_started)
            crawler.signals.connect(self._closed, signals.feed_exporter_closed)
            job.tables.before_commit.append(self._flush)
            job.committer.flushes.append(self._sync)
        elif self._feeds and crawler.settings.getwithbase("EXTENSIONS").get(_EXPORTER) is not None:
            self._supervisor.fail(
                JobError("Scrapy has switched its feeds off, for the reason that it logged above")
            )

    def _start_batch(
        self, batch_id: int, uri: str, feed_options: dict[str, Any], spider: Spider, uri_template: str
    ) -> FeedSlot:
        try:
            self._flush()  # the batch that has just ended
            if uri_template not in self._feeds:  # older releases spell a Path as a file: URI
                self._feeds[uri_template] = Feed(self._crawler.settings, uri_template, feed_options)
            return self._make_slot(self._feeds[uri_template], batch_id, uri, feed_options, spider)
        except Exception as error:
            self._supervisor.fail(error)  # Scrapy would log it, and crawl on without the feed
            raise

    def _make_slot(
        self, feed: Feed, number: int, uri: str, options: dict[str, Any], spider: Spider
    ) -> FeedSlot:
        job, written = self._job, set[str]()
        if job.store.durable and feed.has_lines and number == 1:
            written = self._files.repair_latest(feed, uri)
            if options["batch_item_count"]:
                number = self._files.next_batch(feed, partial(_uri_of, feed, spider))
                uri = _uri_of(feed, spider, number)
        last_number, last_path = self._unfinished.get(feed.template, (0, ""))
        if _is_spooled(job, feed) and feed.is_local and number == last_number and "%(" in feed.template:
            uri = last_path  # under a name with the time in it, half a file would stay beside the whole one
        if job.store.durable and feed.is_local:
            options = options | self._files.take(feed, path_of(uri))
        elif job.is_resumed and feed.mode == "create":
            options = options | {"mode": "overwrite", "overwrite": True}
        if not _is_spooled(job, feed) and (feed.is_stream or _is_empty(path_of(uri))):
            self._ledger.first_round = self._start_round
        columns = None
        if (
            job.has_links
            and feed.has_header
            and not (feed.options["fields"] or options.get("item_processor"))
        ):
            columns = list(options["fields"] or ())
            options = options | {"fields": columns}
        slot, path = self._new_slot(number, uri, options, spider, feed.template), str(path_of(uri))
        self._open.append(_Open(slot, feed, path, self._ledger.offsets.get(path, 0), columns, slot.filter))
        if written:
            slot.filter = _Unwritten(slot.filter, written)
        if self._has_ledger and feed.is_local:
            # Stored before the file is touched, or a resumed job would take it for a stranger's.
            self._ledger.latest[feed.template] = (number, path)
            job.store.set_values({FEEDS: self._ledger, IDENTITY: identity_of(job.options)})
        return slot

    def _was_written_before(self, item: Any) -> bool:
        """A finished job asks for its start URLs again. With -O, their items must not pile up."""
        flight, queue = current_flight.get(), self._job.queue
        if not (flight and flight.target.subject.meta.get("is_start_request")):
            return False
        # The files are part of the key, so that one that is new, or was taken away, gets the item.
        files = sorted({SPOOL if _is_spooled(self._job, each.feed) else each.path for each in self._open})
        fields = sorted(ItemAdapter(item).items(), key=repr)
        key = hash128(repr((fields, files, self._ledger.first_round)).encode())
        of_this_round = variant(key, self._start_round)
        if queue.has_seen("", key) and not queue.has_seen("", of_this_round):
            return True
        for each in (key, of_this_round):
            queue.mark_seen("", each)
        return False

    async def _write(self, item: Any, spider: Spider) -> None:
        if self._supervisor.failure or (self._writes_starts_once and self._was_written_before(item)):
            return
        try:
            if self._spool:
                self._spool.write(pickle.dumps(item, protocol=5))
            await self._export_whole(item, spider)
        except Exception as error:
            if not (self._job.store.durable or self._job.has_links or isinstance(error, OSError | JobError)):
                raise
            self._supervisor.fail(JobError(f"cannot write to the feed: {error}"))

    async def _export_whole(self, item: Any, spider: Spider) -> None:
        """Scrapy would leave out the fields that a CSV file's first item did not have."""
        for each in self._open:
            if each.columns is not None and self._exporter and each.slot in self._exporter.slots:
                new = [name for name in ItemAdapter(item).field_names() if name not in each.columns]
                if new and each.takes.accepts(item):
                    self._add_columns(each, each.columns, new)
        await ensure_awaitable(self._export(item, spider))

    def _add_columns(self, opened: _Open, columns: list[str], new: list[str]) -> None:
        has_rows, path = bool(columns), Path(opened.path)
        columns += new
        if opened.slot.exporter:
            opened.slot.exporter.fields_to_export = columns
        if not has_rows:
            return
        if not (opened.feed.has_lines and path.is_file()):
            raise JobError(
                f"{opened.feed.name} has no column {new[0]}: name all columns in FEED_EXPORT_FIELDS"
            )
        if opened.slot.file:
            opened.slot.file.flush()
        self._ledger.offsets[opened.path] = opened.flushed = 0  # the only place where a row is sure to start
        if self._has_ledger:
            self._job.store.set_values({FEEDS: self._ledger})
        widen(opened.feed, path, columns, opened.slot.file)

    def _flush(self) -> None:
        if self._supervisor.failure:
            return
        self._open = [each for each in self._open if not getattr(each.slot.file, "closed", False)]
        if skipped := [each.slot.uri for each in self._open if hooks.is_skipped(each.slot)]:
            raise _conflict(skipped[0])
        try:
            for each in self._open:
                if (file := each.slot.file) and (each.feed.has_lines or each.feed.is_stream):
                    file.flush()
                    if each.feed.has_lines and file.seekable():
                        # One flush behind, since a page is acknowledged a moment after it is written.
                        self._ledger.offsets[each.path], each.flushed = each.flushed, file.tell()
                        if self._ledger.lengths.get(each.path) != each.flushed:
                            self._ledger.lengths[each.path] = each.flushed
                            self._unsynced.add(Path(each.path))
            if self._spool and self._spool.tell() != self._ledger.spooled:
                self._spool.flush()
                self._unsynced.add(self._spool_path)
                self._ledger.spooled = self._spool.tell()
        except OSError as error:
            raise JobError(f"cannot write to the feed: {error}") from None
        if self._has_ledger:
            self._job.tables.put_value(FEEDS, self._ledger)

    async def _sync(self) -> None:
        paths, self._unsynced = self._unsynced, set()
        try:
            await sync(paths if self._job.store.durable else ())
        except OSError as error:
            raise JobError(f"cannot write to the feed: {error}") from None

    async def _replay(self) -> None:
        exporter, spider, end = self._exporter, self._crawler.spider, self._ledger.spooled
        assert exporter and spider
        spooled = [slot for slot in exporter.slots if _is_spooled(self._job, self._feeds[slot.uri_template])]
        if not spooled:
            return
        others, exporter.slots = [slot for slot in exporter.slots if slot not in spooled], spooled
        try:
            spool = self._spool_path.open("a+b")
            spool.truncate(end)
            spool.seek(0)
            while spool.tell() < end:
                await self._export_whole(unpickle(spool), spider)
            self._spool = spool
        except Exception as error:
            self._supervisor.fail(JobError(f"cannot write the feed anew from {self._spool_path}: {error}"))
        exporter.slots += others

    def _closed(self) -> None:
        spool, self._spool = self._spool, None
        if spool and not self._supervisor.failure:
            spool.close()
        if any(name.startswith("feedexport/failed_count") for name in self._crawler.stats.get_stats()):
            self._supervisor.exit_with(1)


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
