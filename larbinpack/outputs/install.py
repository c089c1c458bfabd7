"""Switch on the outputs that the settings ask for, and hand them the crawl's items."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from larbinpack.components.job import Job
from larbinpack.components.page import Page
from larbinpack.outputs.base import Fetched, Output

# By the option that switches each on. They are imported only then, and written to in this order.
OUTPUTS = {
    "warc_dir": "warc:Warc",  # before any that waits, so that a duplicate finds its original
    "specific": "numbered:SpecificSearch",
    "save_dir": "numbered:SimpleSave",
    "mirror_dir": "mirror:Mirror",
    "size_stats": "sizes:Sizes",
    "mongo_url": "mongo:Mongo",
    "elastic_url": "elastic:Elastic",
}


def install_outputs(crawler: Crawler) -> None:
    job = Job.of(crawler)
    if names := [name for option, name in OUTPUTS.items() if getattr(job.options, option)]:
        outputs = [pkgutil.resolve_name(f"{__package__}.{name}")(job) for name in names]
        job.outputs.append(Outputs(job, outputs))


class Outputs:
    def __init__(self, job: Job, outputs: list[Output]) -> None:
        self._job, self._outputs = job, outputs
        self._open: list[Output] = []
        self._stored: WeakSet[Response] = WeakSet()
        connect = job.crawler.signals.connect
        connect(self._opened, signals.spider_opened)
        connect(self._scraped, signals.item_scraped)
        connect(self._dropped, signals.item_dropped)
        connect(self._closed, signals.spider_closed)

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """Scrapy would only log the error, and the page would be acknowledged unwritten."""
        try:
            yield
        except Exception as error:
            self._job.fail(error)

    async def _opened(self) -> None:
        with self._stopping_on_error():
            for output in self._outputs:
                await output.open()
                self._open.append(output)

    async def _scraped(self, item: Any, response: object) -> None:
        if self._job.failure:
            return
        with self._stopping_on_error():
            is_page = isinstance(item, Page)
            source = (item.response if is_page else None) or response
            page, url = None, ""
            if isinstance(source, Response):
                url = source.url
                if source not in self._stored and not (is_page and item.get("change") == "gone"):
                    self._stored.add(source)
                    page = Fetched.of(source)
            for output in self._open:
                if page:
                    await output.write_page(page)
                await output.write_item(item, url)
            if page and is_page:
                item.file = page.file

    async def _dropped(self, item: Any, exception: Exception) -> None:
        if isinstance(item, Page) and item.response and str(exception).startswith("Duplicate"):
            with self._stopping_on_error():
                if not self._job.failure and (page := Fetched.of(item.response)):
                    for output in self._open:
                        await output.write_duplicate(page)

    async def flush(self) -> None:
        with self._stopping_on_error():
            for output in self._open:
                await output.flush()

    async def _closed(self) -> None:
        outputs, self._open = self._open, []
        for output in outputs:
            with self._stopping_on_error():
                await output.close()
