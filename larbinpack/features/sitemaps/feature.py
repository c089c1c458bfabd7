"""Queue a seed host's sitemaps, and what they list, behind its linked pages.

A seed's robots.txt names them, or else the usual address is guessed. Each is a link of its own kind, so it
waits its turn, is retried and survives a kill as a page does.
"""

import asyncio
import logging
import re
from dataclasses import replace

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract import sitemaps
from larbinpack.extract.document import Document
from larbinpack.extract.pool import Readers
from larbinpack.job.job import Job
from larbinpack.job.kinds import GUESSED_SITEMAP, SITEMAP
from larbinpack.job.link import PRIVATE, SEED, Link
from larbinpack.job.outcomes import Done, Outcome
from larbinpack.stores.tables import Record
from larbinpack.urls.parse import Base, split
from larbinpack.urls.reach import Reach

logger = logging.getLogger("larbinpack")

SITEMAP_TYPES = (
    "text/",
    *(f"application/{name}" for name in ("xml", "rss", "atom", "rdf", "gzip", "x-gzip")),
)
_may_be_sitemap = re.compile(r"\.(xml|gz|txt)(\?|$)|sitemap", re.IGNORECASE).search
SLICE = 1000
READ_IN_LINE = 20_000  # bytes, if they are not packed


class Sitemaps(Feature):
    """It is always there, since any seed may turn out to be a sitemap."""

    kinds = (SITEMAP, GUESSED_SITEMAP)

    def __init__(self, job: Job, follower: Follower, readers: Readers) -> None:
        options, self._counts, self._follower, self._readers = job.options, job.counts, follower, readers
        self._filter = link_filter = follower.filter
        self._max_size = max(options.scrapy.max_size, sitemaps.MAX_BYTES)
        self._is_on = options.sitemaps
        if self._is_on is None:
            self._is_on = not link_filter.limits_depth and options.scope != "seeds"
        has_budget = options.max_pages or options.max_host_pages
        self._guesses = self._is_on and options.scope in ("site", "domain") and not has_budget

    def prepare(self, visit: Visit) -> None:
        visit.request.accept, visit.request.max_size = ("",), self._max_size

    async def handle(self, visit: Visit) -> Outcome:
        if done := await self._read(visit):
            return done
        raise FetchError(Reason.BAD_TYPE, "it is no sitemap", status=visit.fetched.status)

    async def before_fetch(self, visit: Visit) -> None:
        if visit.link.flags & SEED and _may_be_sitemap(visit.link.url):
            self.prepare(visit)
        elif visit.link.flags & SEED:
            visit.request.accept += SITEMAP_TYPES

    async def after_fetch(self, visit: Visit) -> Outcome | None:
        return (
            await self._read(visit) if visit.link.flags & SEED and 200 <= visit.fetched.status < 300 else None
        )

    async def finished(self, visit: Visit, outcome: Outcome) -> Outcome:
        if visit.link.flags & SEED:
            if visit.robots and visit.robots.rules.sitemaps:
                self._queue_named(visit.link, visit.robots.rules.sitemaps, visit.robots.reach)
            elif isinstance(outcome, Done) and outcome.is_page:
                self._queue_guess(visit.link)
        return outcome

    def _queue_named(self, seed: Link, named: list[str], reach: Reach) -> None:
        """``named`` are the sitemaps in the seed's robots.txt, and ``reach`` is that of its answer."""
        if self._is_on or split(seed.url)[1] == "/robots.txt":
            flags = SITEMAP.flags | (seed.flags & PRIVATE if reach >= Reach.PRIVATE else 0)
            for url in filter(None, map(Base(seed.url).resolve, named)):
                self._follower.offer(Link(url, 0, 0, seed.url, *seed.owner, flags), AFTER_LINKS)

    def _queue_guess(self, seed: Link) -> None:
        """For a seed that has given a page, and whose robots.txt names no sitemap."""
        if self._guesses:
            url, flags = split(seed.url)[0] + "/sitemap.xml", GUESSED_SITEMAP.flags | seed.flags & PRIVATE
            self._follower.offer(Link(url, 0, 0, seed.url, *seed.owner, flags), AFTER_LINKS - 10)

    async def _read(self, visit: Visit) -> Done | None:
        """Queue what is listed. None if it is no sitemap."""
        link, body, record = visit.link, visit.fetched.body, Record(status=visit.fetched.status)
        if (link.flags & SEED or link.kind.is_optional) and not sitemaps.is_sitemap(body):
            return None
        is_small = len(body) <= READ_IN_LINE and not body.startswith(b"\x1f\x8b")
        if (
            sitemap := sitemaps.read(body) if is_small else await self._readers.run(sitemaps.read, body)
        ) is None:
            return None
        visit.listing = sitemap
        root = self._filter.scope.root_of(link.url, whole_site=True) if link.flags & SEED else link.root
        source = Link(
            link.url, link.depth, 0, None, link.seed, link.tag, root, SITEMAP.flags | link.flags & PRIVATE
        )
        problems, base = [*sitemap.problems], Base(link.url)
        if sitemap.sitemaps and link.nesting >= sitemaps.MAX_NESTING:
            problems.append(f"the sitemaps that it lists are nested more than {sitemaps.MAX_NESTING} deep")
        for at in range(0, max(len(sitemap.pages), len(sitemap.sitemaps)), SLICE):
            self._follower.follow(
                source, Document(link.url, hrefs=sitemap.pages[at : at + SLICE]), AFTER_LINKS
            )
            listed = sitemap.sitemaps[at : at + SLICE] if link.nesting < sitemaps.MAX_NESTING else ()
            for url in filter(None, map(base.resolve, listed)):
                self._follower.offer(
                    replace(source, url=url, referrer=link.url, nesting=link.nesting + 1), AFTER_LINKS
                )
            await asyncio.sleep(0)
        self._counts["larbin/sitemaps"] += 1
        if problems:
            self._counts["larbin/sitemap_problems"] += 1
            logger.warning("The sitemap %s could be read only in part: %s", link.url, "; ".join(problems))
            record["lacks"] = "; ".join(problems)
        return Done(record)
