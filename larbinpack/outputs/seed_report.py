"""The seed report: exactly one row for each row of the seeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from larbinpack.errors import UNWRITTEN, Reason
from larbinpack.frontier.shard import Queue
from larbinpack.job.chains import Chains
from larbinpack.job.history import is_written
from larbinpack.job.link import Link
from larbinpack.stores.migration import link_in
from larbinpack.stores.tables import HISTORY, SEED_ROWS, SPENT_BUDGETS, Record

COLUMNS = ("id", "input", "final_url", "pages", "outcome", "stopped", "page_tag", "page_seed")


def seed_rows(chains: Chains) -> Iterator[Sequence[Any]]:
    store = chains.store
    pages = Counter(_link(record).seed for _, record in store.rows(HISTORY) if is_written(record))
    stopped = dict(store.rows(SPENT_BUDGETS))
    entries = (
        entry
        for host_queue, _ in store.host_queues()
        for entry in store.entries(host_queue)
        if entry.queue != Queue.HELD
    )
    queued = map(Link.from_record, filter(None, (link_in(entry.record) for entry in entries)))
    unfinished = {link.seed: link.url for link in queued if not link.kind.is_reference}
    reported: set[str] = set()

    def why_stopped(seed: str) -> str:
        if seed in stopped:
            return stopped[seed]
        if seed in unfinished:
            return chains.why_waiting(unfinished[seed]) or "the crawl stopped first"
        return "no more links"

    yield COLUMNS
    for _, row in sorted(store.rows(SEED_ROWS)):
        given = (row["id"], row["input"])
        if not row["url"]:
            outcome, why = (
                ("bad_row", "not an http(s) URL or host name") if row["input"] else ("blank", "no URL")
            )
            yield *given, None, 0, outcome, why, None, None
            continue
        _, url, record = chains.follow(row["url"])
        if not record:
            yield (
                *given,
                None,
                0,
                "unfinished",
                chains.why_waiting(url) or "the crawl stopped first",
                None,
                None,
            )
        elif record.get("reason") not in (None, *UNWRITTEN):
            yield *given, url, 0, "failed", f"{record['reason']}: {record['detail']}", None, None
        else:
            # The row that reached a site first has its pages. Other rows that lead there point to them.
            link = _link(record)
            is_own = link.tag == row["id"] and link.seed not in reported
            if is_own:
                reported.add(link.seed)
            outcome = "crawled" if is_own else "same_site"
            why = Reason.NEEDS_JAVASCRIPT if record.get("is_shell") else why_stopped(link.seed)
            yield *given, url, pages[link.seed], outcome, why, link.tag, link.seed


def _link(record: Record) -> Link:
    return Link.from_record(record["link"].encode())
