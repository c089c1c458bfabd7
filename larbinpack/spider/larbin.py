"""The larbin spider: ``scrapy crawl larbin -a seeds=...``."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.utils.misc import arg_to_iter
from twisted.python.failure import Failure

from larbinpack.components.failures import explain
from larbinpack.components.handler import REACH, UNREAD, is_wanted, reach_from
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.outcomes import LINK
from larbinpack.components.page import Page
from larbinpack.components.robots import RobotsBook
from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.frontier.robots import product_tokens
from larbinpack.spider import sitemaps
from larbinpack.spider.budgets import Budgets
from larbinpack.spider.follow import AFTER_LINKS, Follower
from larbinpack.spider.history import History
from larbinpack.spider.intake import Intake
from larbinpack.spider.link import CHECK, PRIVATE, SEED, SITEMAP, Link, NewLink
from larbinpack.spider.markup import Markup, Reader, robots_directives
from larbinpack.spider.pages import PageMaker, content_type
from larbinpack.spider.redirects import Redirects, best_explanation
from larbinpack.spider.refresh import EARLIER, Refresh
from larbinpack.spider.requests import HTML_TYPES, RequestMaker
from larbinpack.spider.seeds import Source
from larbinpack.spider.sieve import Sieve
from larbinpack.urls.parse import Base, normalize, split
from larbinpack.urls.scope import IN_WORDS

REDIRECTS = {301, 302, 303, 307, 308}
GONE = {301, 308, 404, 410}
LONGEST_REFRESH = 5  # a meta refresh that waits longer leaves a page that is meant to be read

Output = Iterable[Any] | AsyncIterator[Any]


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
        options, settings = job.options, self.settings
        if not job.is_scheduled:
            raise JobError("the larbin spider needs larbinpack's scheduler: remove the SCHEDULER setting")
        self.sieve = Sieve(
            options, depth_limit=settings.getint("DEPTH_LIMIT"), max_length=settings.getint("URLLENGTH_LIMIT")
        )
        has_filter = type(self).filter_link is not LarbinSpider.filter_link
        self._follower = follower = Follower(job, self.sieve, self.filter_link if has_filter else None)
        self.intake = Intake(job, follower, self._sources())
        self._requests = RequestMaker(self, job, self.intake.credentials)
        self._redirects, self._budgets = Redirects(job, follower), Budgets(job)
        self._pages, self._history = PageMaker(options), History(job)
        self._refresh = Refresh(job, follower, self._history.rules) if options.since else None
        self._agents = product_tokens(settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or "")
        texts = follower.needs_texts or "links" in options.fields or bool(options.audit)
        self._reader = Reader(self._agents, texts=texts, resources=options.images or bool(options.audit))
        self._obeys = settings.getbool("ROBOTSTXT_OBEY")
        self._follows_refresh = settings.getbool("METAREFRESH_ENABLED")
        self._reads_sitemaps = options.sitemaps
        if options.sitemaps is None:
            self._reads_sitemaps = not self.sieve.limits_depth and options.scope != "seeds"
        if self._refresh:
            self.intake.on_seed = self._refresh.note_seed
        if self._refresh or self._budgets.any:
            self.vet = self._vet
        job.on_failure.append(self._call_failure)
        self.crawler.signals.connect(self._opened, signals.spider_opened)

    def _sources(self) -> list[Source]:
        job, options = self.job, self.job.options
        values = [value for value in options.seeds or self.start_urls if value.strip()]
        has_input = job.resumed or options.keep_open or options.since or job.store.read_input(1)
        if not (values or has_input or type(self).start is not LarbinSpider.start):
            raise JobError("there are no seeds: give URLs or a file of them with -a seeds=...")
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
        try:
            await self.intake.read_seeds()
            if self._refresh:
                await self._refresh.queue_earlier()
        except JobError as error:
            self.job.fail(error)
        return
        yield

    def take_input(self, line: bytes) -> None:
        self.intake.take_line(line)

    # A link is due

    def discards(self, record: bytes) -> bool:
        if not (self._budgets.any and self._budgets.is_spent(link := Link.from_record(record))):
            return False
        self._over_budget(link)
        return True

    def request_for(self, record: bytes, priority: int) -> Request:
        return self._requests.make(Link.from_record(record), record, priority)

    async def _vet(self, request: Request) -> None:
        if LINK in request.meta:
            link = Link.from_record(request.meta[LINK])
            await self._budgets.charge(link)
            if self._refresh:
                await self._refresh.prepare(request, link)

    def _over_budget(self, link: Link) -> None:
        self.job.counts[f"larbin/error/{Reason.OVER_BUDGET}"] += 1
        if self.job.options.audit and not link.flags & SITEMAP:
            self._follower.check(link, link.url)

    # Its answer

    def parse(self, response: Response, **kwargs: Any) -> Any:
        assert response.request
        request, link, status = response.request, self._link_of(response), response.status
        if not reach_from(response, request.meta.get(REACH, 0)):
            link.flags &= ~PRIVATE
        if link.flags & SEED:
            self._queue_sitemaps(link)
        if status in REDIRECTS:
            location = (response.headers.get(b"Location") or b"").decode(errors="replace")
            return self._moved(link, response, Base(link.url).resolve(location) if location else None)
        if status == 304 and self._refresh and (earlier := request.meta.get(EARLIER)):
            self._refresh.keep(link, self._history.unchanged(request, link, earlier))
            return ()
        if not 200 <= status < 300:
            return self._no_page(
                link, response, FetchError(Reason.HTTP_ERROR, f"status {status}", status=status)
            )
        if link.flags & CHECK:
            self._history.note(request, link, status=status)
            return ()
        if link.flags & (SEED | SITEMAP) and (
            sitemaps.is_sitemap(data := sitemaps.unpack(response.body)) or link.flags & SITEMAP
        ):
            return self._read_sitemap(link, response, data)
        kind = content_type(response).lower()
        if (
            not (
                is_wanted(kind, self._requests.page_types)
                or (link.flags & SEED and kind.startswith("text/plain"))
            )
            or UNREAD in response.flags
        ):
            return self._no_page(link, response, FetchError(Reason.BAD_TYPE, kind, status=status))
        if not kind and isinstance(response, TextResponse):
            response = response.replace(cls=HtmlResponse)
        return self._read_page(
            link, response, is_html=isinstance(response, HtmlResponse) and is_wanted(kind, HTML_TYPES)
        )

    def parse_failure(self, failure: Failure) -> Output:
        request: Request = failure.request  # type: ignore[attr-defined]
        link, error = Link.from_record(request.meta[LINK]), explain(failure.value or Exception())
        if error.reason is Reason.OVER_BUDGET:
            self._over_budget(link)
            return ()
        if guess := self._redirects.guess_again(link, error):
            self._history.note(request, link, next=guess)
        else:
            self.report(request, best_explanation(link, error))
            if link.flags & SEED:
                self._queue_sitemaps(link)
        return self._refunding(link, ())

    def _link_of(self, response: Response) -> Link:
        meta = response.meta
        if LINK not in meta:  # a subclass has yielded a Request of its own
            url = normalize(response.url) or response.url
            depth, root = meta.get("depth", 0), self.sieve.scope.root_of(url)
            meta |= {LINK: Link(url, depth, depth, None, url, None, root, PRIVATE).record(), REACH: 1}
        return Link.from_record(meta[LINK])

    def _read_page(self, link: Link, response: Response, *, is_html: bool) -> Output:
        assert response.request
        markup = self._reader.read(response) if is_html and isinstance(response, TextResponse) else None
        directives = robots_directives(response, markup.directives if markup else [], self._agents)
        if markup:
            target = (
                markup.base.resolve(markup.refresh[1]) if markup.refresh and self._follows_refresh else None
            )
            if target and markup.refresh and self.job.keys.of_url(target) != self.job.keys.of_url(link.url):
                if markup.refresh[0] <= LONGEST_REFRESH:
                    self._follow(link, markup, directives, leave_out=target)
                    return self._moved(link, response, target)
                markup = markup._replace(
                    hrefs=[*markup.hrefs, target], texts=markup.texts and [*markup.texts, ""]
                )
            self._follow(link, markup, directives)
        if link.again:
            return ()
        page = self._pages.make(link, response, markup, "noindex" in directives)
        text = self._pages.text_of(page) if self._pages.is_text_only else None
        note = self._history.page(response, link, text)
        if self._refresh:
            page["change"] = self._refresh.change(response.meta.get(EARLIER), note)
            self.job.counts[f"larbin/refresh/{page['change'] or 'unchanged'}"] += 1
            if not page["change"]:
                self._refresh.keep(link, note)
                return ()
        output = self.loaded(page)
        return [page] if output is None else self._outputs_of(output, page)

    @staticmethod
    def _outputs_of(output: Any, page: Page) -> Any:
        async def awaited() -> Any:
            return [page] if (result := await output) is None else result

        if asyncio.iscoroutine(output):
            return awaited()
        return output if isinstance(output, AsyncIterator) else arg_to_iter(output)

    def _follow(self, link: Link, markup: Markup, directives: set[str], leave_out: str | None = None) -> None:
        options, hrefs, texts = self.job.options, markup.hrefs, markup.texts
        follows = options.scope != "seeds" and not (self._obeys and "nofollow" in directives)
        if options.images or leave_out:
            images = [
                (href, text) for kind, href, text in markup.resources if kind == "image" and options.images
            ]
            pairs = [*zip(hrefs, texts or [""] * len(hrefs), strict=True), *images]
            pairs = [pair for pair in pairs if not leave_out or markup.base.resolve(pair[0]) != leave_out]
            hrefs, texts = [href for href, _ in pairs], [text for _, text in pairs]
        if follows:
            self._follower.follow(link, markup.base, markup.base_url, hrefs, texts)
        if options.audit:
            for url, kind in self._history.links(link, markup):
                if not (follows and (kind == "link" or (kind == "image" and options.images))):
                    self._follower.check(link, url)

    def _moved(self, link: Link, response: Response, target: str | None) -> Output:
        assert response.request
        if not target:
            error = FetchError(Reason.BAD_REDIRECT, "no http(s) URL to go to", status=response.status)
            return self._no_page(link, response, error)
        problem = self._redirects.follow(link, response, target)
        if not (problem and problem.reason is Reason.BAD_REDIRECT):
            self._history.note(response.request, link, status=response.status, next=target)
        elif link.redirects:
            problem.url = link.redirects[0]
        is_itself = self.job.keys.of_url(target) == self.job.keys.of_url(link.url)
        return self._no_page(link, response, problem, may_be_gone=not is_itself)

    def _no_page(
        self, link: Link, response: Response, error: FetchError | None, may_be_gone: bool = True
    ) -> Output:
        assert response.request
        output = []
        if error:
            self.report(response.request, error)
        if may_be_gone and response.status in GONE and response.meta.get(EARLIER) and not link.again:
            page = self._pages.make(link, response, None)
            page["change"], page.response = "gone", None
            self._history.note(response.request, link, gone=True)
            self.job.counts["larbin/refresh/gone"] += 1
            output.append(page)
        return self._refunding(link, output)

    def _refunding(self, link: Link, output: Iterable[Any]) -> Output:
        async def refund() -> AsyncIterator[Any]:
            await self._budgets.refund(link)
            for item in output:
                yield item

        return refund() if self._budgets.any else output

    # Sitemaps

    def _queue_sitemaps(self, seed: Link) -> None:
        origin, path = split(seed.url)
        rules = (
            RobotsBook.of(self.crawler).rules(origin)
            if self._reads_sitemaps or path == "/robots.txt"
            else None
        )
        for url in filter(None, map(Base(seed.url).resolve, rules.sitemaps if rules else ())):
            self._follower.offer(
                Link(url, 0, 0, seed.url, *seed.owner, SITEMAP | seed.flags & PRIVATE), AFTER_LINKS
            )

    async def _read_sitemap(self, link: Link, response: Response, data: bytes) -> AsyncIterator[Any]:
        assert response.request
        nesting, base, entries = link.site_depth, Base(link.url), sitemaps.listed_in(data)
        root = self.sieve.scope.root_of(link.url, whole_site=True) if link.flags & SEED else link.root
        source = replace(
            link, root=root, site_depth=0, flags=SITEMAP | link.flags & PRIVATE, hops=[], again=False
        )
        self.job.counts["larbin/sitemaps"] += 1
        while batch := list(islice(entries, 1000)):
            self._follower.follow(
                source, base, link.url, [e.url for e in batch if not e.is_sitemap], None, AFTER_LINKS
            )
            for entry in batch:
                if entry.is_sitemap and nesting < sitemaps.MAX_NESTING and (url := base.resolve(entry.url)):
                    self._follower.offer(
                        replace(source, url=url, referrer=link.url, site_depth=nesting + 1), AFTER_LINKS
                    )
            await asyncio.sleep(0)
        self._history.answered(response.request, link, status=response.status)
        await self._budgets.refund(link)
        return
        yield

    # Failures, and the end

    def report(self, request: Request, error: FetchError) -> None:
        link = Link.from_record(request.meta[LINK])
        error.url, error.referrer = error.url or link.url, link.referrer
        error.seed, error.tag = link.seed, link.tag
        if not link.again:
            self._history.failed(request, link, error)
            self.job.failed(error)

    def _call_failure(self, error: FetchError) -> None:
        try:
            self.failure(error)
        except Exception:
            self.logger.exception("The failure hook failed on %s", error.url)

    async def conclude(self, finished: bool) -> None:
        if figures := self.output_stats():
            self.logger.info("Output: %s", figures)
        if finished and (why := await self._history.why_all_failed()):
            self.logger.error("Every seed failed: %s", why)
            self.job.exits_with_error = True
        if self._refresh:
            self._refresh.close()
