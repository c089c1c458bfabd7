"""``since=``: crawl against an earlier job, and write only what is new, changed or gone.

Every URL that the earlier job knew is queued again, so discovery goes on though a 304 shows no links,
and a page that has gone is noticed though nothing links to it any more.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from scrapy import Request

from larbinpack.components.job import Job
from larbinpack.components.outcomes import HISTORY
from larbinpack.components.pipeline import content_place
from larbinpack.components.records import is_link
from larbinpack.errors import JobError
from larbinpack.seen.table import BitTable
from larbinpack.spider.follow import AFTER_LINKS, Follower
from larbinpack.spider.link import CHECK, GUESS, SEED, SITEMAP, Link
from larbinpack.spider.sieve import Refusal
from larbinpack.stores.base import Store
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import host_of, site_of, split

# What the earlier job knew of each page. It stands in for the pages that this job does not reach.
INHERITED = "inherited"
EARLIER = "larbin_earlier"  # meta: that note
SLICE = 1000

Note = dict[str, Any]


def is_written(note: Note | None) -> bool:
    return bool(note and "body" in note and "reason" not in note)


class Refresh:
    def __init__(self, job: Job, follower: Follower, rules: dict[str, Any]) -> None:
        self._job, self._follower = job, follower
        self._earlier = _open(job)
        if not self._earlier.fact("history"):
            raise JobError(f"{self._earlier.place} holds no history of the larbin spider to refresh from")
        # Under other rules, a page that has not changed may still have new links to follow.
        self._is_conditional = self._earlier.fact("rules") == rules and not job.options.audit
        self._seeds = BitTable("seeds", {}, 100_000)

    def note_seed(self, url: str) -> None:
        self._seeds.add(_seed_key(url))
        self._seeds.changes()

    async def queue_earlier(self) -> None:
        job, links = self._job, self._earlier_links()
        while batch := await job.ask(lambda: list(islice(links, SLICE)), store=self._earlier):
            for link, key, note in batch:
                if note:
                    job.note(INHERITED, key, note)
                if self._is_still_wanted(link):
                    link.hops, link.cookies, link.again = [], [], False
                    link.flags &= ~(SEED | GUESS)
                    # Duplicates and failures come after the pages that they may be copies of.
                    self._follower.offer(link, 0 if note else AFTER_LINKS)
            job.wake()
            await asyncio.sleep(0)

    def _earlier_links(self) -> Iterator[tuple[Link, str, Note | None]]:
        store = self._earlier
        for table in (HISTORY, INHERITED):
            for key, value in store.notes(table):
                note = orjson.loads(value)
                if (
                    "link" in note
                    and not note.get("gone")
                    and (table == HISTORY or self._look_up(key) == note)
                ):
                    yield Link.from_record(note["link"].encode()), key, self._look_up(key)
        for lane, _ in store.lanes():
            for entry in store.entries(lane):
                if is_link(entry.record):
                    yield Link.from_record(entry.record), "", None

    def _is_still_wanted(self, link: Link) -> bool:
        sieve, (origin, path) = self._follower.sieve, split(link.url)
        if link.flags & (CHECK | SITEMAP) or (len(self._seeds) and _seed_key(link.seed) not in self._seeds):
            return False
        refused = isinstance(sieve.judge(link.url, host_of(origin), path, link.owner), Refusal)
        return not (refused or sieve.is_too_deep(link.depth, link.site_depth))

    def _look_up(self, key: str) -> Note | None:
        """The page as it was last written, unless it has gone since."""
        for table in (HISTORY, INHERITED):
            note: Note = orjson.loads(self._earlier.recall(table, [key])[0] or "{}")
            if is_written(note) or note.get("gone"):
                return None if note.get("gone") else note
        return None

    async def prepare(self, request: Request, link: Link) -> None:
        if link.flags & (CHECK | SITEMAP):
            return
        note = await self._job.ask(self._look_up, self._job.keys.spell(link.url), store=self._earlier)
        request.meta[EARLIER] = note
        if note and self._is_conditional and not link.again:
            for header, name in (("If-None-Match", "etag"), ("If-Modified-Since", "modified")):
                if note.get(name):
                    request.headers[header] = note[name]

    def change(self, earlier: Note | None, note: Note) -> str | None:
        """``new``, ``changed``, or None for a page that need not be written."""
        if not earlier:
            return "new"
        name = "text" if "text" in note and "text" in earlier else "body"
        return "changed" if note[name] != earlier[name] else None

    def keep(self, link: Link, note: Note) -> None:
        """An unchanged page never reaches the pipeline, which must still know its copies."""
        key, table = content_place(self._job, host_of(split(link.url)[0]), int(note["body"], 16))
        if table is not None and self._job.options.dedup != "classic":
            table.add(key)

    def close(self) -> None:
        self._earlier.close()


def _seed_key(url: str) -> int:
    """The same for each guess at a bare host name."""
    return hash128(site_of(url.partition("://")[2]).encode())


def _open(job: Job) -> Store:
    since, settings = job.options.since or "", job.crawler.settings
    store: Store
    if since.startswith("redis:"):
        from larbinpack.stores.redis import RedisStore

        store = RedisStore(settings, since.removeprefix("redis:"), "")
        is_same = getattr(job.store, "job", None) == store.job
    else:
        is_same = bool(settings["JOBDIR"]) and Path(since).resolve() == Path(settings["JOBDIR"]).resolve()
        store = job.store if is_same else SqliteStore.existing(since)
    if is_same:
        raise JobError("since must name an earlier job, and this crawl a new JOBDIR or LARBIN_JOB")
    return store
