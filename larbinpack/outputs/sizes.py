"""Larbin's statistics of page sizes."""

from __future__ import annotations

import logging
from collections import Counter
from uuid import uuid4

from larbinpack.job.in_flight import when_acknowledged
from larbinpack.job.job import Job
from larbinpack.outputs.base import Capture, Output
from larbinpack.stores.tables import SIZES

logger = logging.getLogger("larbinpack")

BUCKETS, BUCKET_BYTES, BAR_WIDTH = 25, 4096, 40
FLOORS = range(0, BUCKETS * BUCKET_BYTES, BUCKET_BYTES)


class Sizes(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._total: Counter[str] = Counter()
        self._begin_row()

    def _begin_row(self) -> None:
        self._row, self._changed = uuid4().hex, False
        self._own: Counter[str] = Counter()

    async def open(self) -> None:
        await self._add_up()
        self.job.tables.before_commit.append(self._store)
        self.job.queue.on_reset.append(self._begin_row)
        self.job.on_end.append(self._conclude)

    async def write_page(self, page: Capture) -> None:
        size = page.size

        def count(acknowledged: bool) -> None:
            if acknowledged:  # any other page will come again
                floor = min(size - size % BUCKET_BYTES, FLOORS[-1])
                for name, amount in (("pages", 1), ("bytes", size)):
                    for counter in (self._own, self._total):
                        counter[name] += amount
                        counter[_bucket(name, floor)] += amount
                self._changed = True

        when_acknowledged(count)

    def _store(self) -> None:
        if self._changed:
            self._changed = False
            self.job.tables.put(SIZES, self._row, dict(self._own))
            self._publish()

    async def _add_up(self) -> None:
        rows = await self.job.tables.call(lambda: list(self.job.store.rows(SIZES)))
        self._total = sum((Counter(row) for _, row in rows), Counter())
        self._publish()

    def _publish(self) -> None:
        for name, value in {**self._total, "mean": self._mean}.items():
            self.job.supervisor.stats.set_value(f"larbin/sizes/{name}", value)

    @property
    def _mean(self) -> int:
        return self._total["bytes"] // max(1, self._total["pages"])

    async def _conclude(self) -> None:
        await self._add_up()
        lines = [f"Page sizes: {self._total['pages']:,} pages, of {self._mean:,} bytes on average"]
        for name in ("pages", "bytes"):
            amounts = {floor: n for floor in FLOORS if (n := self._total[_bucket(name, floor)])}
            for floor, amount in amounts.items():
                bar = "#" * (amount * BAR_WIDTH // max(amounts.values()))
                lines.append(f"  from {floor // 1024:2} KiB {amount:15,} {name} {bar}".rstrip())
        logger.info("\n".join(lines))


def _bucket(name: str, floor: int) -> str:
    return f"{name}_from/{floor:05}"
