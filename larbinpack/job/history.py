"""What became of each URL that was visited. Reports, refreshes and commands all read it.

Each URL has one row, under its canonical form, and a later visit replaces it. A gap in a row is counted as it
is written, and no longer once ``reopen`` has taken the row away.
"""

from __future__ import annotations

import asyncio
from weakref import WeakValueDictionary

from larbinpack.errors import NO_ANSWER, UNWRITTEN, FetchError, Reason
from larbinpack.job.gaps import Gaps, gap_in
from larbinpack.job.link import FORCED, GUESS, SEED, Link
from larbinpack.job.outcomes import Done, Failed, Moved
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.options import Options
from larbinpack.seen.keys import Keys
from larbinpack.stores.tables import CHECKS, HAS_ANSWER, HISTORY, SEED_FAILURE, Record, Table

MOST_GUESSES = 4


def keeps_history(options: Options, *, is_durable: bool) -> bool:
    has_readers = is_durable or options.status_port is not None or options.refresh is not None
    return bool((has_readers and options.history) or options.audit or options.seed_report)


class History:
    def __init__(
        self, tables: Tables, keys: Keys, gaps: Gaps, counts: dict[str, int], *, is_kept: bool
    ) -> None:
        """Unless it ``is_kept``, only the gaps get rows."""
        self._tables, self._keys, self._gaps, self._counts = tables, keys, gaps, counts
        self.is_kept = is_kept
        self._has_answer = self._has_seed_failure = False
        self._reopening: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by URL

    def record(self, link: Link, outcome: Done | Moved | Failed, *, is_queued: bool = False) -> None:
        record: Record
        if isinstance(outcome, Done):
            record = outcome.record
            if not (self._has_answer or link.kind.is_reference):
                self._has_answer = True
                self._tables.put_value(HAS_ANSWER, True)
        else:
            record = (
                Record(status=outcome.status, next=outcome.to) if isinstance(outcome, Moved) else Record()
            )
            if outcome.is_gone:
                record["gone"] = True
            if is_queued:
                record["is_queued"] = True
        if error := outcome.error:
            record |= _record_of(error)
            self._report_link(link, error)
        gap = gap_in(record) if error or "lacks" in record else None
        if gap and gap.reason is Reason.PARTIAL:
            self._report_link(link, gap)
        # A page that was forced and is its own duplicate has a better record already.
        is_repeat = link.again or (link.flags & FORCED and record.get("reason") == Reason.DUPLICATE)
        if (self.is_kept or gap) and not is_repeat:
            record["link"], record["at"] = link.record().decode(), int(now())
            self._tables.put(_table_of(link), self._keys.canonicalize(link.url), record)

    async def reopen(self, link: Link, *, if_from: str | None = None) -> None:
        """A link is to be tried again: its gap, if it has one, is closed until it fails anew.

        ``if_from`` is the link of the visit that is meant. A later one may have ended by now.
        """
        # Redis answers in any order. One that the link's visit overtook would erase that visit's failure.
        async with self._reopening.setdefault(link.url, asyncio.Lock()):
            await self._close_gap(link, if_from)

    async def _close_gap(self, link: Link, if_from: str | None) -> None:
        table, url = _table_of(link), link.url
        for _ in range(MOST_GUESSES):  # a bare host name fails under the last address that was tried
            record = (await self._tables.get(table, [key := self._keys.canonicalize(url)]))[0] or Record()
            if not (link.flags & GUESS and "next" in record and not record.get("status")):
                break
            url = record["next"]
        if (gap := gap_in(record)) and if_from in (None, record.get("link")):
            self._gaps.withdraw(gap.reason, is_left=gap.is_left)
            self._tables.delete(table, key)
        if not link.referrer and "link" in record:  # a forced URL is still the link that it was
            link.referrer = Link.from_record(record["link"].encode()).referrer

    def record_request(self, error: FetchError) -> None:
        """Of a project's own requests, only failures are recorded."""
        error.is_left = error.reason in (*NO_ANSWER, Reason.SET_ASIDE, Reason.ROBOTS_UNAVAILABLE)
        self._gaps.add(error)
        if self.is_kept:
            record = _record_of(error) | Record(referrer=error.referrer)
            self._tables.put(HISTORY, self._keys.canonicalize(error.url), record)

    def _report_link(self, link: Link, error: FetchError) -> None:
        # A loop may pass through seen URLs, and is still the failure of the link that entered it.
        if link.hops[0].again if error.reason is Reason.BAD_REDIRECT and link.hops else link.again:
            return
        self._gaps.add(error := placed(error, link))
        if link.flags & SEED and error.reason not in (*UNWRITTEN, Reason.PARTIAL):
            self._counts["larbin/failed_seeds"] += 1
            if not self._has_seed_failure:
                self._has_seed_failure = True
                self._tables.put_value(SEED_FAILURE, f"{error.url}: {error}")

    async def why_all_failed(self) -> str | None:
        tables = self._tables
        if await tables.get_value(HAS_ANSWER):
            return None
        is_unfinished = any(await tables.call(tables.store.lengths))
        return await tables.get_value(SEED_FAILURE) or (
            "their hosts were set aside" if is_unfinished else None
        )


def is_written(record: Record) -> bool:
    return "body" in record and "reason" not in record


def placed(error: FetchError, link: Link) -> FetchError:
    """A copy that says whose error it is, and that keeps no traceback alive."""
    told = FetchError(error.reason, error.detail, url=error.url or link.url, status=error.status)
    told.referrer, told.seed, told.tag, told.is_left = link.referrer, link.seed, link.tag, error.is_left
    return told


def _table_of(link: Link) -> Table[Record]:
    return CHECKS if link.kind.is_reference else HISTORY


def _record_of(error: FetchError) -> Record:
    record = Record(status=error.status, reason=error.reason, detail=error.detail)
    return record | Record(is_left=True) if error.is_left else record
