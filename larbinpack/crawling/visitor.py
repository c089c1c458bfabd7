"""Carry a link from its turn to its outcome: a page, a redirect, another try or a failure."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from larbinpack.crawling.budgets import Budgets, Undecided
from larbinpack.crawling.digests import digest_of_body
from larbinpack.crawling.downloads import Downloads, arrived
from larbinpack.crawling.feature import Features
from larbinpack.crawling.page import Page
from larbinpack.crawling.page_links import PageLinks
from larbinpack.crawling.reading import Reading
from larbinpack.crawling.redirects import REDIRECTS, Redirects
from larbinpack.crawling.retries import Retries
from larbinpack.crawling.visit import Visit
from larbinpack.crawling.writing import Writing
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.challenges import challenge_in
from larbinpack.fetch.politeness import Politeness
from larbinpack.job.outcomes import Done, Held, Later, Outcome
from larbinpack.job.timing import now
from larbinpack.net.messages import Fetched
from larbinpack.net.slices import TimeSlices

HOLDING = (Reason.OVER_BUDGET, Reason.ACTS)  # another run may allow it


@dataclass
class Visitor:
    slices: TimeSlices
    politeness: Politeness
    budgets: Budgets
    downloads: Downloads
    retries: Retries
    redirects: Redirects
    reading: Reading
    page_links: PageLinks
    writing: Writing
    features: Features

    async def visit(self, visit: Visit) -> Outcome:
        """May raise Requeued, or JobError."""
        url, outcome = visit.link.url, None
        try:
            if not (outcome := await self._prepare(visit)):
                with self.downloads.room_for_body() as visit.request.share:
                    await self.downloads.fetch(visit)
                    outcome = await self._unless_page(visit) or await self._page(visit)
        except Undecided:
            outcome = Later(replace(visit.link, due=now() + 0.25))
        except FetchError as error:
            outcome = (
                Held(error)
                if error.reason in HOLDING
                else await self.retries.after(visit.flight, visit.link, error)
            )
        finally:
            self.redirects.answered(visit.link)
            if visit.charged:
                await self.budgets.settle(
                    url, visit.charged, is_used=isinstance(outcome, Done) and outcome.is_page
                )
        for hook in self.features.finished:
            outcome = await hook(visit, outcome)
        return outcome

    async def _prepare(self, visit: Visit) -> Outcome | None:
        if visit.flight.refusal:
            raise visit.flight.refusal
        await self.downloads.obey_robots(visit)
        if self.budgets.any:
            visit.charged = await self.budgets.charge(visit.link)
        self.downloads.prepare(visit)
        if not (kind := visit.link.kind).is_crawled:
            self.features.of_kind(kind).prepare(visit)
        return await _first_outcome(self.features.before_fetch, visit)

    async def _unless_page(self, visit: Visit) -> Outcome | None:
        """The outcome of any answer that is not to be read as a page."""
        fetched, status, kind = visit.fetched, visit.fetched.status, visit.link.kind
        is_doubtful = status not in REDIRECTS and not (status == 200 and kind.is_crawled)
        if is_doubtful and (challenge := challenge_in(status, fetched.headers, fetched.body)):
            raise FetchError(Reason.BLOCKED, challenge, status=status)
        if not (outcome := await _first_outcome(self.features.after_fetch, visit)):
            if (status := visit.fetched.status) in REDIRECTS:
                outcome = self.redirects.follow_location(visit)
            elif not 200 <= status < 300:
                raise FetchError(Reason.HTTP_ERROR, f"status {status}", status=status)
            elif not kind.is_crawled:
                outcome = await self.features.of_kind(kind).handle(visit)
            else:
                self.downloads.check_type(visit)
                return None
        self.politeness.recovered(visit.flight)
        return outcome

    async def _page(self, visit: Visit) -> Outcome:
        # Each pause lets other pages come to the same step. Code that runs many times in a row stays in
        # the processor's cache, which saves a sixth of the time.
        await self.slices.next_turn()
        # Under a budget, the host's next turn waits for this page's links and for its outcome, so that
        # the last place goes to the best link there is.
        release = None if self.budgets.any else partial(self.politeness.release, visit.flight)
        is_suspect = bool(visit.flight.host_queue.shard.quiet_since)
        visit.document = await self.reading.read(
            visit.fetched, visit.wanted, after_crash=is_suspect, before_waiting=release
        )
        if not (outcome := await _first_outcome(self.features.after_parse, visit)):
            self.reading.accept(visit)
        self.politeness.recovered(visit.flight)
        if outcome:
            return outcome
        moved = self.redirects.follow_refresh(visit)
        await self._follow(visit)
        if release:
            release()
        if moved or visit.link.again:
            return self.writing.pass_over(visit, moved)
        await self.slices.next_turn(self.writing.later_cost(visit))
        self.writing.make(visit)
        return await _first_outcome(self.features.before_write, visit) or await self.writing.deliver(visit)

    async def _follow(self, visit: Visit) -> None:
        visit.body_digest = digest_of_body(visit.fetched)  # while reading has left it in the cache
        await self.slices.next_turn()
        await self.page_links.follow(visit)
        for hook in self.features.after_follow:
            await hook(visit)

    async def adopt(self, visit: Visit, fetched: Fetched) -> Page:
        """Follow the links of an answer that a subclass has asked for itself, and make its page."""
        arrived(visit, fetched)
        visit.document = await self.reading.read(fetched, visit.wanted)
        self.reading.count_gaps(fetched, visit.document)
        await self._follow(visit)
        page = self.writing.pages.make(visit.link, fetched, visit.document)
        page.digest = visit.body_digest
        return page


async def _first_outcome(
    hooks: list[Callable[[Visit], Awaitable[Outcome | None]]], visit: Visit
) -> Outcome | None:
    for hook in hooks:
        if outcome := await hook(visit):
            return outcome
    return None
