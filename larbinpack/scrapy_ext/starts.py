"""A spider's start requests: which of them a job has had, and how fast they are taken."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any, Self

from scrapy import Spider
from scrapy.crawler import Crawler

from larbinpack.errors import JobError
from larbinpack.job.job import Job
from larbinpack.job.timing import now
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.settings import is_the_projects
from larbinpack.seen.table import BitTable
from larbinpack.stores.tables import START_ROUND
from larbinpack.urls.key import variant

LOOK_EVERY = 0.02
START_IS_OVER = object()  # a signal
_is_in_start: ContextVar[bool] = ContextVar("is_in_start", default=False)


def check_start(spider: Spider) -> None:
    method = getattr(spider, "start_requests", None)
    if not method or hasattr(Spider, "start_requests") or is_the_projects(spider.start):
        return
    # A spider of scrapy-redis also reads its key whenever it is idle.
    if not getattr(method, "__module__", "").startswith("scrapy_redis."):
        raise JobError(
            f"this Scrapy never calls {type(spider).__name__}.start_requests:"
            " rename it to 'async def start(self)'"
        )


class StartKeys:
    """Keys for start requests that skip the dupefilter, so that a resumed job does not repeat them.

    The second equal one is another request. So is each of them once the job has finished: a new round.
    """

    def __init__(self, job: Job) -> None:
        self._tables, self.round = job.tables, 0
        if job.store.durable and not job.has_links:
            # An earlier release did not store the round, and then only the empty queue tells.
            stored = job.store.value(START_ROUND) or (0, job.is_resumed and not any(job.store.lengths()))
            last, has_finished = stored
            self.round = last + 1 if has_finished else last
        self.start_over()

    def start_over(self) -> None:
        self._met = BitTable("starts", {}, 100_000)
        self._repeats: Counter[int] = Counter()
        self._tables.put_value(START_ROUND, (self.round, False))

    def finish(self) -> None:
        self._tables.put_value(START_ROUND, (self.round, True))

    def next_key(self, key: int) -> int:
        first = variant(key, f"start {self.round}" if self.round else "start")
        if not self._met.add(first):
            self._repeats[key] += 1
            return variant(first, self._repeats[key])
        self._met.changes()  # nothing of this table is stored
        return first


class LazyStartMiddleware:
    """Takes no more from a ``start()`` that asks ``engine.needs_backout()`` while plenty is queued.

    Such a spider waits for the downloader to have room. With our scheduler it mostly has, since
    requests wait for their hosts in the queue.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job = crawler, project_of(crawler).job
        self._is_lazy = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        engine = self._crawler.engine
        original = engine.needs_backout

        def needs_backout() -> bool:
            self._is_lazy |= _is_in_start.get()
            return original()

        engine.needs_backout = needs_backout  # type: ignore[method-assign]
        try:
            while True:
                while self._is_lazy and self._has_plenty():
                    await asyncio.sleep(LOOK_EVERY)
                _is_in_start.set(True)
                try:
                    output = await anext(start)
                except StopAsyncIteration:
                    return
                finally:
                    _is_in_start.set(False)
                yield output
        finally:
            engine.needs_backout = original  # type: ignore[method-assign]
            self._crawler.signals.send_catch_log(START_IS_OVER)

    def _has_plenty(self) -> bool:
        job, frontier = self._job, self._job.queue.frontier
        queued = sum(sum(shard.lengths) for shard in frontier.shards.values())
        is_plenty = queued >= 2 * job.options.scrapy.concurrency and frontier.has_work(now())
        return is_plenty and not job.supervisor.engine.is_closing()
