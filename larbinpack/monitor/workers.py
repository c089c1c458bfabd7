"""What the runs and workers of a job know of each other: their figures, and whether to pause."""

import asyncio
import logging
from typing import cast

from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.job.job import Job
from larbinpack.monitor.monitor import INTERVAL, Monitor
from larbinpack.monitor.status import Status, with_losses
from larbinpack.stores.base import Store
from larbinpack.stores.tables import IS_PAUSED, STATUS

logger = logging.getLogger("larbinpack")


def live_workers(store: Store) -> list[str]:
    """The tokens of those who answer the roll call of a shared store."""
    from larbinpack.stores.redis import RedisStore
    from larbinpack.stores.roster import Roster

    return list(Roster(cast(RedisStore, store)).workers())


class WorkerStatuses:
    def __init__(self, crawler: Crawler, job: Job, monitor: Monitor) -> None:
        self._crawler, self._job, self._monitor = crawler, job, monitor
        self._is_watched = job.options.status_port is not None
        self._others: dict[str, Status] = dict(job.store.rows(STATUS)) if self._is_watched else {}
        self._live: list[str] = []
        self._met = {monitor.token}
        self._is_paused = bool(job.store.value(IS_PAUSED))
        if job.store.durable:
            crawler.signals.connect(self._opened, signals.spider_opened)

    def runs(self) -> list[Status]:
        """All that the job has had."""
        own = self._monitor.token
        return with_losses(self._others | {own: self._monitor.status}, [own, *self._live])

    def present(self) -> list[Status]:
        """This run, and every worker's that was live at some time during it."""
        own = self._monitor.token
        runs = {token: each for token, each in self._others.items() if token in self._met}
        return with_losses(runs | {own: self._monitor.status}, [own, *self._live])

    def pause(self, paused: bool) -> None:
        self._job.tables.put_value(IS_PAUSED, paused)
        self._obey(paused)

    def _obey(self, paused: bool) -> None:
        self._is_paused, engine = paused, self._crawler.engine
        if paused:
            engine.pause()
        else:
            engine.unpause()
        self._job.supervisor.engine.wake()
        self._monitor.sample()

    def _opened(self) -> None:
        if self._is_paused:
            logger.warning("The job is paused. To go on, use the status page or: larbinpack resume")
            self._obey(paused=True)
        self._task = self._job.supervisor.spawn(self._keep_in_touch())
        self._crawler.signals.connect(self._closed, signals.spider_closed)

    def _closed(self) -> None:
        self._task.cancel()

    async def _keep_in_touch(self) -> None:
        while True:
            paused = bool(await self._job.tables.get_value(IS_PAUSED))
            if paused != self._is_paused:
                logger.info("The job is %s", "paused" if paused else "resumed")
                self._obey(paused)
            if self._is_watched and self._job.store.has_workers:
                await self._hear_the_others()
            await asyncio.sleep(INTERVAL)

    async def _hear_the_others(self) -> None:
        tables = self._job.tables
        live = await tables.call(live_workers, tables.store)
        tokens = list(
            {*live, *self._live} - {self._monitor.token}
        )  # those who have just left have a last word
        rows = await tables.get(STATUS, tokens)
        self._others |= {token: row for token, row in zip(tokens, rows, strict=True) if row}
        self._live = live
        self._met.update(live)
