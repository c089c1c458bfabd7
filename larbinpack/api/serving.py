"""The crawl's end of ``crawl()``: a process that runs the spider and hands its pages to the caller."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import time
import warnings
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.exceptions import DropItem, ScrapyDeprecationWarning
from scrapy.settings import Settings

from larbinpack.api.caller import Caller
from larbinpack.api.messages import Ended
from larbinpack.api.shorthand import ADDON
from larbinpack.errors import UNWRITTEN, FetchError, JobError
from larbinpack.job.in_flight import when_acknowledged
from larbinpack.job.summing import INCOMPLETE
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.spider import LarbinSpider

AHEAD = 32  # with this many pages waiting for the caller, no further request is sent
LEAVING = 5.0  # how long the call before this one may take to close the same job
SETTLING = 2.0
LAST = 1_000_000  # among the pipelines


class HandOver:
    """The last item pipeline. It returns once the caller has come back for the page after this one."""

    caller: Caller

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job = crawler, project_of(crawler).job
        self._waiting: deque[asyncio.Future[bool]] = deque()
        self._unsettled = 0  # pages that the caller is done with, and the job not yet
        self._holds_back = self._is_stopped = False
        self._job.supervisor.on_stop.append(self._withdraw)
        if self.caller.order.wants_failures:
            self._job.gaps.on_failure.append(self._failed)
        crawler.signals.connect(self._started, signals.engine_started)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: Any) -> Any:
        if not self._is_stopped:
            self._waiting.append(taken := asyncio.get_running_loop().create_future())
            self.caller.send(item)
            if len(self._waiting) >= AHEAD and not self._crawler.engine.paused:
                self._holds_back = True
                self._crawler.engine.pause()
            if await taken:
                when_acknowledged(self._settled)
                return item
        raise DropItem("the crawl has stopped", log_level="DEBUG")

    def _settled(self, is_acknowledged: bool) -> None:
        self._unsettled -= 1

    def _failed(self, error: FetchError) -> None:
        if error.reason not in UNWRITTEN:
            self.caller.send(error)

    def _started(self) -> None:
        self._job.supervisor.spawn(self._stop_when_left())

    def _release(self, count: int) -> None:
        for _ in range(min(count, len(self._waiting))):
            if not (taken := self._waiting.popleft()).done():
                self._unsettled += 1
                taken.set_result(True)
        if self._holds_back and len(self._waiting) <= AHEAD // 2:
            self._holds_back = False
            self._crawler.engine.unpause()
            self._job.supervisor.engine.wake()

    async def _stop_when_left(self) -> None:
        await self.caller.listen(self._release)
        deadline = time.monotonic() + SETTLING
        while self._unsettled and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        self._job.supervisor.stop("shutdown")

    def _withdraw(self) -> None:
        """The links of these pages have been withdrawn, so they stay queued."""
        self._is_stopped = True
        while self._waiting:
            if not (taken := self._waiting.popleft()).done():
                taken.set_result(False)


def _crawl(caller: Caller) -> Ended:
    settings = Settings({"BOT_NAME": "larbinpack"})
    settings.setdict(caller.order.settings, "cmdline")
    settings.setdict({"LOG_ENABLED": False, "LOG_LEVELS": {"scrapy": "WARNING"}}, "project")
    settings["ADDONS"][ADDON] = 100
    settings["ITEM_PIPELINES"][HandOver] = LAST
    HandOver.caller = caller
    if jobdir := settings["JOBDIR"]:
        _wait_for_the_last_call(jobdir)
    process = AsyncCrawlerProcess(settings)
    logging.root.addHandler(caller)
    crawler = process.create_crawler(LarbinSpider)
    crawling = process.crawl(crawler, **caller.order.arguments)
    process.start(install_signal_handlers=False)  # a signal must not look like the crawl's end
    if error := crawling.exception():
        return Ended(str(error) if isinstance(error, JobError) else repr(error))
    job = project_of(crawler).job
    summary, code = job.summary, job.supervisor.exit_code
    if summary and code in (0, INCOMPLETE):
        return Ended(summary.headline if code else None, summary)
    return Ended(job.supervisor.failure or caller.last_error or "the crawl has failed", summary)


def _wait_for_the_last_call(jobdir: str) -> None:
    """An ``async for`` that was left stops its crawl in the background, and may not have finished."""
    with suppress(OSError):  # the job itself says what is wrong
        lock = FileLock(Path(jobdir, "larbin.call"))
        lock.acquire(timeout=LEAVING)
        atexit.register(lock.release)


def main() -> None:
    # Nothing else may read or write the pipes.
    orders, to = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warnings.simplefilter("ignore", ScrapyDeprecationWarning)
    caller = Caller(to, orders)
    caller.end(_crawl(caller))


if __name__ == "__main__":
    main()
