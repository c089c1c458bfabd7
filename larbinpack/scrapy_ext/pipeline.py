"""Larbin's hashDup content test as an item pipeline."""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import orjson
from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured

from larbinpack.crawling.page import Page
from larbinpack.errors import FetchError
from larbinpack.job.duplicates import Claim
from larbinpack.job.in_flight import InFlight, current_flight, when_acknowledged
from larbinpack.scrapy_ext.errors import Duplicate
from larbinpack.scrapy_ext.project import project_of
from larbinpack.seen.classic import content_code
from larbinpack.urls.key import hash128, variant

_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


class HashDupPipeline:
    """Drops a page whose content has been written before. Its links are still followed."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job = crawler, project_of(crawler).job
        self._options, self._duplicates = self._job.options, self._job.duplicates
        if self._options.dedup == "off":
            raise NotConfigured
        self._hears_of_written = False
        for signal in (signals.item_dropped, signals.item_error):
            crawler.signals.connect(self._dropped, signal)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def close_spider(self) -> None:
        self._job.committer.publish_stats()

    async def process_item(self, item: Any) -> Any:
        _claim.set(None)
        flight = current_flight.get()
        page = item if isinstance(item, Page) else flight.page if flight else None
        if not (self._hears_of_written or (flight and flight.page is item)):
            # A request's only item is settled when the request ends, which is cheaper than a signal.
            self._hears_of_written = True
            self._crawler.signals.connect(self._written, signals.item_scraped)
        if (content := self._content(item, page, flight)) is None:
            return item
        try:
            claim = await self._duplicates.claim(*content, flight)
            if isinstance(item, Page) and item.sketch and item.link:
                await self._duplicates.test_likeness(claim, content[0], item.link.url, item.sketch)
        except FetchError as error:
            if flight and page is not None and page.fetched:
                error.status = page.fetched.status
                flight.error = error.with_traceback(None)
            else:
                self._job.supervisor.counts[f"larbin/error/{error.reason}"] += 1
            raise Duplicate(f"Duplicate: {error.detail}", log_level="DEBUG") from None
        _claim.set(claim)
        return item

    def _content(self, item: Any, page: Page | None, flight: InFlight | None) -> tuple[str, int] | None:
        """The host within which to compare, "" for anywhere, and the digest to compare."""
        is_classic = self._options.dedup == "classic"
        if item is not page and (names := self._options.dedup_fields):
            values = [ItemAdapter(item).get(name) for name in names]
            data = orjson.dumps(values, _comparable, orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS)
            is_blank = all(value is None for value in values)
            return None if is_blank else ("", content_code(data) if is_classic else hash128(data))
        # A page that has changed must be told of, whatever it now resembles.
        if page is None or page.digest is None or page.file or page.get("change") == "changed":
            return None
        assert page.link and page.fetched
        digest = content_code(page.fetched.body) if is_classic else page.digest
        if flight and flight.page is not item:  # a hook's items are duplicates if their page is
            flight.items += 1
            digest = variant(digest, flight.items)
        return page.link.host, digest

    def _written(self) -> None:
        if claim := _claim.get():
            self._duplicates.written(claim)
            when_acknowledged(partial(self._duplicates.end, claim))

    async def _dropped(self) -> None:
        if (claim := _claim.get()) and not claim.is_written:
            await self._duplicates.dropped(claim)


def _comparable(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return ItemAdapter(value).asdict() if ItemAdapter.is_item(value) else repr(value)
