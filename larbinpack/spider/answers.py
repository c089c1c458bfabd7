"""What the larbin spider makes of each answer: a page, a redirect, a sitemap or a failure."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from scrapy import Request
from scrapy.http import HtmlResponse, Response, TextResponse

from larbinpack.components.client.download import UNREAD, is_wanted
from larbinpack.components.failures import explain
from larbinpack.components.handler import REACH, reach_from
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LINK
from larbinpack.components.page import Page
from larbinpack.components.robots import agents_of
from larbinpack.errors import FetchError, Reason
from larbinpack.spider.budgets import Budgets
from larbinpack.spider.follow import Follower
from larbinpack.spider.history import History
from larbinpack.spider.link import CHECK, PRIVATE, SEED, SITEMAP, Link
from larbinpack.spider.markup import Markup, Reader, robots_directives
from larbinpack.spider.pages import PageMaker, content_type
from larbinpack.spider.redirects import Redirects, best_explanation
from larbinpack.spider.refresh import EARLIER, Refresh
from larbinpack.spider.requests import HTML_TYPES, page_types
from larbinpack.spider.sitemap_links import SitemapLinks
from larbinpack.urls.parse import Base, normalize

REDIRECTS = {301, 302, 303, 307, 308}
GONE = {301, 308, 404, 410}
LONGEST_REFRESH = 5  # a meta refresh that waits longer leaves a page that is meant to be read

Output = Iterable[Any] | AsyncIterator[Any]


class Answers:
    def __init__(self, job: Job, follower: Follower, deliver: Callable[[Page], Output]) -> None:
        options, settings = job.options, job.crawler.settings
        self._job, self._follower, self._deliver = job, follower, deliver
        self._redirects, self._sitemaps = Redirects(job, follower), SitemapLinks(job, follower)
        self._pages, self._types = PageMaker(options), page_types(options)
        self.history, self.budgets = History(job), Budgets(job, follower)
        self.refresh = Refresh(job, follower, self.history.rules) if options.since else None
        self._agents = agents_of(settings)
        texts = follower.needs_texts or "links" in options.fields or bool(options.audit)
        self._reader = Reader(self._agents, texts=texts, resources=options.images or bool(options.audit))
        self._obeys_nofollow = settings.getbool("ROBOTSTXT_OBEY")
        self._follows_refresh = settings.getbool("METAREFRESH_ENABLED")

    def to_response(self, request: Request, response: Response) -> Output:
        link, status = self._link_of(request, response), response.status
        if status in REDIRECTS:
            location = (response.headers.get(b"Location") or b"").decode(errors="replace")
            return self._moved(
                request, link, response, Base(link.url).resolve(location) if location else None
            )
        if link.flags & SEED:
            self._sitemaps.queue_those_of(link)
        if status == 304 and self.refresh and (earlier := request.meta.get(EARLIER)):
            self.refresh.keep(link, self.history.unchanged(request, link, earlier))
            return ()
        if not 200 <= status < 300:
            self.report(request, FetchError(Reason.HTTP_ERROR, f"status {status}", status=status))
            return self._no_page(link, self._gone(request, link, response))
        if link.flags & CHECK:
            self.history.note(request, link, status=status)
            return ()
        if link.flags & (SEED | SITEMAP) and (sitemap := self._sitemaps.found_in(link, response)) is not None:
            return self._read_sitemap(request, link, status, sitemap)
        kind = content_type(response).lower()
        is_named_text = link.flags & SEED and kind.startswith("text/plain")
        if UNREAD in response.flags or not (is_wanted(kind, self._types) or is_named_text):
            self.report(request, FetchError(Reason.BAD_TYPE, kind, status=status))
            return self._no_page(link)
        if not kind and isinstance(response, TextResponse):
            response = response.replace(cls=HtmlResponse)
        if isinstance(response, HtmlResponse) and is_wanted(kind, HTML_TYPES):
            return self._read_page(request, link, response, self._reader.read(response))
        return self._read_page(request, link, response, None)

    def to_failure(self, request: Request, exception: BaseException) -> Output:
        link, error = Link.from_record(request.meta[LINK]), explain(exception)
        self._redirects.answered(link)
        if error.reason is Reason.OVER_BUDGET:
            return ()
        if guess := self._redirects.guess_again(link, error):
            self.history.note(request, link, next=guess)
        else:
            self.report(request, best_explanation(link, error))
            if link.flags & SEED:
                self._sitemaps.queue_those_of(link)
        return self._no_page(link)

    def report(self, request: Request, error: FetchError) -> None:
        link = Link.from_record(request.meta[LINK])
        error.url, error.referrer = error.url or link.url, link.referrer
        error.seed, error.tag = link.seed, link.tag
        # A loop may pass through seen URLs, and is still the failure of the link that entered it.
        if not (link.hops[0].again if error.reason is Reason.BAD_REDIRECT and link.hops else link.again):
            self.history.failed(request, link, error)
            self._job.failed(error)

    def _link_of(self, request: Request, response: Response) -> Link:
        meta = request.meta
        if LINK not in meta:  # a subclass has yielded a Request of its own
            url, depth = normalize(response.url) or response.url, meta.get("depth", 0)
            root = self._follower.sieve.scope.root_of(url)
            meta |= {LINK: Link(url, depth, depth, None, url, None, root, PRIVATE).record(), REACH: PRIVATE}
        link = Link.from_record(meta[LINK])
        if response.url != link.url:  # a middleware has sent the request elsewhere
            link.url = normalize(response.url) or link.url
        if link.flags & PRIVATE and not reach_from(response, meta[REACH]):
            link.flags &= ~PRIVATE
        if link.hops:
            self._redirects.answered(link)
        return link

    def _read_page(self, request: Request, link: Link, response: Response, markup: Markup | None) -> Output:
        directives = robots_directives(response, markup.directives if markup else [], self._agents)
        if markup:
            if markup.refresh and (target := self._refresh_target(link, markup)):
                if markup.refresh[0] <= LONGEST_REFRESH:
                    output = self._moved(request, link, response, target)
                    self._follow(link, markup, directives)
                    return output
                markup.add_link(target, "")
            self._follow(link, markup, directives)
        if link.again:
            return ()
        page = self._pages.make(link, response, markup, "noindex" in directives)
        text = self._pages.text_of(page) if self._pages.is_text_only else None
        note = self.history.page(response, link, text)
        if self.refresh:
            page["change"] = self.refresh.change(request.meta.get(EARLIER), note)
            self._job.counts[f"larbin/refresh/{page['change'] or 'unchanged'}"] += 1
            if not page["change"]:
                self.refresh.keep(link, note)
                return ()
        return self._deliver(page)

    def _refresh_target(self, link: Link, markup: Markup) -> str | None:
        target = markup.base.resolve(markup.refresh[1]) if markup.refresh and self._follows_refresh else None
        return target if target and not self._is_same(target, link.url) else None

    def _is_same(self, url: str, other: str) -> bool:
        return self._job.keys.of_url(url) == self._job.keys.of_url(other)

    def _follow(self, link: Link, markup: Markup, directives: set[str]) -> None:
        options = self._job.options
        follows = options.scope != "seeds" and not (self._obeys_nofollow and "nofollow" in directives)
        followed_kinds = (("link", "image") if options.images else ("link",)) if follows else ()
        if follows:
            self._follower.follow(link, markup.base, markup.base_url, markup.hrefs, markup.texts)
        if "image" in followed_kinds:
            images = [href for kind, href, _ in markup.resources if kind == "image"]
            self._follower.follow(link, markup.base, markup.base_url, images, None)
        if options.audit:
            for url, kind in self.history.links(link, markup):
                if kind not in followed_kinds:
                    self._follower.check(link, url)

    def _moved(self, request: Request, link: Link, response: Response, target: str | None) -> Output:
        status = response.status
        problem = FetchError(Reason.BAD_REDIRECT, "no http(s) URL to go to", status=status)
        if error := self._redirects.follow(link, response, target) if target else problem:
            self.report(request, error)
        if not target or (error and error.reason is Reason.BAD_REDIRECT):
            return self._no_page(link)
        self.history.note(request, link, status=status, next=target)
        return self._no_page(
            link, () if self._is_same(target, link.url) else self._gone(request, link, response)
        )

    def _gone(self, request: Request, link: Link, response: Response) -> list[Page]:
        """Only the server's word makes a page gone: never an outage, robots.txt or a budget."""
        if response.status not in GONE or not request.meta.get(EARLIER) or link.again:
            return []
        page = self._pages.make(link, response, None)
        page["change"], page.response = "gone", None
        self.history.note(request, link, gone=True)
        self._job.counts["larbin/refresh/gone"] += 1
        return [page]

    def _no_page(self, link: Link, output: Iterable[Page] = ()) -> Output:
        async def after_refund() -> AsyncIterator[Page]:
            await self.budgets.refund(link)
            for item in output:
                yield item

        return after_refund() if self.budgets.any else output

    async def _read_sitemap(
        self, request: Request, link: Link, status: int, data: bytes
    ) -> AsyncIterator[Any]:
        await self._sitemaps.queue_listed(link, data)
        self.history.answered(request, link, status=status)
        await self.budgets.refund(link)
        return
        yield
