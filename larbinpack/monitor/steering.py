"""What an operator can do to a job, from a command or from the status page. It need not be running."""

import re
import secrets
import tempfile
import time
from collections.abc import Collection, Iterable
from itertools import islice

import orjson

from larbinpack.crawling.requeue import retry_line
from larbinpack.errors import JobError, Reason
from larbinpack.frontier.shard import Queue
from larbinpack.job.gaps import FAILURES
from larbinpack.job.side_queues import kept_for, selects
from larbinpack.monitor import listing
from larbinpack.monitor.steps import Steps
from larbinpack.options import did_you_mean
from larbinpack.stores.base import Batch, Store
from larbinpack.stores.migration import link_in
from larbinpack.stores.tables import DENIED, RETRIES, RULES, Selection, Table, V
from larbinpack.values import pattern

RETRIABLE = FAILURES | {Reason.FORBIDDEN_ROBOTS}  # the last only if it is asked for
MOST_COMPARED = 100_000  # lines of input
SLICE = 2000  # the crawl's commit waits for each


def check_reasons(reasons: Iterable[str], known: Collection[str] = RETRIABLE) -> None:
    for reason in set(reasons) - set(known):
        raise JobError(f"{reason!r} is not such a reason; {did_you_mean(reason, map(str, known))}")


def retry(store: Store, selection: Selection) -> Steps[int]:
    """Have the selected failures tried again, and count them."""
    _check_spider(store, "retry")
    count, has_kept, waiting = 0, False, set(store.read_input(MOST_COMPARED))
    # They are pushed afterwards, as SQLite lets nobody write from a snapshot that the crawl has overtaken.
    with tempfile.TemporaryFile() as spool:
        for found in listing.gap_records(store):
            yield
            if not found or "link" not in found[1]:
                continue
            _, record, gap = found
            is_selected = selects(selection, gap.reason, gap.status) and (
                gap.reason in FAILURES or selection["reasons"]
            )
            if is_selected and (line := retry_line(record)) not in waiting:
                count, has_kept = count + 1, has_kept or record.get("is_queued", False)
                spool.write(line + b"\n")
        spool.seek(0)
        while lines := [line.rstrip() for line in islice(spool, SLICE)]:
            store.push_input(lines)
            yield
    if has_kept:
        _put(store, RETRIES, secrets.token_hex(8), selection)
    return count


def deny(store: Store, source: str) -> Steps[int]:
    """Keep all URLs that match from being fetched, and count those that were queued."""
    count = yield from matching(store, source)
    _put(store, DENIED, source, time.time())
    return count


def matching(store: Store, source: str) -> Steps[int]:
    """How many queued URLs a denial would drop."""
    _check_spider(store, "deny")
    denied, earlier, count = _compiled(source), listing.denials(store), 0
    for host_queue, _ in store.host_queues():
        yield
        if (kept := kept_for(host_queue)) and kept.queue is Queue.HELD:
            continue
        for entry in store.entries(host_queue):
            yield
            url = listing.url_of_link(link_in(entry.record) or b"")
            count += bool(url and denied.search(url) and not any(each.search(url) for each in earlier))
    return count


def undo_denial(store: Store, source: str) -> None:
    if not store.row(DENIED, source):
        standing = ", ".join(each.pattern for each in listing.denials(store)) or "nothing"
        raise JobError(f"that pattern is not denied; the job denies {standing}")
    _put(store, DENIED, source, 0.0)


def _compiled(source: str) -> re.Pattern[str]:
    try:
        compiled: re.Pattern[str] | None = pattern()(source)
        source.encode()
    except (ValueError, OverflowError, RecursionError) as error:
        raise JobError(f"the pattern is wrong: {error}") from None
    if not compiled or compiled.search(""):
        raise JobError("the pattern matches every URL")
    return compiled


def _check_spider(store: Store, action: str) -> None:
    if not store.value(RULES):
        raise JobError(f"{action} works only for jobs of the larbin spider and its subclasses")


def _put(store: Store, table: Table[V], key: str, row: V) -> None:
    store.commit(Batch(rows={table.name: {key: orjson.dumps(row)}}))
