"""``since=``: crawl against an earlier job, and write only what is new, changed or gone.

Every URL that the earlier job knew is queued again, so discovery goes on though a 304 shows no links,
and a page that has gone is noticed though nothing links to it any more.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from itertools import islice

from larbinpack.crawl.follow import AFTER_LINKS, Follower
from larbinpack.crawl.link_filter import LinkFilter, Refusal
from larbinpack.crawl.rules import reading_of, rules_of
from larbinpack.errors import JobError
from larbinpack.job.link import CHECK, GUESS, SEED, SITEMAP, Link
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.net.messages import Request
from larbinpack.options import Options
from larbinpack.seen.keys import Keys
from larbinpack.seen.table import BitTable
from larbinpack.stores.base import Store
from larbinpack.stores.migration import link_in, rules_in
from larbinpack.stores.tables import HAS_HISTORY, HISTORY, INHERITED, READING, Record
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import site_of, split

SLICE = 1000


def is_written(record: Record) -> bool:
    return "body" in record and "reason" not in record


class Refresh:
    def __init__(
        self,
        options: Options,
        earlier: Store,
        supervisor: Supervisor,
        tables: Tables,
        keys: Keys,
        link_filter: LinkFilter,
        follower: Follower,
    ) -> None:
        self._earlier, self._supervisor, self._tables, self._keys = earlier, supervisor, tables, keys
        self._filter, self._follower = link_filter, follower
        if not earlier.value(HAS_HISTORY):
            raise JobError(f"{earlier.place} holds no history of the larbin spider to refresh from")
        # Under other rules, a page that has not changed may still have new links to follow.
        self.is_read_alike = earlier.value(READING) in (None, reading_of(options))
        is_followed_alike = rules_in(earlier) == rules_of(options) and not options.audit
        self._is_conditional = is_followed_alike and self.is_read_alike and options.render == "never"
        self._seeds = BitTable("seeds", {}, 100_000)

    def add_seed(self, url: str, _: str) -> None:
        self._seeds.add(_seed_key(url))
        self._seeds.changes()

    async def queue_earlier(self) -> None:
        links = self._earlier_links()
        while batch := await self._supervisor.call(self._earlier, lambda: list(islice(links, SLICE))):
            for link, key, record in batch:
                if record:
                    self._tables.put(INHERITED, key, record)
                if self._is_still_wanted(link):
                    flags = link.flags & ~(SEED | GUESS)
                    anew = Link(link.url, link.depth, link.site_depth, link.referrer, *link.owner, flags)
                    # Duplicates and failures come after the pages that they may be copies of.
                    self._follower.offer(anew, 0 if record else AFTER_LINKS)
            self._supervisor.engine.wake()
            await asyncio.sleep(0)

    def _earlier_links(self) -> Iterator[tuple[Link, str, Record | None]]:
        store = self._earlier
        for table in (HISTORY, INHERITED):
            for key, record in store.rows(table):
                if "link" in record and not record.get("gone"):
                    written = self._last_written(key)
                    if table is HISTORY or written == record:
                        yield Link.from_record(record["link"].encode()), key, written
        for host_queue, _ in store.host_queues():
            for queued in filter(None, (link_in(entry.record) for entry in store.entries(host_queue))):
                yield Link.from_record(queued), "", None

    def _is_still_wanted(self, link: Link) -> bool:
        if link.flags & (CHECK | SITEMAP) or (len(self._seeds) and _seed_key(link.seed) not in self._seeds):
            return False
        refused = isinstance(self._filter.judge(*split(link.url), link.owner), Refusal)
        return not (refused or self._filter.is_too_deep(link.depth, link.site_depth))

    def _last_written(self, key: str) -> Record | None:
        """The page as it was last written, unless it has gone since."""
        for table in (HISTORY, INHERITED):
            record = self._earlier.row(table, key) or {}
            if is_written(record) or record.get("gone"):
                return None if record.get("gone") else record
        return None

    async def prepare(self, request: Request, link: Link) -> Record | None:
        """Make the request conditional, and return what the earlier job knew of the page."""
        if link.flags & (CHECK | SITEMAP):
            return None
        record = await self._supervisor.call(
            self._earlier, self._last_written, self._keys.canonicalize(link.url)
        )
        if record and self._is_conditional and not (link.again or record.get("is_shell")):
            if etag := record.get("etag"):
                request.headers[b"If-None-Match"] = [etag.encode()]
            if modified := record.get("modified"):
                request.headers[b"If-Modified-Since"] = [modified.encode()]
        return record


def _seed_key(url: str) -> int:
    """The same for each guess at a bare host name."""
    return hash128(site_of(url.partition("://")[2]).encode())
