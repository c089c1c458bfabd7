"""The larbin spider: ``scrapy crawl larbin -a seeds=...``."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Mapping
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.utils.misc import arg_to_iter
from twisted.python.failure import Failure

from larbinpack.components.job import Job
from larbinpack.components.link_spider import LINK, LinkSpider
from larbinpack.components.page import Page
from larbinpack.errors import FetchError, JobError
from larbinpack.spider.answers import Answers, Output
from larbinpack.spider.follow import Follower
from larbinpack.spider.intake import Intake
from larbinpack.spider.link import Link, NewLink
from larbinpack.spider.requests import RequestMaker
from larbinpack.spider.seeds import Source
from larbinpack.spider.sieve import Sieve
from larbinpack.urls.scope import IN_WORDS


class LarbinSpider(LinkSpider):
    """Crawls from seeds and yields a Page for each page. Subclasses may override the five hooks."""

    name = "larbin"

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

    # Setting out

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.arguments = kwargs
        return spider

    def prepare(self) -> None:
        self.job = job = Job.of(self.crawler)
        if not job.is_scheduled:
            raise JobError("the larbin spider needs larbinpack's scheduler: remove the SCHEDULER setting")
        depth_limit, max_length = map(self.settings.getint, ("DEPTH_LIMIT", "URLLENGTH_LIMIT"))
        self.sieve = Sieve(job.options, depth_limit=depth_limit, max_length=max_length)
        has_filter = type(self).filter_link is not LarbinSpider.filter_link
        follower = Follower(job, self.sieve, self.filter_link if has_filter else None)
        self.intake = Intake(job, follower, self._sources())
        self._requests = RequestMaker(job, self.parse, self.parse_failure, self.intake.credentials)
        self._answers = answers = Answers(job, follower, self._deliver)
        if answers.refresh:
            self.intake.on_seed = answers.refresh.note_seed
        if answers.refresh or answers.budgets.any:
            self.vet = self._vet
        job.on_failure.append(self._call_failure)
        self.crawler.signals.connect(self._opened, signals.spider_opened)

    def _sources(self) -> list[Source]:
        job, options = self.job, self.job.options
        values = [value for value in options.seeds or self.start_urls if value.strip()]
        has_input = job.resumed or options.keep_open or options.since or job.store.read_input(1)
        if not (values or has_input or type(self).start is not LarbinSpider.start):
            waiting = ", or wait for some with -s LARBIN_KEEP_OPEN=1" if job.store.shared else ""
            raise JobError(f"there are no seeds: give URLs or a file of them with -a seeds=...{waiting}")
        if len(urls := [value for value in values if "://" in value]) > 1:
            values = [
                "\n".join(urls),
                *(value for value in values if "://" not in value),
            ]  # one list, not many
        return [Source(value, options.url_column, options.id_column) for value in values]

    def _opened(self) -> None:
        self.logger.info("Scope: %s", IN_WORDS[self.job.options.scope])
        try:
            self.init_output()
        except Exception as error:
            self.logger.exception("init_output failed")
            raise CloseSpider("init_output_failed", error=True) from error

    async def start(self) -> AsyncIterator[Any]:
        """Seeds go straight to the queue, as links do, so nothing is yielded."""
        if not hasattr(self, "intake"):
            raise JobError('the larbin spider needs ADDONS = {"larbinpack.Addon": 100} in the settings')
        try:
            await self.intake.read_seeds()
            if self._answers.refresh:
                await self._answers.refresh.queue_earlier()
        except JobError as error:
            self.job.fail(error)
        return
        yield

    def take_input(self, line: bytes) -> None:
        self.intake.take_line(line)

    # A link is due

    def discards(self, record: bytes) -> bool:
        budgets = self._answers.budgets
        return budgets.any and budgets.refuses_at_once(Link.from_record(record))

    def request_for(self, record: bytes, priority: int) -> Request:
        return self._requests.make(record, priority)

    async def _vet(self, request: Request) -> None:
        if LINK in request.meta:
            link = Link.from_record(request.meta[LINK])
            await self._answers.budgets.charge(link)
            if self._answers.refresh:
                await self._answers.refresh.prepare(request, link)

    # Its outcome

    def parse(self, response: Response, **kwargs: Any) -> Any:
        assert response.request
        return self._answers.to_response(response.request, response)

    def parse_failure(self, failure: Failure) -> Output:
        return self._answers.to_failure(failure.request, failure.value or Exception())  # type: ignore[attr-defined]

    def report(self, request: Request, error: FetchError) -> None:
        self._answers.report(request, error)

    def _deliver(self, page: Page) -> Any:
        async def awaited() -> Any:
            return [page] if (result := await output) is None else result

        if (output := self.loaded(page)) is None:
            return [page]
        if inspect.iscoroutine(output):
            return awaited()
        return output if inspect.isasyncgen(output) else list(arg_to_iter(output))

    def _call_failure(self, error: FetchError) -> None:
        try:
            self.failure(error)
        except Exception:
            self.logger.exception("The failure hook failed on %s", error.url)

    async def conclude(self, finished: bool) -> None:
        if figures := self.output_stats():
            self.logger.info("Output: %s", figures)
        if finished and (why := await self._answers.history.why_all_failed()):
            self.logger.error("Every seed failed: %s", why)
            self.job.exits_with_error = True
        if self._answers.refresh:
            self._answers.refresh.close()
