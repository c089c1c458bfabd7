"""The seed report: exactly one row for each row of the seeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from larbinpack.components.outcomes import HISTORY
from larbinpack.components.records import is_link
from larbinpack.errors import Reason
from larbinpack.outputs.chains import Chains
from larbinpack.spider.budgets import STOPPED
from larbinpack.spider.intake import ROWS
from larbinpack.spider.link import CHECK, Link
from larbinpack.spider.refresh import is_written

COLUMNS = ("id", "input", "final_url", "pages", "outcome", "stopped", "page_tag", "page_seed")


def seed_rows(chains: Chains) -> Iterator[Sequence[Any]]:
    store = chains.store
    notes = (orjson.loads(value) for _, value in store.notes(HISTORY))
    pages = Counter(_link(note).seed for note in notes if is_written(note))
    stopped = {seed: orjson.loads(setting) for seed, setting in store.notes(STOPPED)}
    records = (entry.record for lane, _ in store.lanes() for entry in store.entries(lane))
    queued = (Link.from_record(record) for record in records if is_link(record))
    unfinished = {link.seed: link.url for link in queued if not link.flags & CHECK}
    reported: set[str] = set()

    def why_stopped(seed: str) -> str:
        if seed in stopped:
            return str(stopped[seed])
        if seed in unfinished:
            return chains.why_waiting(unfinished[seed]) or "the crawl stopped first"
        return "no more links"

    yield COLUMNS
    for _, value in sorted(store.notes(ROWS)):
        row = orjson.loads(value)
        given = (row["id"], row["input"])
        if not row["url"]:
            outcome, why = (
                ("bad_row", "not an http(s) URL or host name") if row["input"] else ("blank", "no URL")
            )
            yield *given, None, 0, outcome, why, None, None
            continue
        _, url, note = chains.follow(row["url"])
        if not note:
            yield (
                *given,
                None,
                0,
                "unfinished",
                chains.why_waiting(url) or "the crawl stopped first",
                None,
                None,
            )
        elif note.get("reason") not in (None, Reason.DUPLICATE):
            yield *given, url, 0, "failed", f"{note['reason']}: {note['detail']}", None, None
        else:
            # The row that reached a site first has its pages. Other rows that lead there point to them.
            link = _link(note)
            is_own = link.tag == row["id"] and link.seed not in reported
            if is_own:
                reported.add(link.seed)
            outcome = "crawled" if is_own else "same_site"
            yield *given, url, pages[link.seed], outcome, why_stopped(link.seed), link.tag, link.seed


def _link(note: dict[str, Any]) -> Link:
    return Link.from_record(note["link"].encode())
