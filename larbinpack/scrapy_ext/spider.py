"""The larbin spider: ``scrapy crawl larbin -a seeds=...``."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import arg_to_iter

from larbinpack.crawling.page import Page
from larbinpack.errors import FetchError, JobError
from larbinpack.job.in_flight import current_flight
from larbinpack.job.link import NewLink
from larbinpack.scrapy_ext.messages import fetched_of
from larbinpack.scrapy_ext.project import project_of
from larbinpack.urls.scope import IN_WORDS


class LarbinSpider(Spider):
    """Crawls from seeds and yields a Page for each page. Subclasses may override the five hooks."""

    name = "larbin"
    larbin_arguments: Mapping[str, Any] = {}  # as given with -a

    def init_output(self) -> None:
        """Called once, before the first request."""

    def loaded(self, page: Page) -> Any:
        """Called for each page. What it returns or yields takes the page's place; None keeps the page."""

    def failure(self, error: FetchError) -> None:
        """Called for each URL that was queued and gave no page."""

    def output_stats(self) -> Mapping[str, Any] | str | None:
        """Figures of your own, for the status page and the closing summary."""

    def filter_link(self, link: NewLink) -> NewLink | str | None:
        """Called for each new link in scope. Return it, changed or not, or another URL; None drops it."""
        return link

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.larbin_arguments = kwargs
        spider.connect_hooks()
        return spider

    def connect_hooks(self) -> None:
        self.crawler.signals.connect(self._opened, signals.spider_opened)
        self.crawler.signals.connect(self._closed, signals.spider_closed)

    def check_seeds(self) -> None:
        job = project_of(self.crawler).job
        has_input = job.is_resumed or job.options.keep_open or job.options.since or job.store.read_input(1)
        if not (
            any(map(str.strip, job.options.seeds)) or has_input or type(self).start is not LarbinSpider.start
        ):
            waiting = ", or wait for some with -s LARBIN_KEEP_OPEN=1" if job.store.has_workers else ""
            raise JobError(f"there are no seeds: give URLs or a file of them with -a seeds=...{waiting}")

    def _opened(self) -> None:
        job = project_of(self.crawler).job
        job.gaps.on_failure.append(self._call_failure)
        self.logger.info("Scope: %s", IN_WORDS[job.options.scope])
        try:
            self.init_output()
        except Exception as error:
            self.logger.exception("init_output failed")
            job.supervisor.fail(JobError(f"init_output failed: {error!r}"))

    async def start(self) -> AsyncIterator[Any]:
        """Seeds go straight to the queue, as links do, so nothing is yielded."""
        links = project_of(self.crawler).run.links
        assert links
        await links.queue_seeds()
        return
        yield

    async def parse(self, response: Response, **kwargs: Any) -> Any:
        """Links come here as pages, and only if the project has something that must see them."""
        flight, links = current_flight.get(), project_of(self.crawler).run.links
        assert flight and links
        if not flight.target.is_link:  # a subclass has yielded a Request of its own
            flight.page = await links.page_from(fetched_of(response), response.meta.get("depth", 0))
            flight.page.make_response = lambda fetched: fetched.response
        page, output = flight.page, self.loaded(flight.page)
        if inspect.iscoroutine(output):
            output = await output
        if output is None:
            return [page]
        items = [item async for item in output] if inspect.isasyncgen(output) else list(arg_to_iter(output))
        for item in items if "change" in page else ():
            if ItemAdapter.is_item(item):
                with suppress(KeyError):  # its class has no such field
                    ItemAdapter(item).setdefault("change", page["change"])
        return items

    def _call_failure(self, error: FetchError) -> None:
        try:
            self.failure(error)
        except Exception:
            self.logger.exception("The failure hook failed on %s", error.url)

    def _closed(self) -> None:
        if figures := self.output_stats():
            self.logger.info("Output: %s", figures)
