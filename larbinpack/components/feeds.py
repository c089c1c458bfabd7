"""Bring Scrapy's feeds into the commit cycle.

A local JSON Lines or CSV file is flushed before each commit and continued on resume. Any other feed
(JSON, XML, compressed, S3) is whole only once it is closed, so its items are also kept in a spool in
JOBDIR, from which a resumed job writes the feed anew.
"""

from __future__ import annotations

import codecs
import csv
import io
import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import urlparse

import orjson
from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage, ItemFilter
from scrapy.utils.conf import feed_complete_default_values_from_settings
from scrapy.utils.misc import load_object
from w3lib.url import file_uri_to_path

from larbinpack.components.hosts import one_per_crawler
from larbinpack.components.job import Job
from larbinpack.components.lines import check_writable, mend
from larbinpack.components.page import Page
from larbinpack.components.private import feeds as private
from larbinpack.errors import JobError
from larbinpack.urls.parse import without_credentials

logger = logging.getLogger("larbinpack")

SPOOL = "feed-items.pickle"
LONGEST_TAIL = 256 << 20


class Feed:
    """One entry of FEEDS."""

    def __init__(self, crawler: Crawler, template: str, options: dict[str, Any]) -> None:
        settings, scheme = crawler.settings, urlparse(template).scheme
        self.template, self.name = template, without_credentials(template)
        try:
            self.options = feed_complete_default_values_from_settings(options, settings, template)
        except ValueError as error:
            raise JobError(f"the feed {self.name} is wrong: {error}") from None
        storage = settings.getwithbase("FEED_STORAGES").get(scheme)
        exporter = settings.getwithbase("FEED_EXPORTERS").get(self.options["format"])
        if not storage or not exporter:
            what = f"format {self.options['format']!r}" if storage else f"scheme {scheme!r}"
            raise JobError(f"the feed {self.name} would be skipped: Scrapy knows no {what}")
        if self.options["batch_item_count"] and "%(batch_" not in template:
            raise JobError(f"the feed {self.name} is written in batches, so its name needs %(batch_id)d")
        kind = load_object(exporter)
        self.is_local = issubclass(load_object(storage), FileFeedStorage)
        self.is_csv = issubclass(kind, CsvItemExporter)
        try:
            encoding = codecs.lookup(self.options["encoding"] or "utf-8")
        except LookupError as error:
            raise JobError(f"the feed {self.name} is wrong: {error}") from None
        own_quoting = self.options["item_export_kwargs"].keys() & {
            "quotechar",
            "escapechar",
            "quoting",
            "dialect",
        }
        self.is_stream = scheme == "stdout"
        self.has_lines = (
            self.is_local
            and issubclass(kind, JsonLinesItemExporter | CsvItemExporter)
            and encoding.encode("\n")[0] == b"\n"
            and not (own_quoting or "postprocessing" in self.options)
        )

    def path(self, uri: str) -> Path:
        return Path(file_uri_to_path(uri) if uri.startswith("file:") else uri).absolute()


class Feeds:
    def __init__(self, crawler: Crawler) -> None:
        """Check the feeds, touching none of them."""
        self._crawler, self._job = crawler, Job.of(crawler)
        store, listed = self._job.store, crawler.settings.getdict("FEEDS")
        if uri := crawler.settings["FEED_URI"]:
            listed[uri] = {"format": crawler.settings["FEED_FORMAT"]}
        names = {str(uri.absolute() if isinstance(uri, Path) else uri): feed for uri, feed in listed.items()}
        self._feeds = {name: Feed(crawler, name, options) for name, options in names.items()}
        self._remembers = store.durable and not store.shared
        # files: where in each a record starts; batches: each feed's last number and file; spool: its length
        self._saved: dict[str, Any] = (self._remembers and store.fact("feeds")) or {
            "files": {},
            "batches": {},
            "spool": 0,
        }
        self._earlier = set(self._saved["files"])
        self._open: list[tuple[FeedSlot, str, list[int]]] = []
        self._spool: IO[bytes] | None = None
        for feed in self._feeds.values():
            self._check(feed)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def _is_spooled(self, feed: Feed) -> bool:
        return self._job.store.durable and not (feed.has_lines or feed.is_stream)

    def _check(self, feed: Feed) -> None:
        if self._is_spooled(feed) and not self._remembers:
            raise JobError(
                f"a killed worker would lose the feed {feed.name}: use a local .jsonl or .csv file"
            )
        if not (spider := self._crawler.spider):
            return
        try:
            uri = private.resolve_uri(feed.template, feed.options, spider)
        except KeyError as error:
            raise JobError(f"the feed {feed.name} would be skipped: the spider has no {error}") from None
        if not feed.is_local:
            return
        check_writable(path := feed.path(uri))
        if str(path) in self._earlier or not path.exists():
            return
        if feed.options["mode"] == "create" and not (self._job.store.shared and self._job.resumed):
            raise JobError(
                f"{uri} exists, and FEED_MODE = 'create' would throw this crawl's items away:"
                " remove it, name another file, use -O to replace it, or -s FEED_MODE=append"
            )
        if feed.options["mode"] == "overwrite" and self._job.resumed and path.stat().st_size:
            raise JobError(f"-O would erase {uri}, though the job has run before: use -o to add to it")

    def attach(self) -> None:
        """Take hold of the feed exporter, before it opens anything."""
        self._exporter = exporter = self._crawler.get_extension(FeedExporter)
        if not exporter:
            if self._feeds and self._crawler.settings.getwithbase("EXTENSIONS").get(_EXPORTER) is not None:
                self._job.fail(
                    JobError("Scrapy has switched its feeds off, for the reason that it logged above")
                )
            return
        self._new_batch = private.wrap_batches(exporter, self._start_batch)
        self._export = private.wrap_export(exporter, self._write)
        self._job.before_commit.append(self._flush)
        self._crawler.signals.connect(self._replay, signals.feed_slots_initialized)
        self._crawler.signals.connect(self._closed, signals.feed_exporter_closed)

    def _start_batch(
        self, batch_id: int, uri: str, feed_options: dict[str, Any], spider: Spider, uri_template: str
    ) -> FeedSlot:
        try:
            return self._make_slot(batch_id, uri, feed_options, spider, uri_template)
        except Exception as error:
            self._job.fail(error)  # Scrapy would log it, and crawl on without the feed
            raise

    def _make_slot(
        self, batch_id: int, uri: str, feed_options: dict[str, Any], spider: Spider, uri_template: str
    ) -> FeedSlot:
        feed, written = self._feeds[uri_template], set[str]()
        self._flush()  # the batch that has just ended
        if self._job.store.durable and feed.has_lines and batch_id == 1 and feed_options["batch_item_count"]:
            batch_id, uri = self._next_batch(feed, spider, written)
        if self._job.store.durable and feed.is_local:
            feed_options = feed_options | self._continue(feed, feed.path(uri), written)
        elif self._job.resumed and feed_options["mode"] == "create":
            feed_options = feed_options | {"mode": "overwrite", "overwrite": True}
        slot = self._new_batch(batch_id, uri, feed_options, spider, uri_template)
        if written:
            slot.filter = _Unwritten(slot.filter, written)
        key = str(feed.path(uri)) if feed.has_lines else ""
        self._open.append((slot, key, [self._saved["files"].get(key, 0)] * 2))
        if self._remembers:
            self._saved["batches"][uri_template] = [batch_id, key]
            self._job.store.set_facts({"feeds": self._saved, "identity": self._job.identity})
        return slot

    def _next_batch(self, feed: Feed, spider: Spider, written: set[str]) -> tuple[int, str]:
        """A resumed job leaves the files of its earlier batches as they are."""
        number, last = self._saved["batches"].get(feed.template, (1, ""))
        if last and Path(last).exists():
            self._mend(feed, Path(last), written)
            number += 1
        uri = private.resolve_uri(feed.template, feed.options, spider, number)
        while self._job.store.shared and self._job.resumed and feed.path(uri).exists():
            self._mend(feed, feed.path(uri), set())
            number += 1
            uri = private.resolve_uri(feed.template, feed.options, spider, number)
        return number, uri

    def _continue(self, feed: Feed, path: Path, written: set[str]) -> dict[str, Any]:
        """Make a local file ready to be appended to, and return the options that do so."""
        files, options = self._saved["files"], dict[str, Any](mode="append", overwrite=False)
        _, last = self._saved["batches"].get(feed.template, (1, ""))
        if last and last != str(path) and last in self._earlier:
            self._mend(feed, Path(last), written)  # its name held the time
        if not path.is_file():
            if files.get(str(path)):
                logger.warning("%s is gone, and what the job wrote to it is not fetched again", path)
        elif str(path) not in files and feed.options["mode"] == "overwrite":
            os.truncate(path, 0)
        elif feed.has_lines:
            self._mend(feed, path, written)
        elif str(path) in files:
            os.truncate(path, min(files[str(path)], path.stat().st_size))  # the spool has the rest
        size = path.stat().st_size if path.is_file() else 0
        files[str(path)] = min(files.get(str(path), size), size)
        if size and feed.has_lines and feed.is_csv:
            kwargs = feed.options["item_export_kwargs"]
            options["item_export_kwargs"] = kwargs | {"include_headers_line": False}
            if kwargs.get("include_headers_line", True):
                options["fields"] = feed.options["fields"] or next(self._rows(feed, path, 0))
        return options

    def _mend(self, feed: Feed, path: Path, written: set[str]) -> None:
        """Also collect the pages that may have been written but not acknowledged: they will come again."""
        start = self._saved["files"].get(str(path))
        mend(path, torn=self._job.resumed, start=start or 0, quoted=feed.is_csv)
        if not self._job.resumed or start is None or not path.is_file():
            return
        if 0 < path.stat().st_size - start < LONGEST_TAIL:
            with suppress(ValueError, LookupError, TypeError):  # the feed has no url field
                if feed.is_csv:
                    column = next(self._rows(feed, path, 0)).index("url")
                    written.update(row[column] for row in self._rows(feed, path, start))
                else:
                    with path.open("rb") as file:
                        file.seek(start)
                        written.update(orjson.loads(line)["url"] for line in file)

    @staticmethod
    def _rows(feed: Feed, path: Path, start: int) -> Iterator[list[str]]:
        csv.field_size_limit(1 << 30)
        with path.open("rb") as file:
            file.seek(start)
            text = io.TextIOWrapper(file, feed.options["encoding"] or "utf-8", "replace", newline="")
            yield from csv.reader(text, delimiter=feed.options["item_export_kwargs"].get("delimiter", ","))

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
        self._open = [(slot, *rest) for slot, *rest in self._open if not getattr(slot.file, "closed", False)]  # type: ignore[misc]
        if skipped := private.skipped(slot for slot, _, _ in self._open):
            raise JobError(
                f"{skipped[0]} exists, and FEED_MODE = 'create' would throw this crawl's items away"
            )
        try:
            for slot, key, offsets in self._open:
                if slot.file and (key or self._feeds[slot.uri_template].is_stream):
                    slot.file.flush()
                    if key and slot.file.seekable():
                        # Two commits back, every page before the offset has been acknowledged too.
                        offsets[:] = [offsets[1], slot.file.tell()]
                        self._saved["files"][key] = offsets[0]
            if self._spool:
                self._spool.flush()
                self._saved["spool"] = self._spool.tell()
        except OSError as error:
            raise JobError(f"cannot write to the feed: {error}") from None
        if self._remembers:
            self._job.note("job", "feeds", self._saved)

    async def _replay(self) -> None:
        exporter, spider = self._exporter, self._crawler.spider
        assert exporter and spider
        spooled = [slot for slot in exporter.slots if self._is_spooled(self._feeds[slot.uri_template])]
        if not spooled:
            return
        others, exporter.slots = [slot for slot in exporter.slots if slot not in spooled], spooled
        try:
            spool = Path(self._crawler.settings["JOBDIR"], SPOOL).open("a+b")  # noqa: SIM115
            spool.seek(0)
            while spool.tell() < self._saved["spool"]:
                await self._export(pickle.load(spool), spider)
            spool.truncate(self._saved["spool"])
            spool.seek(self._saved["spool"])
            self._spool = spool
        except Exception as error:
            self._job.fail(JobError(f"cannot write the feed anew from {SPOOL}: {error}"))
        exporter.slots += others

    def _closed(self) -> None:
        spool, self._spool = self._spool, None
        if spool and not self._job.failure:
            spool.close()
        if any(name.startswith("feedexport/failed_count") for name in self._crawler.stats.get_stats()):
            self._job.exits_with_error = True


_EXPORTER = "scrapy.extensions.feedexport.FeedExporter"


class _Unwritten(ItemFilter):
    """Leaves out the pages that a killed run wrote just before it could acknowledge them."""

    def __init__(self, inner: ItemFilter, written: set[str]) -> None:
        self._inner, self._written = inner, written

    def accepts(self, item: Any) -> bool:
        if isinstance(item, Page) and item.get("url") in self._written:
            self._written.remove(item["url"])
            return False
        return self._inner.accepts(item)
