"""Larbin's hashDup test: whether an item's content has been written before.

The first item with some content holds a *claim* while it is in the pipelines. A copy waits for that,
since it must be written if the first is not. The key is stored with the first one's acknowledgement.
"""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from larbinpack.errors import FetchError, Reason
from larbinpack.job.in_flight import InFlight
from larbinpack.job.queue import JobQueue
from larbinpack.job.tables import Tables
from larbinpack.options import Options
from larbinpack.seen.table import SeenTable
from larbinpack.stores.tables import BANDS, SKETCHES
from larbinpack.urls.key import variant
from larbinpack.urls.parse import site_of

if TYPE_CHECKING:
    from larbinpack.seen.near import Sketch


@dataclass(slots=True)
class Claim:
    key: int
    table: SeenTable | None  # None if the key is kept in the shared store instead
    spender: str = ""
    sketched: str | None = None
    is_written: bool = False
    settled: asyncio.Event | None = None


class Duplicates:
    def __init__(self, options: Options, queue: JobQueue, tables: Tables) -> None:
        self._options, self._queue, self._tables = options, queue, tables
        self._pending: dict[int, Claim] = {}

    def _place(self, host: str, digest: int) -> tuple[int, SeenTable | None]:
        """The key of content found on ``host``, or anywhere if that is "", and the table that holds it."""
        is_global = self._options.dedup_across_sites or self._options.dedup == "classic" or not host
        shard = None if is_global and self._tables.store.has_workers else self._queue.shard_for(host)
        return digest if is_global else variant(digest, site_of(host)), shard.content if shard else None

    def is_known(self, host: str, digest: int) -> bool:
        key, table = self._place(host, digest)
        return key in self._pending or (table is not None and key in table)

    async def claim(self, host: str, digest: int, flight: InFlight | None) -> Claim:
        """Raises FetchError for a duplicate. Unless it is dropped, the item counts as written."""
        key, table = self._place(host, digest)
        while (first := self._pending.get(key)) and not first.is_written:
            first.settled = first.settled or asyncio.Event()
            await first.settled.wait()
        if first or (table is not None and key in table):
            raise _duplicate()
        claim = self._pending[key] = Claim(key, table)
        if flight and flight.at_end is not None:
            flight.at_end.append(partial(self.end, claim))
        if table is None:
            spender = f"{flight.host_queue.name} {flight.entry.id}" if flight else str(id(claim))
            if not await self._tables.call(self._tables.store.spend, f"content {key:x}", spender, 1):
                self.end(claim, is_kept=False)
                raise _duplicate()
            claim.spender = spender
        return claim

    async def test_likeness(self, claim: Claim, host: str, url: str, sketch: Sketch) -> None:
        tables, bands = self._tables, sketch.bands("" if self._options.dedup_across_sites else site_of(host))
        # After a crash, a page may find its own sketch.
        others = list({other: None for other in await tables.get(BANDS, bands) if other and other != url})
        for other, encoded in zip(others, await tables.get(SKETCHES, others) if others else (), strict=True):
            if encoded and sketch.resembles(sketch.decode(encoded)):
                await self.dropped(claim)
                raise FetchError(Reason.DUPLICATE, f"nearly the same as {other}")
        claim.sketched = url
        tables.put(SKETCHES, url, sketch.encode())
        for band in bands:
            tables.put(BANDS, band, url)

    def written(self, claim: Claim) -> None:
        claim.is_written = True
        if claim.settled:
            claim.settled.set()

    async def dropped(self, claim: Claim) -> None:
        if claim.sketched:
            self._tables.put(SKETCHES, claim.sketched, None)
        if claim.spender:
            await self._tables.call(self._tables.store.refund, f"content {claim.key:x}", claim.spender)
        self.end(claim, is_kept=False)

    def end(self, claim: Claim, is_kept: bool) -> None:
        if self._pending.get(claim.key) is claim:
            del self._pending[claim.key]
            if is_kept and claim.table is not None:
                claim.table.add(claim.key)
            if claim.settled:
                claim.settled.set()


def _duplicate() -> FetchError:
    return FetchError(Reason.DUPLICATE, "the same content was written before")
