"""Carry out an operator's ``retry``.

A link that failed for good comes as a line of input. One that the job has kept is let out of the failed
queue by a row in RETRIES, which every worker reads. So neither is ever queued twice.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace

import orjson

from larbinpack.core.retries import Trouble, trouble_of
from larbinpack.core.side_queues import SideQueues
from larbinpack.errors import FetchError, Reason
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.options import Options
from larbinpack.policy.follow import Follower
from larbinpack.policy.link import GUESS, Link
from larbinpack.policy.redirects import first_guess
from larbinpack.stores.tables import RETRIES, Record
from larbinpack.urls.key import hash128

logger = logging.getLogger("larbinpack")

_MARK = b'{"retry":'


def retry_line(record: Record) -> bytes:
    return orjson.dumps({"retry": record["link"], "reason": record["reason"], "status": record.get("status")})


def link_in_line(line: bytes) -> Link | None:
    """The link that a line of input retries, if it is such a line."""
    return Link.from_record(orjson.loads(line)["retry"].encode()) if line.startswith(_MARK) else None


class Requeue:
    def __init__(
        self,
        options: Options,
        tables: Tables,
        side_queues: SideQueues,
        follower: Follower,
        counts: dict[str, int],
        take_seed: Callable[[bytes], None],
    ) -> None:
        self._tables, self._side_queues, self._follower, self._counts = tables, side_queues, follower, counts
        self._retry_statuses, self._take_seed = options.scrapy.retry_statuses, take_seed
        self._obeyed = {key for key, _ in tables.store.rows(RETRIES)}  # a run lets out all that is kept

    def take_line(self, line: bytes) -> None:
        try:
            if (link := link_in_line(line)) is None:
                return self._take_seed(line)
            given = orjson.loads(line)
            error = FetchError(Reason(given["reason"]), status=given["status"])
        except (AttributeError, LookupError, TypeError, ValueError):
            return logger.warning("Skipping a line of input: it is not one that retry has written")
        link = first_guess(link) if link.flags & GUESS else link
        # The due time makes its next failure another line. This one passes the seen test only once.
        link = replace(link, tries=0, rounds=max(link.rounds, 1), due=now())
        if self._follower.offer(link, key=hash128(line), level=None):
            self._counts[f"larbin/retried/{error.reason}"] += 1
            if (
                trouble_of(error, self._retry_statuses) is not Trouble.NOBODYS
                and not self._tables.store.durable
            ):
                self._counts["larbin/unfinished"] -= 1
        return None

    async def watch_for_retries(self, then: Callable[[], None]) -> None:
        async for rows in self._tables.watch(RETRIES):
            for key, selection in rows.items():
                if key not in self._obeyed:
                    self._obeyed.add(key)
                    await self._side_queues.let_out(selection)
                    then()
