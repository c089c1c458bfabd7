"""Larbin's bit table as a Scrapy dupefilter."""

from __future__ import annotations

import logging
from typing import Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter

from larbinpack.components.job import Job
from larbinpack.components.lifetime import Lifetime
from larbinpack.components.private.slots import slot_name

logger = logging.getLogger(__name__)


class BitTableDupeFilter(BaseDupeFilter):
    """Remembers requests in about ten bytes each, and wrongly drops at most one in a billion."""

    def __init__(self, crawler: Crawler) -> None:
        self._job = Job.of(crawler)
        self._cycle = Lifetime.of(crawler).cycle
        self._debug = crawler.settings.getbool("DUPEFILTER_DEBUG")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def request_seen(self, request: Request) -> bool:
        shard = self._job.shard_for(slot_name(request))
        return shard is not None and not shard.urls.add(self._job.keys.of_request(request))

    def log(self, request: Request, spider: Spider) -> None:
        self._job.counts["dupefilter/filtered"] += 1
        if self._debug:
            logger.debug("Filtered duplicate request: %s", request, extra={"spider": spider})

    def close(self, reason: str) -> None:
        self._cycle.publish_stats()
