"""Drop seen requests as they leave the spider, which saves their way through Scrapy to the dupefilter."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.utils.misc import load_object

from larbinpack.job.in_flight import current_flight
from larbinpack.scrapy_ext import watchers
from larbinpack.scrapy_ext.dupefilter import BitTableDupeFilter
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.scheduler import FourQueueScheduler
from larbinpack.scrapy_ext.settings import has_own

# With any of these, a request that has been seen is logged, counted or changed on its way.
_ACT_ON_EVERY_REQUEST = ("DUPEFILTER_DEBUG", "DEPTH_STATS_VERBOSE")
_BEYOND_THE_URL = frozenset({"skip_dupefilter_once", "verbatim_url", "download_handler", "download_slot"})


class SeenFilterMiddleware:
    """Does nothing where anything of the project could see or change the requests that it would drop."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._project, settings = crawler, project_of(crawler), crawler.settings
        if (
            load_object(settings["SCHEDULER"]) is not FourQueueScheduler
            or load_object(settings["DUPEFILTER_CLASS"]) is not BitTableDupeFilter
            or has_own(settings, "SPIDER_MIDDLEWARES")
            or any(map(settings.getbool, _ACT_ON_EVERY_REQUEST))
            or settings.getlist("STICKY_META_KEYS")
            or self._project.key_of_url
        ):
            raise NotConfigured
        self._counts, self._depth_limit = self._project.job.supervisor.counts, settings.getint("DEPTH_LIMIT")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_spider_output(self, response: Response | None, result: Iterable[Any]) -> Iterator[Any]:
        return filter(self._test_for(response), result)

    async def process_spider_output_async(
        self, response: Response | None, result: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        passes = self._test_for(response)
        async for output in result:
            if passes(output):
                yield output

    def _test_for(self, response: Response | None) -> Callable[[Any], bool]:
        flight, counts = current_flight.get(), self._counts
        has_seen = flight and flight.has_seen
        is_deepest = response and 0 < self._depth_limit <= response.meta.get("depth", 0)
        scheduling = (signals.request_scheduled, signals.request_dropped)
        if not has_seen or is_deepest or watchers.has_listeners(self._crawler, *scheduling):
            return lambda output: True
        is_first = True

        def passes(output: Any) -> bool:
            nonlocal is_first
            if type(output) is not Request or output.dont_filter or output.method != "GET" or output.body:
                return True
            if is_first:  # it keeps request_depth_max right
                is_first = False
                return True
            if _BEYOND_THE_URL.isdisjoint(output.meta) and output.url[:4] == "http" and has_seen(output.url):
                counts["dupefilter/filtered"] += 1
                return False
            return True

        return passes
