"""What the workers of a job know of each other: their figures, and whether to pause."""

from __future__ import annotations

import asyncio
from typing import cast

from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.crawl.run import Run
from larbinpack.monitor.monitor import INTERVAL, Monitor
from larbinpack.monitor.status import Status, with_losses
from larbinpack.stores.base import Store
from larbinpack.stores.tables import PAUSED, STATUS


def live_workers(store: Store) -> list[str]:
    """The tokens of those who answer the roll call of a shared store."""
    from larbinpack.stores.fleet import Fleet
    from larbinpack.stores.redis import RedisStore

    return list(Fleet(cast(RedisStore, store)).workers())


class WorkerStatuses:
    """For a lone process, its own."""

    def __init__(self, crawler: Crawler, run: Run, monitor: Monitor) -> None:
        self._crawler, self._run, self._monitor = crawler, run, monitor
        self._others: dict[str, Status] = {}
        self._live: list[str] = []
        self._is_paused = False
        if self._run.store.shared:
            crawler.signals.connect(self._opened, signals.spider_opened)

    def runs(self) -> list[Status]:
        """This run, and every worker's that was live at some time during it."""
        own = self._monitor.token
        return with_losses(self._others | {own: self._monitor.status}, [own, *self._live])

    def pause(self, paused: bool) -> None:
        """A pause names the workers that were there, and ends with the last of them."""
        if self._run.store.shared:
            self._run.tables.put_value(PAUSED, [self._monitor.token, *self._live] if paused else [])
        self._obey(paused)

    def _obey(self, paused: bool) -> None:
        self._is_paused, engine = paused, self._crawler.engine
        if paused:
            engine.pause()
        else:
            engine.unpause()
        self._run.supervisor.engine.wake()
        self._monitor.sample()

    def _opened(self) -> None:
        self._task = self._run.supervisor.spawn(self._keep_in_touch())
        self._crawler.signals.connect(self._closed, signals.spider_closed)

    def _closed(self) -> None:
        self._task.cancel()

    async def _keep_in_touch(self) -> None:
        tables, own, is_watched = (
            self._run.tables,
            self._monitor.token,
            self._run.options.status_port is not None,
        )
        while True:
            pausers = await tables.get_value(PAUSED)
            before = self._live
            if pausers or is_watched:
                self._live = await tables.call(live_workers, tables.store)
                pausers = await tables.get_value(PAUSED)  # the operator may have been quicker
            if (paused := not {own, *self._live}.isdisjoint(pausers or ())) != self._is_paused:
                self._obey(paused)
            # Those who have just left have a last word.
            if is_watched and (tokens := list({*before, *self._live} - {own})):
                rows = await tables.get(STATUS, tokens)
                self._others |= {token: row for token, row in zip(tokens, rows, strict=True) if row}
            await asyncio.sleep(INTERVAL)
