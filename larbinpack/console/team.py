"""What the workers of a job know of each other: their figures, and whether to pause."""

from __future__ import annotations

import asyncio
from typing import Self, cast

from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.components.hosts import one_per_crawler
from larbinpack.components.job import Job
from larbinpack.console.monitor import INTERVAL, Monitor
from larbinpack.console.status import STATUS, Status, with_losses
from larbinpack.stores.base import Store


def live_workers(store: Store) -> list[str]:
    """The tokens of those who answer the roll call of a shared store."""
    from larbinpack.stores.fleet import Fleet
    from larbinpack.stores.redis import RedisStore

    return list(Fleet(cast(RedisStore, store)).workers())


class Team:
    """A lone process is a team of one."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job, self._monitor = crawler, Job.of(crawler), Monitor.of(crawler)
        self._others: dict[str, Status] = {}
        self._live: list[str] = []
        self._is_paused = False
        if self._job.store.shared:
            crawler.signals.connect(self._opened, signals.spider_opened)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def runs(self) -> list[Status]:
        """This run, and every worker's that was live at some time during it."""
        own = self._monitor.token
        return with_losses(self._others | {own: self._monitor.status}, [own, *self._live])

    def pause(self, paused: bool) -> None:
        """A pause names the workers that were there, and ends with the last of them."""
        if self._job.store.shared:
            self._job.note("job", "paused", [self._monitor.token, *self._live] if paused else [])
        self._obey(paused)

    def _obey(self, paused: bool) -> None:
        self._is_paused, engine = paused, self._crawler.engine
        engine.pause() if paused else engine.unpause()
        self._job.wake()
        self._monitor.sample()

    def _opened(self) -> None:
        self._task = self._job.spawn(self._keep_in_touch())
        self._crawler.signals.connect(self._closed, signals.spider_closed)

    def _closed(self) -> None:
        self._task.cancel()

    async def _keep_in_touch(self) -> None:
        job, own, is_watched = self._job, self._monitor.token, self._job.options.status_port is not None
        while True:
            (pausers,) = await job.recall("job", ["paused"])
            before = self._live
            if pausers or is_watched:
                self._live = await job.ask(live_workers, job.store)
                (pausers,) = await job.recall("job", ["paused"])  # the operator may have been quicker
            if (paused := not {own, *self._live}.isdisjoint(pausers or ())) != self._is_paused:
                self._obey(paused)
            # Those who have just left have a last word.
            if is_watched and (tokens := list({*before, *self._live} - {own})):
                notes = await job.recall(STATUS, tokens)
                self._others |= {token: note for token, note in zip(tokens, notes, strict=True) if note}
            await asyncio.sleep(INTERVAL)
