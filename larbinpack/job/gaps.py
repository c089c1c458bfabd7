"""The one record of what a job lacks. Code that leaves a URL out says so here, with a reason.

A gap is of one of three kinds. It is *left* if the trouble was not the URL's: the job keeps it, and is not
complete. It has *failed* if the trouble was its own. It is *skipped* if a rule kept it out.

Each run's counts are stored by the commit that removes their URLs from the queue, so the job's totals hold
across kills. What is still queued needs no entry: it is left as well.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

import orjson

from larbinpack.errors import FetchError, Reason
from larbinpack.job.tables import Tables
from larbinpack.stores.migration import status_in
from larbinpack.stores.tables import SKIPPED_LINKS, STATUS, Record, Tally

EXAMPLES = 3
MOST_PATTERNS = 400
# Each reason for skipping, with the way to undo it.
SKIPPED = {
    Reason.OUT_OF_SCOPE: "choose a wider scope",
    Reason.TOO_DEEP: "raise the depth limit",
    Reason.BAD_EXTENSION: "change LARBIN_FORBIDDEN_EXTENSIONS",
    Reason.TRAP: "change LARBIN_MAX_REPEATS or URLLENGTH_LIMIT",
    Reason.FILTERED: "change allow, deny or filter_link",
    Reason.OVER_BUDGET: "raise max_pages or LARBIN_MAX_HOST_PAGES",
    Reason.FORBIDDEN_ROBOTS: "ask the site's owner",
    Reason.NOFOLLOW: "add nofollow=ignore",
    Reason.NOINDEX: "add pages=all",
    Reason.RESERVED: "ask the site's owner",
    Reason.BARREN: "add pages=all",
    Reason.ACTS: "add allow_actions=PATTERN for those that are safe",
}
FAILURES = frozenset(Reason) - SKIPPED.keys() - {Reason.DUPLICATE, Reason.URL_DUP}


class Gap(Enum):
    LEFT = "left"
    FAILED = "failed"
    SKIPPED = "skipped"


def kind_of(reason: str, is_left: bool = False) -> Gap:
    return Gap.SKIPPED if reason in SKIPPED else Gap.LEFT if is_left else Gap.FAILED


def gap_in(record: Record) -> FetchError | None:
    """What the record of a visit says is missing. A duplicate's content is not."""
    reason, status = record.get("reason"), record.get("status")
    if reason and reason != Reason.DUPLICATE:
        is_left = record.get("is_left", False)
        return FetchError(Reason(reason), record.get("detail", ""), status=status, is_left=is_left)
    return FetchError(Reason.PARTIAL, record["lacks"], status=status) if "lacks" in record else None


def added_up(tallies: Iterable[Tally]) -> Tally:
    """A job's totals. A failure that was queued again no longer counts."""
    counts = {name: Counter[str]() for name in ("failures", "retried", "left", "skipped")}
    examples: dict[str, list[str]] = {}
    held: dict[str, tuple[int, str]] = {}
    for tally in tallies:
        for pattern, (count, url) in tally["held"].items():
            held[pattern] = held.get(pattern, (0, ""))[0] + count, url
        for name, total in counts.items():
            total.update(tally[name])  # type: ignore[literal-required]
        examples |= tally["examples"]
    return Tally(
        failures=dict(counts["failures"] - counts["retried"]),
        retried=dict(counts["retried"]),
        left=dict(+counts["left"]),
        skipped=dict(+counts["skipped"]),
        examples=examples,
        held=_largest({pattern: row for pattern, row in held.items() if row[0] > 0}, MOST_PATTERNS),
    )


def _largest(held: dict[str, tuple[int, str]], most: int) -> dict[str, tuple[int, str]]:
    return dict(sorted(held.items(), key=lambda pair: -abs(pair[1][0]))[:most])


class Gaps:
    def __init__(
        self,
        tables: Tables,
        canonicalize: Callable[[str], str],
        counts: dict[str, int],
        *,
        lists_skipped: bool,
    ) -> None:
        self._tables, self._canonicalize, self._counts = tables, canonicalize, counts
        self._lists_skipped = lists_skipped
        self.token: str = getattr(tables.store, "token", None) or secrets.token_hex(8)  # this run's
        self.tally = Tally(failures={}, retried={}, left={}, skipped={}, examples={}, held={})
        self.other_figures: Callable[[], Mapping[str, Any]] = dict  # to be stored with it
        self.on_failure: list[Callable[[FetchError], None]] = []  # of a URL that was queued
        self.on_failed_try: list[Callable[[FetchError], None]] = []  # that will be repeated
        self._stored = orjson.dumps(self.tally)
        tables.before_commit.append(self._store)

    def add(self, error: FetchError) -> None:
        """For a URL that was queued. Its row is in the history."""
        if error.reason is Reason.DUPLICATE:
            self._counts[f"larbin/error/{error.reason}"] += 1
        else:
            self._count(kind_of(error.reason, error.is_left), error.reason, error.url)
        for listener in self.on_failure:
            listener(error)

    def skip(self, reason: Reason, url: str, detail: str = "", link: bytes | None = None) -> None:
        """For a link that is not requested. With a ``detail`` it is listed, and with a ``link`` it can be
        taken up later. Other sites' links have neither: they are many, and the scope tells why."""
        self._count(Gap.SKIPPED, reason, url)
        if detail and self._lists_skipped:
            row = Record(reason=reason, detail=detail)
            self._tables.put(
                SKIPPED_LINKS, self._canonicalize(url), row | Record(link=link.decode()) if link else row
            )

    def count_held(self, pattern: str, url: str, by: int) -> None:
        """Besides ``skip`` or ``withdraw``, for a link that is held back for its pattern."""
        if len(self.tally["held"]) >= MOST_PATTERNS:
            self.tally["held"] = _largest(self.tally["held"], MOST_PATTERNS // 4)
        count, example = self.tally["held"].get(pattern, (0, url))
        self.tally["held"][pattern] = count + by, url if by > 0 else example

    def withdraw(self, reason: str, *, is_left: bool = False) -> None:
        """A URL that was counted is in the queue again."""
        if (kind := kind_of(reason, is_left)) is Gap.SKIPPED:
            return _change(self.tally["skipped"], reason, -1)
        if kind is Gap.LEFT:
            _change(self.tally["left"], reason, -1)
        self._counts[f"larbin/retried/{reason}"] += 1
        return _change(self.tally["retried"], reason, +1)

    def add_failed_try(self, error: FetchError) -> None:
        what = f"status {error.status}" if error.reason is Reason.HTTP_ERROR else error.reason
        self._counts[f"larbin/failed_tries/{what}"] += 1
        for listener in self.on_failed_try:
            listener(error)

    def totals(self) -> Tally:
        """Of all runs and workers. It reads the store."""
        rows = self._tables.store.rows(STATUS)
        others: list[Any] = [status_in(row) for token, row in rows if token != self.token]
        return added_up([*others, self.tally])

    def reset(self) -> None:
        """What was counted since the last commit will happen again."""
        self.tally = orjson.loads(self._stored)

    def _count(self, kind: Gap, reason: Reason, url: str) -> None:
        self._counts[f"larbin/error/{reason}"] += 1
        _change(self.tally["skipped" if kind is Gap.SKIPPED else "failures"], reason, +1)
        if kind is Gap.LEFT:
            _change(self.tally["left"], reason, +1)
        examples = self.tally["examples"].setdefault(reason.value, [])
        if len(examples) < EXAMPLES and url not in examples:
            examples.append(url)

    def _store(self) -> None:
        self._stored = orjson.dumps(self.tally)
        if self._tables.store.durable:
            self._tables.put(STATUS, self.token, {**self.other_figures(), **self.tally})


def _change(counts: dict[str, int], reason: str, by: int) -> None:
    counts[str(reason)] = counts.get(reason, 0) + by
