"""Carry a link from its turn to its outcome: a page, a redirect, another try or a failure."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from larbinpack.crawl.budgets import Budgets, PageBudget, Undecided
from larbinpack.crawl.digests import digest_of_body
from larbinpack.crawl.page import Page
from larbinpack.crawl.page_links import PageLinks
from larbinpack.crawl.reading import Reading, what_it_lacks
from larbinpack.crawl.redirects import REDIRECTS, Redirects
from larbinpack.crawl.requests import RequestMaker
from larbinpack.crawl.retries import Retries
from larbinpack.crawl.writing import Writing
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.challenges import challenge_in
from larbinpack.extract.document import Document
from larbinpack.extract.login_pages import is_login_form, is_login_url
from larbinpack.features.assets.feature import Assets
from larbinpack.features.audit.checks import Checks
from larbinpack.features.login.feature import Logins
from larbinpack.features.refresh.feature import Refresh
from larbinpack.features.sitemaps.feature import SitemapLinks
from larbinpack.fetch.dispatch import Dispatcher
from larbinpack.fetch.fetcher import Fetcher
from larbinpack.fetch.politeness import Politeness
from larbinpack.fetch.robots import Robots
from larbinpack.job.in_flight import InFlight
from larbinpack.job.link import CHECK, PRIVATE, SEED, SITEMAP, Link
from larbinpack.job.outcomes import Done, Failed, Held, Later, Moved, Outcome
from larbinpack.job.timing import now
from larbinpack.net.budget import ByteBudget
from larbinpack.net.guard import reach_after
from larbinpack.net.messages import Fetched, is_wanted
from larbinpack.net.slices import TimeSlices
from larbinpack.options import Options
from larbinpack.stores.tables import Record
from larbinpack.urls.parse import Base, split
from larbinpack.urls.reach import Reach

if TYPE_CHECKING:
    from larbinpack.features.render.feature import Renderer

# An item takes five times its body's memory until it is written, so only a few are made in one turn.
WRITING_SECONDS_PER_BYTE = 1e-8
LONGEST_REFRESH = 5  # a meta refresh that waits longer leaves a page that is meant to be read


@dataclass(kw_only=True)
class Visitor:
    options: Options
    counts: dict[str, int]
    slices: TimeSlices
    dispatcher: Dispatcher
    politeness: Politeness
    robots: Robots
    budgets: Budgets
    bytes_under_way: ByteBudget
    requests: RequestMaker
    refresh: Refresh | None
    fetcher: Fetcher
    retries: Retries
    redirects: Redirects
    sitemaps: SitemapLinks
    reading: Reading
    page_links: PageLinks
    assets: Assets
    checks: Checks
    writing: Writing
    logins: Logins
    renderer: Renderer | None

    async def visit(self, flight: InFlight, link: Link) -> Outcome:
        """May raise Requeued, or JobError."""
        url, charged, outcome = link.url, list[PageBudget](), None
        try:
            if flight.refusal:
                raise flight.refusal
            self.logins.actions.admit(link)
            has_sitemaps = await self._obey_robots(flight, link)
            if self.budgets.any:
                charged = await self.budgets.charge(link)
            request = self.requests.make(link)
            earlier = await self.refresh.prepare(request, link) if self.refresh else None
            with self.bytes_under_way.share() as request.share:
                fetched = await self.fetcher.fetch(request, flight.target, flight)
                self.dispatcher.downloaded(flight)
                outcome = await self._handle(flight, link, fetched, earlier)
            if link.flags & SEED and isinstance(outcome, Done) and outcome.is_page and not has_sitemaps:
                self.sitemaps.queue_guess(link)
        except Undecided:
            return Later(replace(link, due=now() + 0.25))
        except FetchError as error:
            is_held = error.reason in (Reason.OVER_BUDGET, Reason.ACTS)
            outcome = Held(error) if is_held else await self.retries.after(flight, link, error)
        finally:
            self.redirects.answered(link)
            if charged:
                await self.budgets.settle(url, charged, is_used=isinstance(outcome, Done) and outcome.is_page)
        return outcome

    async def _obey_robots(self, flight: InFlight, link: Link) -> bool:
        """For a seed, also queue the sitemaps that robots.txt names, and say whether there are any."""
        origin, path = split(link.url)
        file = None
        if self.options.scrapy.obeys_robots:
            file = await self.robots.file_for(origin, flight.target)
        elif link.flags & SEED and self.options.sitemaps:
            with suppress(FetchError):
                file = await self.robots.file_for(origin, flight.target)
        if file and link.flags & SEED:
            self.sitemaps.queue_named(link, file.rules.sitemaps, file.reach)
        if file and self.options.scrapy.obeys_robots:
            self.robots.enforce(file, path)
        return bool(file and file.rules.sitemaps)

    async def _handle(
        self, flight: InFlight, link: Link, fetched: Fetched, earlier: Record | None
    ) -> Outcome:
        _arrived(link, fetched)
        status = fetched.status
        if file := fetched.file:
            flight.when_ended(lambda _: file.unlink(missing_ok=True))  # unless an output has moved it
        await self.logins.inspect(link, fetched)
        if status in REDIRECTS:
            return await self._redirected(flight, link, fetched, earlier)
        if status == 304 and earlier:
            self.politeness.recovered(flight)
            return self.writing.unchanged(link, earlier.copy())
        if (status != 200 or link.flags & (CHECK | SITEMAP)) and (
            challenge := challenge_in(status, fetched.headers, fetched.body)
        ):
            raise FetchError(Reason.BLOCKED, challenge, status=status)
        if not 200 <= status < 300:
            error = FetchError(Reason.HTTP_ERROR, f"status {status}", status=status)
            if await self.writing.write_if_gone(flight, link, fetched, earlier):
                return Failed(error, is_gone=True)
            raise error
        if link.flags & CHECK:
            self.politeness.recovered(flight)
            await self.checks.answered(link, fetched)
            return Done(Record(status=status))
        if (
            link.flags & (SEED | SITEMAP)
            and (record := await self.sitemaps.read(link, fetched.body)) is not None
        ):
            self.politeness.recovered(flight)
            return Done(record | Record(status=status))
        if link.flags & SITEMAP:
            raise FetchError(Reason.BAD_TYPE, "it is no sitemap", status=status)
        if fetched.is_unread or not is_wanted(fetched.content_type, self.requests.page_types(link)):
            if "/pdf" in fetched.content_type.lower():
                self.counts["larbin/skipped_pdfs"] += 1
            raise FetchError(Reason.BAD_TYPE, fetched.content_type.lower(), status=status)
        return await self._page(flight, link, fetched, earlier)

    async def _page(self, flight: InFlight, link: Link, fetched: Fetched, earlier: Record | None) -> Outcome:
        # Each pause lets other pages come to the same step. Code that runs many times in a row stays in
        # the processor's cache, which saves a sixth of the time.
        await self.slices.next_turn()
        # Under a budget, the host's next turn waits for this page's links and for its outcome, so that
        # the last place goes to the best link there is.
        release = None if self.budgets.any else partial(self.politeness.release, flight)
        document = await self.reading.read(
            fetched,
            self.logins.wanted(link, self.reading.wanted),
            after_crash=bool(flight.host_queue.shard.quiet_since),
            before_waiting=release,
        )
        plain, has_login = fetched, self.logins.applies_to(link)
        if self.renderer and self.renderer.wants(link, fetched, document):
            fetched, document = await self.renderer.render(flight, fetched, document)
            if fetched.status in REDIRECTS:
                return await self._redirected(flight, link, fetched, earlier)
        self.reading.count_gaps(fetched, document)
        if document.challenge:
            raise FetchError(Reason.BLOCKED, document.challenge, status=fetched.status)
        self.politeness.recovered(flight)
        if has_login:
            await self.logins.inspect_page(link, plain, fetched, document)
        elif (link.flags & SEED or link.hops) and _is_sent_to_login(link, fetched):
            raise FetchError(
                Reason.NEEDS_LOGIN, "it asks for a login: add cookies or header", status=fetched.status
            )
        moved, body_digest = (
            await self._refreshed(flight, link, fetched, document, earlier),
            digest_of_body(fetched),
        )
        if has_login:
            document = self.logins.actions.take_out(link, document)
        await self.slices.next_turn()
        await self.page_links.follow(link, document, body_digest)
        if release:
            release()
        if moved or (document.is_shell and "html" not in self.options.fields):
            self.assets.store_unwritten(fetched, link)
        if moved or link.again:
            return moved or Done(Record(status=fetched.status))
        await self.slices.next_turn(len(fetched.body) * WRITING_SECONDS_PER_BYTE)
        done = await self.writing.write(flight, link, fetched, document, body_digest, earlier)
        if document.cut and (lack := what_it_lacks(document)):
            done.record["lacks"] = lack
        return done

    async def _refreshed(
        self, flight: InFlight, link: Link, fetched: Fetched, document: Document, earlier: Record | None
    ) -> Moved | None:
        """A quick refresh is a redirect, and a slow one is one more link."""
        if document.frame and link.flags & SEED:  # elsewhere a frame is one more link
            document.refresh = 0, document.frame
        if not (document.refresh and self.options.scrapy.follows_refresh):
            return None
        delay, target = document.refresh[0], self.redirects.resolve(document.base, document.refresh[1])
        if not target or self.redirects.is_same(link, target):
            return None
        if delay <= LONGEST_REFRESH:
            return await self._moved(flight, link, fetched, target, earlier)
        document.hrefs.append(target)
        if document.texts is not None:
            document.texts.append("")
        return None

    async def _redirected(
        self, flight: InFlight, link: Link, fetched: Fetched, earlier: Record | None
    ) -> Moved:
        target = fetched.location and self.redirects.resolve(Base(link.url), fetched.location)
        return await self._moved(flight, link, fetched, target, earlier)

    async def _moved(
        self, flight: InFlight, link: Link, fetched: Fetched, target: str | None, earlier: Record | None
    ) -> Moved:
        self.politeness.recovered(flight)
        if not target:
            raise FetchError(Reason.BAD_REDIRECT, "no http(s) URL to go to", status=fetched.status)
        error = self.redirects.follow(flight.entry, link, fetched, target)
        if error and error.reason is Reason.BAD_REDIRECT:
            raise error
        is_elsewhere = not self.redirects.is_same(link, target)
        is_gone = is_elsewhere and await self.writing.write_if_gone(flight, link, fetched, earlier, target)
        return Moved(target, fetched.status, error, is_gone)

    async def adopt(self, link: Link, fetched: Fetched) -> Page:
        """Follow the links of an answer that a subclass has asked for itself, and make its page."""
        _arrived(link, fetched)
        document, digest = await self.reading.read(fetched), digest_of_body(fetched)
        self.reading.count_gaps(fetched, document)
        await self.page_links.follow(link, document, digest)
        page = self.writing.pages.make(link, fetched, document)
        page.digest = digest
        return page


def _is_sent_to_login(link: Link, fetched: Fetched) -> bool:
    """Without a login, a form is a page only for one who has asked for it."""
    return not is_login_url((link.redirects or [link.url])[0]) and is_login_form(fetched.body)


def _arrived(link: Link, fetched: Fetched) -> None:
    if fetched.url != link.url.partition("#")[0]:  # a middleware may have sent the request elsewhere
        link.url = fetched.url
    if link.flags & PRIVATE and reach_after(link.reach, link.host, fetched.address) is Reach.PUBLIC:
        link.flags &= ~PRIVATE
