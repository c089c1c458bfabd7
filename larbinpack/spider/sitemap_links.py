"""Queue a seed host's sitemaps, and what they list, behind its linked pages."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from itertools import islice

from scrapy.http import Response

from larbinpack.components.job import Job
from larbinpack.components.robots import RobotsBook
from larbinpack.extract import sitemaps
from larbinpack.spider.follow import AFTER_LINKS, Follower
from larbinpack.spider.link import PRIVATE, SEED, SITEMAP, Link
from larbinpack.urls.parse import Base, split

SLICE = 1000


class SitemapLinks:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._job, self._follower, self._book = job, follower, RobotsBook.of(job.crawler)
        self._is_on = job.options.sitemaps
        if self._is_on is None:
            self._is_on = not follower.sieve.limits_depth and job.options.scope != "seeds"

    def queue_those_of(self, seed: Link) -> None:
        origin, path = split(seed.url)
        if (self._is_on or path == "/robots.txt") and (rules := self._book.rules(origin)):
            for url in filter(None, map(Base(seed.url).resolve, rules.sitemaps)):
                link = Link(url, 0, 0, seed.url, *seed.owner, SITEMAP | seed.flags & PRIVATE)
                self._follower.offer(link, AFTER_LINKS)

    @staticmethod
    def found_in(link: Link, response: Response) -> bytes | None:
        """The sitemap, if the link was named as one or a seed turns out to be one."""
        data = sitemaps.unpack(response.body)
        return data if link.flags & SITEMAP or sitemaps.is_sitemap(data) else None

    async def queue_listed(self, link: Link, data: bytes) -> None:
        follower, base, entries = self._follower, Base(link.url), sitemaps.listed_in(data)
        nesting = link.site_depth  # for a sitemap, that counts the indexes above it
        root = follower.sieve.scope.root_of(link.url, whole_site=True) if link.flags & SEED else link.root
        source = Link(
            link.url, link.depth, 0, None, link.seed, link.tag, root, SITEMAP | link.flags & PRIVATE
        )
        self._job.counts["larbin/sitemaps"] += 1
        while batch := list(islice(entries, SLICE)):
            pages = [entry.url for entry in batch if not entry.is_sitemap]
            follower.follow(source, base, link.url, pages, None, AFTER_LINKS)
            for entry in batch:
                if entry.is_sitemap and nesting < sitemaps.MAX_NESTING and (url := base.resolve(entry.url)):
                    follower.offer(
                        replace(source, url=url, referrer=link.url, site_depth=nesting + 1), AFTER_LINKS
                    )
            await asyncio.sleep(0)
