"""Queue a seed host's sitemaps, and what they list, behind its linked pages."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace

from larbinpack.crawl.follow import AFTER_LINKS, Follower
from larbinpack.crawl.link_filter import LinkFilter
from larbinpack.extract import sitemaps
from larbinpack.extract.document import Document
from larbinpack.extract.pool import Readers
from larbinpack.job.link import OPTIONAL, PRIVATE, SEED, SITEMAP, Link
from larbinpack.options import Options
from larbinpack.stores.tables import Record
from larbinpack.urls.parse import Base, split
from larbinpack.urls.reach import Reach

logger = logging.getLogger("larbinpack")

SLICE = 1000
READ_IN_LINE = 20_000  # bytes, if they are not packed


class SitemapLinks:
    def __init__(
        self,
        options: Options,
        link_filter: LinkFilter,
        follower: Follower,
        readers: Readers,
        counts: dict[str, int],
    ) -> None:
        self._filter, self._follower, self._readers, self._counts = link_filter, follower, readers, counts
        self._is_on = options.sitemaps
        if self._is_on is None:
            self._is_on = not link_filter.limits_depth and options.scope != "seeds"
        has_budget = options.max_pages or options.max_host_pages
        self._guesses = self._is_on and options.scope in ("site", "domain") and not has_budget

    def queue_named(self, seed: Link, named: list[str], reach: Reach) -> None:
        """``named`` are the sitemaps in the seed's robots.txt, and ``reach`` is that of its answer."""
        if self._is_on or split(seed.url)[1] == "/robots.txt":
            flags = SITEMAP | (seed.flags & PRIVATE if reach >= Reach.PRIVATE else 0)
            for url in filter(None, map(Base(seed.url).resolve, named)):
                self._follower.offer(Link(url, 0, 0, seed.url, *seed.owner, flags), AFTER_LINKS)

    def queue_guess(self, seed: Link) -> None:
        """For a seed that has given a page, and whose robots.txt names no sitemap."""
        if self._guesses:
            url, flags = split(seed.url)[0] + "/sitemap.xml", SITEMAP | OPTIONAL | seed.flags & PRIVATE
            self._follower.offer(Link(url, 0, 0, seed.url, *seed.owner, flags), AFTER_LINKS - 10)

    async def read(self, link: Link, body: bytes) -> Record | None:
        """Queue what is listed, and give the sitemap's record. None if it is no sitemap."""
        if link.flags & (SEED | OPTIONAL) and not sitemaps.is_sitemap(body):
            return None
        is_small = len(body) <= READ_IN_LINE and not body.startswith(b"\x1f\x8b")
        if (
            sitemap := sitemaps.read(body) if is_small else await self._readers.run(sitemaps.read, body)
        ) is None:
            return None
        root = self._filter.scope.root_of(link.url, whole_site=True) if link.flags & SEED else link.root
        source = Link(
            link.url, link.depth, 0, None, link.seed, link.tag, root, SITEMAP | link.flags & PRIVATE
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
        return Record(lacks="; ".join(problems)) if problems else Record()
