"""Larbin's hashDup content test as an item pipeline."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import orjson
from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.http import HtmlResponse, Response

from larbinpack.components.hosts import options_of
from larbinpack.components.job import Job
from larbinpack.components.lifetime import Lifetime
from larbinpack.components.link_spider import LINK, LinkSpider
from larbinpack.components.page import Page
from larbinpack.components.tickets import current_ticket, when_acknowledged
from larbinpack.errors import FetchError, Reason
from larbinpack.seen.classic import content_code
from larbinpack.seen.table import SeenTable
from larbinpack.urls.key import hash128, variant
from larbinpack.urls.parse import host_of, site_of, split


@dataclass(slots=True)
class _Claim:
    """The first item with some content, on its way through the later pipelines."""

    key: int
    table: SeenTable | None  # None if the key is kept in the shared store instead
    spender: str = ""
    sketched: str | None = None
    written: bool = False
    settled: asyncio.Event | None = field(default=None)


_claim: ContextVar[_Claim | None] = ContextVar("claim", default=None)


def content_place(job: Job, host: str, digest: int) -> tuple[int, SeenTable | None]:
    """The key of a body found on ``host``, and the table that holds it."""
    across = job.options.dedup_across_sites or not host
    shard = None if across and job.store.shared else job.shard_for(host)
    return digest if across else variant(digest, site_of(host)), shard.content if shard else None


class HashDupPipeline:
    """Drops a page whose content has been written before. Its links are still followed."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job, self._options = crawler, Job.of(crawler), options_of(crawler)
        self._cycle = Lifetime.of(crawler).cycle
        self._pending: dict[int, _Claim] = {}
        crawler.signals.connect(self._written, signals.item_scraped)
        for signal in (signals.item_dropped, signals.item_error):
            crawler.signals.connect(self._not_written, signal)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if options_of(crawler).dedup == "off":
            raise NotConfigured
        return cls(crawler)

    def close_spider(self) -> None:
        self._cycle.publish_stats()

    async def process_item(self, item: Any) -> Any:
        _claim.set(None)
        if (content := self._content(item)) is None:
            return item
        host, data = content
        table: SeenTable | None
        if self._options.dedup == "classic":
            key, table = content_code(data), self._job.frontier.shards[0].content
        else:
            key, table = content_place(self._job, host, hash128(data))
        while (first := self._pending.get(key)) and not first.written:
            first.settled = first.settled or asyncio.Event()
            await first.settled.wait()  # if the first is not written after all, this one must be
        if first or (table is not None and key in table):
            raise self._duplicate(item, "the same content was written before")
        claim = self._pending[key] = _Claim(key, table)
        _claim.set(claim)
        if table is None:
            ticket = current_ticket.get()
            spender = f"{ticket.lane.name} {ticket.entry.id}" if ticket else str(id(claim))
            if not await self._job.ask(self._job.store.spend, f"content {key:x}", spender, 1):
                raise self._duplicate(item, "the same content was written before")
            claim.spender = spender
        if self._options.dedup == "near" and isinstance(item, Page):
            await self._test_likeness(item, host, claim)
        return item

    def _content(self, item: Any) -> tuple[str, bytes] | None:
        """The host within which to compare, "" for anywhere, and the bytes to compare."""
        if isinstance(item, Page):
            response = item.response
            # A page that has changed must be told of, whatever it now resembles.
            if response is None or item.file or item.get("change") == "changed":
                return None
            return host_of(split(response.url)[0]), response.body
        adapter, names = ItemAdapter(item), self._options.dedup_fields
        values = [adapter.get(name) for name in names]
        if all(value is None for value in values):
            return None
        return "", orjson.dumps(values, _comparable, orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS)

    async def _test_likeness(self, page: Page, host: str, claim: _Claim) -> None:
        from larbinpack.seen.near import Sketch

        job, response = self._job, page.response
        if not isinstance(response, HtmlResponse) or not (sketch := Sketch.of(response.text)):
            return
        bands = sketch.bands("" if self._options.dedup_across_sites else site_of(host))
        # After a crash, a page may find its own sketch.
        urls = list({url: None for url in await job.recall("bands", bands) if url and url != response.url})
        for url, other in zip(urls, await job.recall("sketches", urls) if urls else (), strict=True):
            if other and sketch.resembles(Sketch.decode(other)):
                raise self._duplicate(page, f"nearly the same as {url}")
        claim.sketched = response.url
        job.note("sketches", response.url, sketch.encode())
        for band in bands:
            job.note("bands", band, response.url)

    def _duplicate(self, item: Any, detail: str) -> DropItem:
        spider, response = self._crawler.spider, item.response if isinstance(item, Page) else None
        if isinstance(spider, LinkSpider) and isinstance(response, Response) and LINK in response.meta:
            assert response.request
            spider.report(response.request, FetchError(Reason.DUPLICATE, detail, status=response.status))
        else:
            self._job.counts[f"larbin/error/{Reason.DUPLICATE}"] += 1
        return DropItem(f"Duplicate: {detail}", log_level="DEBUG")

    def _written(self) -> None:
        def keep(acknowledged: bool) -> None:
            assert claim
            if acknowledged and claim.table is not None:
                claim.table.add(claim.key)
            del self._pending[claim.key]

        if claim := self._settle():
            claim.written = True
            when_acknowledged(keep)

    async def _not_written(self) -> None:
        if claim := self._settle():
            if claim.sketched:
                self._job.note("sketches", claim.sketched, None)
            del self._pending[claim.key]
            if claim.spender:
                await self._job.ask(self._job.store.refund, f"content {claim.key:x}", claim.spender)

    def _settle(self) -> _Claim | None:
        claim = _claim.get()
        if claim is None or claim.written or self._pending.get(claim.key) is not claim:
            return None
        if claim.settled:
            claim.settled.set()
        return claim


def _comparable(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return ItemAdapter(value).asdict() if ItemAdapter.is_item(value) else repr(value)
