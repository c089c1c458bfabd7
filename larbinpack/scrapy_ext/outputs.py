"""Switch on the outputs that the settings ask for, and hand them the crawl's items."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider
from scrapy.http import Response

from larbinpack.crawling.page import Page
from larbinpack.job.in_flight import current_flight
from larbinpack.job.job import Job
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched
from larbinpack.outputs import OUTPUTS
from larbinpack.outputs.base import Capture, Output
from larbinpack.scrapy_ext.errors import Duplicate
from larbinpack.scrapy_ext.messages import fetched_of


class Outputs:
    def __init__(self, crawler: Crawler, job: Job) -> None:
        names = [name for option, name in OUTPUTS.items() if getattr(job.options, option)]
        self._outputs: list[Output] = [
            pkgutil.resolve_name(f"larbinpack.outputs.{name}")(job) for name in names
        ]
        self._supervisor, self._open = job.supervisor, list[Output]()
        self._stored: WeakSet[Response] = WeakSet()
        if names:
            job.committer.flushes.append(self._flush)
            crawler.signals.connect(self._opened, signals.spider_opened)
            crawler.signals.connect(self._stay_open, signals.spider_idle)
            crawler.signals.connect(self._closed, signals.spider_closed)
        job.on_asset.append(partial(self._write_apart, "write_asset"))
        job.on_left_out.append(partial(self._write_apart, "write_left_out"))
        if set(names) - {OUTPUTS["failures"]}:
            crawler.signals.connect(self._scraped, signals.item_scraped)
            crawler.signals.connect(self._dropped, signals.item_dropped)

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """Scrapy would only log the error, and the page would be acknowledged unwritten."""
        try:
            yield
        except Exception as error:
            self._supervisor.fail(error)

    async def _opened(self) -> None:
        with self._stopping_on_error():
            for output in self._outputs:
                await output.open()
                self._open.append(output)

    def _stay_open(self) -> None:
        if any(output.is_busy for output in self._open):
            raise DontCloseSpider

    def _capture(self, page: Page | None, response: object) -> Capture | None:
        """What an item came from, for the first of its items only."""
        if isinstance(response, Response):
            if response in self._stored:
                return None
            self._stored.add(response)
        if page is not None:
            return Capture.of(page.fetched, page.link) if page.fetched else None
        return Capture.of(fetched_of(response), None) if isinstance(response, Response) else None

    async def _scraped(self, item: Any, response: object) -> None:
        if not self._supervisor.failure:
            with self._stopping_on_error():
                page = _page_of(item)
                capture = self._capture(page, response)
                url = page.link.url if page is not None and page.link else getattr(response, "url", "")
                for output in self._open:
                    if capture:
                        await output.write_page(capture)
                    await output.write_item(item, url)
                if capture and page is not None:
                    page.file = capture.file

    async def _dropped(self, item: Any, response: object, exception: Exception) -> None:
        if isinstance(exception, Duplicate) and isinstance(item, Page) and not self._supervisor.failure:
            with self._stopping_on_error():
                if capture := self._capture(item, response):
                    for output in self._open:
                        await output.write_duplicate(capture)

    async def _write_apart(self, method: str, fetched: Fetched, link: Link) -> None:
        if not self._supervisor.failure and (capture := Capture.of(fetched, link)):
            with self._stopping_on_error():
                for output in self._open:
                    await getattr(output, method)(capture)

    async def _flush(self) -> None:
        with self._stopping_on_error():
            for output in self._open:
                await output.flush()

    async def _closed(self) -> None:
        outputs, self._open = self._open, []
        for output in outputs:
            with self._stopping_on_error():
                await output.close()


def _page_of(item: Any) -> Page | None:
    flight = current_flight.get()
    return item if isinstance(item, Page) and item.link else flight.page if flight else None
