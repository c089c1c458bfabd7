"""Carry a link from its turn to its outcome: a page, a redirect, another try or a failure."""

from __future__ import annotations

from dataclasses import dataclass, replace

from larbinpack.crawl.dispatch import Dispatcher
from larbinpack.crawl.fetch import Fetcher
from larbinpack.crawl.outcomes import Done, Failed, Held, Later, Moved, Outcome
from larbinpack.crawl.politeness import Politeness
from larbinpack.crawl.project import Project
from larbinpack.crawl.retries import Retries
from larbinpack.crawl.robots import Robots
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.document import Document, read
from larbinpack.job.tickets import Ticket
from larbinpack.job.timing import TimeSlices, now
from larbinpack.net.guard import reach_after
from larbinpack.net.messages import Fetched, is_wanted
from larbinpack.options import Options
from larbinpack.policy.audit import Audit
from larbinpack.policy.budgets import Budget, Budgets, Undecided
from larbinpack.policy.digests import Digests
from larbinpack.policy.duplicates import Duplicates
from larbinpack.policy.follow import Follower
from larbinpack.policy.link import CHECK, PRIVATE, SEED, SITEMAP, Link
from larbinpack.policy.page import PageMaker
from larbinpack.policy.redirects import REDIRECTS, Redirects
from larbinpack.policy.refresh import Refresh
from larbinpack.policy.requests import RequestMaker
from larbinpack.policy.sitemap_links import SitemapLinks
from larbinpack.stores.tables import Record
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import Base, split
from larbinpack.urls.reach import Reach

GONE = {301, 308, 404, 410}
LONGEST_REFRESH = 5  # a meta refresh that waits longer leaves a page that is meant to be read


@dataclass(kw_only=True)
class Visitor:
    options: Options
    project: Project
    counts: dict[str, int]
    slices: TimeSlices
    dispatcher: Dispatcher
    politeness: Politeness
    robots: Robots
    budgets: Budgets
    requests: RequestMaker
    fetcher: Fetcher
    retries: Retries
    redirects: Redirects
    sitemaps: SitemapLinks
    follower: Follower
    page_types: tuple[str, ...]
    pages: PageMaker
    digests: Digests
    duplicates: Duplicates
    refresh: Refresh | None
    audit: Audit | None

    async def visit(self, ticket: Ticket, link: Link) -> Outcome:
        """May raise Withdrawn, or JobError."""
        url, charged, outcome = link.url, list[Budget](), None
        try:
            if ticket.refusal:
                raise ticket.refusal
            await self._obey_robots(ticket, link)
            if self.budgets.any:
                charged = await self.budgets.charge(link)
            request = self.requests.make(link)
            earlier = await self.refresh.prepare(request, link) if self.refresh else None
            fetched = await self.fetcher.fetch(request, ticket.target, ticket)
            self.dispatcher.downloaded(ticket)
            outcome = await self.handle(ticket, link, fetched, earlier)
        except Undecided:
            return Later(replace(link, due=now() + 0.25))
        except FetchError as error:
            is_held = error.reason is Reason.OVER_BUDGET
            outcome = Held(error) if is_held else self.retries.after(ticket, link, error)
        finally:
            self.redirects.answered(link)
            if charged:
                await self.budgets.settle(url, charged, is_used=isinstance(outcome, Done) and outcome.is_page)
        return outcome

    async def _obey_robots(self, ticket: Ticket, link: Link) -> None:
        if self.options.scrapy.obeys_robots:
            origin, path = split(link.url)
            file = await self.robots.file_for(origin, ticket.target)
            if link.flags & SEED:
                self.sitemaps.queue_named(link, file.rules.sitemaps, file.reach)
            self.robots.enforce(file, path)

    def arrived(self, link: Link, fetched: Fetched) -> None:
        link.url = fetched.url  # a middleware may have sent the request elsewhere
        if link.flags & PRIVATE and reach_after(link.reach, link.host, fetched.address) is Reach.PUBLIC:
            link.flags &= ~PRIVATE

    async def handle(self, ticket: Ticket, link: Link, fetched: Fetched, earlier: Record | None) -> Outcome:
        self.arrived(link, fetched)
        status = fetched.status
        if fetched.file and ticket.at_end is not None:
            ticket.at_end.append(lambda _, file=fetched.file: file.unlink(missing_ok=True))  # type: ignore[misc]
        if status in REDIRECTS:
            location = fetched.header(b"Location")
            return await self._moved(
                ticket, link, fetched, location and Base(link.url).resolve(location), earlier
            )
        if status == 304 and earlier:
            self.politeness.recovered(ticket)
            return self._unchanged(link, earlier.copy())
        if not 200 <= status < 300:
            error = FetchError(Reason.HTTP_ERROR, f"status {status}", status=status)
            if await self._is_gone(ticket, link, fetched, earlier):
                return Failed(error, is_gone=True)
            raise error
        if link.flags & CHECK:
            self.politeness.recovered(ticket)
            return Done(Record(status=status))
        if link.flags & (SEED | SITEMAP) and await self.sitemaps.read(link, fetched.body):
            self.politeness.recovered(ticket)
            self.counts["larbin/sitemaps"] += 1
            return Done(Record(status=status))
        kind = fetched.content_type.lower()
        is_named_text = link.flags & SEED and kind.startswith("text/plain")
        if fetched.is_unread or not (is_wanted(kind, self.page_types) or is_named_text):
            raise FetchError(Reason.BAD_TYPE, kind, status=status)
        return await self._page(ticket, link, fetched, earlier)

    async def _page(self, ticket: Ticket, link: Link, fetched: Fetched, earlier: Record | None) -> Outcome:
        # Each pause lets other pages come to the same step. Code that runs many times in a row stays in
        # the processor's cache, which saves a sixth of the time.
        await self.slices.next_turn()
        document = read(link.url, fetched.headers, fetched.body, self.pages.wanted)
        self.politeness.recovered(ticket)
        if document.refresh and (target := self._refresh_target(link, document)):
            if document.refresh[0] <= LONGEST_REFRESH:
                outcome = await self._moved(ticket, link, fetched, target, earlier)
                self.follow(link, document)
                return outcome
            document.hrefs.append(target)
            if document.texts is not None:
                document.texts.append("")
        self.follow(link, document)
        self.politeness.release(ticket)
        if link.again:
            return Done(Record(status=fetched.status))
        await self.slices.next_turn()
        page = self.pages.make(link, fetched, document)
        page.digest = hash128(fetched.body)
        record = self.digests.record_of(page, fetched, page.digest)
        if self.refresh:
            if not (change := self.digests.change(earlier, record)):
                return self._unchanged(link, record)
            page["change"] = change
            self.counts[f"larbin/refresh/{change}"] += 1
        await self.project.deliver(ticket, page)
        if ticket.error and ticket.error.reason is not Reason.DUPLICATE:
            raise ticket.error
        return Done(record, is_page=True, error=ticket.error)

    def _refresh_target(self, link: Link, document: Document) -> str | None:
        is_followed = document.refresh and self.options.scrapy.follows_refresh
        target = document.base.resolve(document.refresh[1]) if document.refresh and is_followed else None
        return target if target and not self._is_same(link, target) else None

    def _is_same(self, link: Link, url: str) -> bool:
        return self.follower.key_of(link, url) == self.follower.key_of(link, link.url)

    def follow(self, link: Link, document: Document) -> None:
        options, followed = self.options, set()
        if options.scope != "seeds" and not (
            options.scrapy.obeys_robots and "nofollow" in document.directives
        ):
            followed.add("link")
            self.follower.follow(link, document)
            if options.images:
                followed.add("image")
                images = [href for kind, href, _ in document.references if kind == "image"]
                self.follower.follow(link, replace(document, hrefs=images, texts=None))
        if self.audit and document.is_html:
            self.audit.add_page(link, document, followed)

    async def _moved(
        self, ticket: Ticket, link: Link, fetched: Fetched, target: str | None, earlier: Record | None
    ) -> Moved:
        self.politeness.recovered(ticket)
        if not target:
            raise FetchError(Reason.BAD_REDIRECT, "no http(s) URL to go to", status=fetched.status)
        error = self.redirects.follow(ticket.entry, link, fetched, target)
        if error and error.reason is Reason.BAD_REDIRECT:
            raise error
        is_gone = not self._is_same(link, target) and await self._is_gone(ticket, link, fetched, earlier)
        return Moved(target, fetched.status, error, is_gone)

    def _unchanged(self, link: Link, record: Record) -> Done:
        """It never reaches the pipeline, which must still know its copies."""
        self.counts["larbin/refresh/unchanged"] += 1
        self.duplicates.remember(link.host, int(record["body"], 16))
        return Done(record, is_page=True)

    async def _is_gone(self, ticket: Ticket, link: Link, fetched: Fetched, earlier: Record | None) -> bool:
        """Write that it is, if so. Only the server's word counts: never an outage, robots.txt or a budget."""
        if fetched.status not in GONE or not earlier or link.again:
            return False
        page = self.pages.make(link, fetched, Document(link.url))
        page["change"], page.fetched = "gone", None
        self.counts["larbin/refresh/gone"] += 1
        await self.project.deliver(ticket, page)
        return True
