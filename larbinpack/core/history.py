"""The one record of what became of each URL. Reports, refreshes and commands all read it."""

from __future__ import annotations

from collections.abc import Callable

from larbinpack.core.outcomes import Done, Failed, Moved
from larbinpack.errors import NO_ANSWER, FetchError, Reason
from larbinpack.job.tables import Tables
from larbinpack.options import Options
from larbinpack.policy.link import CHECK, FORCED, SEED, Link
from larbinpack.seen.keys import Keys
from larbinpack.stores.tables import CHECKS, HAS_ANSWER, HISTORY, SEED_FAILURE, Record


class History:
    def __init__(self, options: Options, tables: Tables, keys: Keys, counts: dict[str, int]) -> None:
        self._tables, self._keys, self._counts = tables, keys, counts
        has_readers = tables.store.durable or options.status_port is not None
        self.is_kept = bool((has_readers and options.history) or options.audit or options.seed_report)
        self.on_failure: list[Callable[[FetchError], None]] = []
        self._has_answer = self._has_seed_failure = False

    def record(self, link: Link, outcome: Done | Moved | Failed, *, is_queued: bool = False) -> None:
        record: Record
        if isinstance(outcome, Done):
            record = outcome.record
            if not (self._has_answer or link.flags & CHECK):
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
        # A page that was forced and is its own duplicate has a better record already.
        is_repeat = link.again or (link.flags & FORCED and record.get("reason") == Reason.DUPLICATE)
        if self.is_kept and not is_repeat:
            record["link"] = link.record().decode()
            self._tables.put(CHECKS if link.flags & CHECK else HISTORY, self._keys.spell(link.url), record)

    def record_request(self, error: FetchError) -> None:
        """Of a project's own requests, only failures are recorded."""
        self.report(error)
        if error.reason in (*NO_ANSWER, Reason.SET_ASIDE, Reason.ROBOTS_UNAVAILABLE):
            self._counts["larbin/unfinished"] += 1
        if self.is_kept:
            record = _record_of(error) | Record(referrer=error.referrer)
            self._tables.put(HISTORY, self._keys.spell(error.url), record)

    def report(self, error: FetchError) -> None:
        self._counts[f"larbin/error/{error.reason}"] += 1
        for listener in self.on_failure:
            listener(error)

    def _report_link(self, link: Link, error: FetchError) -> None:
        # A loop may pass through seen URLs, and is still the failure of the link that entered it.
        if link.hops[0].again if error.reason is Reason.BAD_REDIRECT and link.hops else link.again:
            return
        where = {"url": error.url or link.url, "referrer": link.referrer, "seed": link.seed, "tag": link.tag}
        self.report(error := FetchError(error.reason, error.detail, status=error.status, **where))  # type: ignore[arg-type]
        if link.flags & SEED and error.reason is not Reason.DUPLICATE:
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


def _record_of(error: FetchError) -> Record:
    return Record(status=error.status, reason=error.reason, detail=error.detail)
