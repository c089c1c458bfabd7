"""A job's URLs by what has become of them, streamed from its store.

Each listing gives None for a row that it passes over, so that whoever reads it can pause.
"""

import pickletools
import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import orjson

from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.frontier.shard import Queue
from larbinpack.job.gaps import FAILURES, Gap, gap_in, kind_of
from larbinpack.job.link import Link
from larbinpack.job.side_queues import kept_for
from larbinpack.stores.base import Store
from larbinpack.stores.migration import link_in
from larbinpack.stores.tables import CHECKS, DENIED, HAS_HISTORY, HISTORY, RULES, SKIPPED_LINKS, Record
from larbinpack.urls.parse import without_credentials


class Listed(NamedTuple):
    url: str
    referrer: str | None = None
    reason: str | None = None
    status: int | None = None
    detail: str | None = None
    depth: int | None = None
    seed: str | None = None
    tag: str | None = None


def denials(store: Store) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern, since in store.rows(DENIED) if since]


def gap_records(store: Store) -> Iterator[tuple[str, Record, FetchError] | None]:
    """Of each URL whose last visit left something out."""
    for table in (HISTORY, CHECKS):
        for key, data in store.raw_rows(table.name):
            record: Record = orjson.loads(data) if b'"reason"' in data or b'"lacks"' in data else {}
            yield (key, record, gap) if (gap := gap_in(record)) else None


def _of_kinds(store: Store, *kinds: Gap) -> Iterator[Listed | None]:
    for found in gap_records(store):
        key, record, gap = found or ("", Record(), None)
        is_wanted = gap and kind_of(gap.reason, gap.is_left) in kinds
        yield (
            _of_record(key, record)._replace(reason=gap.reason, detail=gap.detail)
            if gap and is_wanted
            else None
        )


def failed(store: Store) -> Iterator[Listed | None]:
    """Whose last try failed, whether the trouble was its own or not."""
    return _of_kinds(store, Gap.FAILED, Gap.LEFT)


def left(store: Store) -> Iterator[Listed | None]:
    return chain(queued(store), _of_kinds(store, Gap.LEFT))


def skipped(store: Store) -> Iterator[Listed | None]:
    yield from _of_kinds(store, Gap.SKIPPED)
    yield from (row if row and row.reason == Reason.OVER_BUDGET else None for row in held(store))
    for key, row in store.rows(SKIPPED_LINKS):  # another link to it may have been followed since
        yield None if store.row(HISTORY, key) else _of_record(key, row)


def fetched(store: Store) -> Iterator[Listed | None]:
    """Pages, duplicates, sitemaps and redirects."""
    if store.value(HAS_HISTORY) is False:
        raise JobError(f"the job in {store.place} runs with LARBIN_HISTORY off, so it records only failures")
    if not store.value(RULES):
        raise JobError(f"the job in {store.place} records only failures, as it is not the larbin spider's")
    for key, record in store.rows(HISTORY):
        yield (
            _of_record(key, record) if record.get("status") and record.get("reason") not in FAILURES else None
        )


def queued(store: Store) -> Iterator[Listed | None]:
    """What waits for its turn. A kept failure is listed as failed."""
    return (row if row and not row.reason else None for row in _in_queues(store))


def held(store: Store) -> Iterator[Listed | None]:
    return (row if row and row.reason else None for row in _in_queues(store))


def _in_queues(store: Store) -> Iterator[Listed | None]:
    denied = denials(store)
    for host_queue, _ in store.host_queues():
        yield None
        kept = kept_for(host_queue)
        if kept and kept.queue is Queue.FAILED:
            continue
        for entry in store.entries(host_queue):
            reason, detail = kept and kept.reason, None
            if (link := link_in(entry.record)) is None:
                yield Listed(without_credentials(url)) if (url := url_of_request(entry.record)) else None
                continue
            for pattern in denied:
                if pattern.search(url_of_link(link)):
                    reason, detail = Reason.FILTERED, f"{pattern.pattern} was denied"
            yield _of_link(link, reason, None, detail)


def _of_record(key: str, record: Record) -> Listed:
    reason, status, detail = record.get("reason"), record.get("status"), record.get("detail")
    if "next" in record and not detail:
        detail = f"it redirects to {record['next']}"
    if "link" in record:
        return _of_link(record["link"].encode(), reason, status, detail)
    return Listed(without_credentials(key), record.get("referrer"), reason, status, detail)


def _of_link(record: bytes, reason: str | None, status: int | None, detail: str | None) -> Listed:
    link = Link.from_record(record)
    return Listed(link.url, link.referrer, reason, status, detail, link.depth, link.seed, link.tag)


def url_of_link(record: bytes) -> str:
    return record.partition(b"\n")[2].decode()


def url_of_request(record: bytes) -> str | None:
    """The URL of a project's own queued request. Looking into a job must not unpickle anything."""
    if record[:1] == b"J":
        return str(orjson.loads(record[1:])["url"])
    if record[:1] == b"R":  # it is held in RAM
        return None
    texts = (value for _, value, _ in pickletools.genops(record[1:]) if isinstance(value, str))
    return next(texts, None) if "url" in texts else None
