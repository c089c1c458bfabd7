"""Queue a seed host's sitemaps, and what they list, behind its linked pages."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from itertools import islice

from larbinpack.extract import sitemaps
from larbinpack.extract.document import Document
from larbinpack.options import Options
from larbinpack.policy.follow import AFTER_LINKS, Follower
from larbinpack.policy.link import PRIVATE, SEED, SITEMAP, Link
from larbinpack.policy.link_filter import LinkFilter
from larbinpack.urls.parse import Base, split
from larbinpack.urls.reach import Reach

SLICE = 1000


class SitemapLinks:
    def __init__(self, options: Options, link_filter: LinkFilter, follower: Follower) -> None:
        self._filter, self._follower, self._is_on = link_filter, follower, options.sitemaps
        if self._is_on is None:
            self._is_on = not link_filter.limits_depth and options.scope != "seeds"

    def queue_named(self, seed: Link, named: list[str], reach: Reach) -> None:
        """``named`` are the sitemaps in the seed's robots.txt, and ``reach`` is that of its answer."""
        if self._is_on or split(seed.url)[1] == "/robots.txt":
            flags = SITEMAP | (seed.flags & PRIVATE if reach >= Reach.PRIVATE else 0)
            for url in filter(None, map(Base(seed.url).resolve, named)):
                self._follower.offer(Link(url, 0, 0, seed.url, *seed.owner, flags), AFTER_LINKS)

    async def read(self, link: Link, body: bytes) -> bool:
        """Queue what is listed. False if the link was not named as a sitemap, and is none."""
        data, base = sitemaps.unpack(body), Base(link.url)
        if not (link.flags & SITEMAP or sitemaps.is_sitemap(data)):
            return False
        root = self._filter.scope.root_of(link.url, whole_site=True) if link.flags & SEED else link.root
        source = Link(
            link.url, link.depth, 0, None, link.seed, link.tag, root, SITEMAP | link.flags & PRIVATE
        )
        entries = sitemaps.listed_in(data)
        while batch := list(islice(entries, SLICE)):
            pages = [entry.url for entry in batch if not entry.is_sitemap]
            self._follower.follow(source, Document(link.url, hrefs=pages), AFTER_LINKS)
            for entry in batch:
                if (
                    entry.is_sitemap
                    and link.nesting < sitemaps.MAX_NESTING
                    and (url := base.resolve(entry.url))
                ):
                    nested = replace(source, url=url, referrer=link.url, nesting=link.nesting + 1)
                    self._follower.offer(nested, AFTER_LINKS)
            await asyncio.sleep(0)
        return True
