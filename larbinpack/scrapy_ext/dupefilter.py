"""Larbin's bit table as a Scrapy dupefilter."""

from __future__ import annotations

import logging
from typing import Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.utils.request import referer_str

from larbinpack.scrapy_ext.project import project_of

logger = logging.getLogger(__name__)


class BitTableDupeFilter(BaseDupeFilter):
    """Remembers requests in about ten bytes each, and wrongly drops at most one in a billion."""

    def __init__(self, crawler: Crawler) -> None:
        self._project = project_of(crawler)
        self._job, self._debug = self._project.job, crawler.settings.getbool("DUPEFILTER_DEBUG")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def request_seen(self, request: Request) -> bool:
        shard = self._job.queue.shard_for(self._project.slot_of(request))
        return shard is not None and not shard.urls.add(self._project.key_of(request))

    def log(self, request: Request, spider: Spider) -> None:
        self._job.supervisor.stats.inc_value("dupefilter/filtered")
        if self._debug:
            about = (request, referer_str(request))
            logger.debug("Filtered duplicate request: %s (referer: %s)", *about, extra={"spider": spider})

    def close(self, reason: str) -> None:
        self._job.committer.publish_stats()
