"""Bring back what a job has left out: by an operator's ``retry``, or because a rule was lifted.

Each failure that is to be retried comes as a line of input. One that failed for good is queued from there.
One that the job has kept is let out of the failed queue by a row in RETRIES, which every worker reads. So
neither is ever queued twice.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import orjson

from larbinpack.crawling.follow import Follower
from larbinpack.crawling.redirects import first_guess
from larbinpack.errors import Reason
from larbinpack.fetch.denials import Denials
from larbinpack.frontier.shard import Queue
from larbinpack.job.job import Job
from larbinpack.job.link import GUESS, Link
from larbinpack.job.side_queues import Kept
from larbinpack.job.timing import now
from larbinpack.stores.tables import (
    DENIED,
    HISTORY,
    MUST_RECONSIDER,
    MUST_WRITE_MORE,
    RETRIES,
    SKIPPED_LINKS,
    Record,
    Selection,
)
from larbinpack.urls.key import hash128

logger = logging.getLogger("larbinpack")

SLICE = 1000
_MARK = b'{"retry":'


def retry_line(record: Record) -> bytes:
    return orjson.dumps({"retry": record["link"], "is_queued": record.get("is_queued", False)})


def link_in_line(line: bytes) -> Link | None:
    """The link that a line of input retries, if it is such a line."""
    return Link.from_record(orjson.loads(line)["retry"].encode()) if line.startswith(_MARK) else None


class Requeue:
    def __init__(
        self, job: Job, follower: Follower, denials: Denials, take_seed: Callable[[bytes], None]
    ) -> None:
        self._job, self._follower, self._denials, self._take_seed = job, follower, denials, take_seed
        job.side_queues.on_release.append(self._released)
        self._obeyed = {key for key, _ in job.store.rows(RETRIES)}  # a run lets out all that is kept

    def take_line(self, line: bytes) -> None:
        try:
            if (link := link_in_line(line)) is None:
                return self._take_seed(line)
        except (AttributeError, LookupError, TypeError, ValueError):
            return logger.warning("Skipping a line of input: it is not one that retry has written")
        if not (given := orjson.loads(line)).get("is_queued"):
            first = first_guess(link) if link.flags & GUESS else link
            # The due time makes its next failure another line. This one passes the seen test only once.
            again = replace(first, tries=0, rounds=max(link.rounds, 1), due=now())
            if not self._follower.offer(again, key=hash128(line), level=None):
                return None
        self._job.supervisor.spawn(self._job.history.reopen(link, if_from=given["retry"]))
        return None

    def _released(self, link: Link, kept: Kept) -> None:
        if kept.queue is Queue.HELD:
            self._job.gaps.withdraw(kept.reason)
            if kept.reason == Reason.BARREN:
                self._job.gaps.count_held(link.pattern, link.url, -1)
            if kept.reason != Reason.OVER_BUDGET:
                self._job.tables.delete(SKIPPED_LINKS, self._job.keys.canonicalize(link.url))
        else:
            self._job.supervisor.spawn(self._job.history.reopen(link))

    async def reconsider_skipped(self) -> None:
        """Queue the links that a rule kept out in an earlier run, and that today's rules let in."""
        tables = self._job.tables
        if await tables.get_value(MUST_RECONSIDER):
            rows = tables.store.rows(SKIPPED_LINKS)
            while some := await tables.call(lambda: list(islice(rows, SLICE))):
                for key, row in some:
                    if "link" in row and self._follower.reconsider(
                        row["link"].encode(), Reason(row["reason"])
                    ):
                        self._job.gaps.withdraw(row["reason"])
                        tables.delete(SKIPPED_LINKS, key)
                await asyncio.sleep(0)
            tables.put_value(MUST_RECONSIDER, False)
            self._job.supervisor.engine.wake()

    async def reconsider_unwritten(self) -> None:
        """Fetch again the pages that were left out of the output, and that are now asked for."""
        tables, wants_all = self._job.tables, self._job.options.pages == "all"
        if await tables.get_value(MUST_WRITE_MORE):
            rows = tables.store.rows(HISTORY)
            while some := await tables.call(lambda: list(islice(rows, SLICE))):
                for _, row in some:
                    if row.get("reason") == Reason.RESERVED:
                        self.take_line(retry_line(row))
                    elif (is_marked := row.get("reason") == Reason.NOINDEX) or (
                        wants_all and "is_copy" in row
                    ):
                        link = Link.from_record(row["link"].encode())
                        if wants_all or (is_marked and self._follower.prefers(link.url)):
                            self.take_line(retry_line(row))
                await asyncio.sleep(0)
            tables.put_value(MUST_WRITE_MORE, False)
            self._job.supervisor.engine.wake()

    async def watch_for_denials(self) -> None:
        async for rows in self._job.tables.watch(DENIED):
            if self._denials.update(rows):
                await self._job.side_queues.let_out(
                    Selection(reasons=[Reason.FILTERED], statuses=[]), Queue.HELD
                )
                self._job.committer.look_again()

    async def watch_for_retries(self) -> None:
        async for rows in self._job.tables.watch(RETRIES):
            for key, selection in rows.items():
                if key not in self._obeyed:
                    self._obeyed.add(key)
                    await self._job.side_queues.let_out(selection)
                    self._job.committer.look_again()
