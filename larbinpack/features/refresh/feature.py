"""``since=``: crawl against an earlier job, and write only what is new, changed or gone.

Every URL that the earlier job knew is queued again, so discovery goes on though a 304 shows no links,
and a page that has gone is noticed though nothing links to it any more.
"""

import asyncio
from collections.abc import Iterator
from itertools import islice

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.page import Page
from larbinpack.crawling.rules import reading_of, rules_of
from larbinpack.crawling.seeds.seeder import Seeder
from larbinpack.crawling.visit import Visit
from larbinpack.crawling.writing import Writing
from larbinpack.errors import Reason
from larbinpack.extract.document import Document
from larbinpack.job.history import is_written
from larbinpack.job.job import Job
from larbinpack.job.link import GUESS, SEED, Link
from larbinpack.job.outcomes import Done, Failed, Moved, Outcome
from larbinpack.seen.table import BitTable
from larbinpack.stores.base import Store
from larbinpack.stores.migration import link_in, rules_in
from larbinpack.stores.tables import HISTORY, INHERITED, READING, Record
from larbinpack.urls.key import hash128, variant
from larbinpack.urls.parse import site_of

SLICE = 1000
GONE = {301, 308, 404, 410}


class Refresh(Feature):
    def __init__(
        self, job: Job, earlier: Store, seeder: Seeder, follower: Follower, writing: Writing
    ) -> None:
        self._job, self._earlier, self._follower, self._writing = job, earlier, follower, writing
        options, self._supervisor = job.options, job.supervisor
        # Under other rules, a page that has not changed may still have new links to follow.
        self._is_read_alike = earlier.value(READING) in (None, reading_of(options))
        is_followed_alike = rules_in(earlier) == rules_of(options) and not options.audit
        self._is_conditional = is_followed_alike and self._is_read_alike and options.render == "never"
        self._seeds = BitTable("seeds", {}, 100_000)
        seeder.on_seed.append(self._add_seed)

    def _add_seed(self, url: str, _: str) -> None:
        self._seeds.add(_seed_key(url))
        self._seeds.changes()

    async def start(self) -> None:
        links = self._earlier_links()
        while batch := await self._supervisor.call(self._earlier, lambda: list(islice(links, SLICE))):
            for link, key, record in batch:
                if record:
                    self._job.tables.put(INHERITED, key, record)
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
        if not link.kind.is_crawled or (len(self._seeds) and _seed_key(link.seed) not in self._seeds):
            return False
        return not isinstance(self._follower.filter.judge_again(link), Refusal)

    def _last_written(self, key: str) -> Record | None:
        """The page as it was last written, unless it has gone since."""
        for table in (HISTORY, INHERITED):
            record = self._earlier.row(table, key) or {}
            if is_written(record) or record.get("gone"):
                return None if record.get("gone") else record
        return None

    async def before_fetch(self, visit: Visit) -> None:
        """Make the request conditional."""
        link, headers = visit.link, visit.request.headers
        if not link.kind.is_crawled:
            return
        key = self._job.keys.canonicalize(link.url)
        visit.earlier = record = await self._supervisor.call(self._earlier, self._last_written, key)
        if record and self._is_conditional and not (link.again or record.get("is_shell")):
            if etag := record.get("etag"):
                headers[b"If-None-Match"] = [etag.encode()]
            if modified := record.get("modified"):
                headers[b"If-Modified-Since"] = [modified.encode()]

    async def after_fetch(self, visit: Visit) -> Outcome | None:
        is_unchanged = visit.fetched.status == 304
        return self._unchanged(visit.link, visit.earlier.copy()) if is_unchanged and visit.earlier else None

    async def before_write(self, visit: Visit) -> Outcome | None:
        if visit.earlier and self._is_same(visit.page, visit.earlier, visit.record):
            if "items" in visit.earlier:
                visit.record["items"] = visit.earlier["items"]
            return self._unchanged(visit.link, visit.record)
        self._mark(visit.page, "changed" if visit.earlier else "new")
        return None

    async def finished(self, visit: Visit, outcome: Outcome) -> Outcome:
        """Only the server's word makes a page gone: never an outage, a challenge, robots.txt or a budget."""
        if not visit.earlier or visit.link.again:
            return outcome
        if (
            isinstance(outcome, Moved)
            and outcome.status in GONE
            and not self._follower.is_same(visit.link, outcome.to)
        ):
            await self._write_gone(visit, outcome.to)
            return outcome._replace(is_gone=True)
        if outcome.error and outcome.error.reason is Reason.HTTP_ERROR and outcome.error.status in GONE:
            await self._write_gone(visit, None)
            return Failed(outcome.error, is_gone=True)
        return outcome

    async def close(self) -> None:
        self._earlier.close()

    def _is_same(self, page: Page, earlier: Record, record: Record) -> bool:
        if "content" in record and "content" in earlier:
            return record["content"] == earlier["content"]
        if "text" in earlier and (names := self._writing.digests.texts):  # all that format 1 knows
            text = "\n".join(page[name] or "" for name in names).encode(errors="replace")
            return earlier["body"] == record["body"] or earlier["text"] == f"{hash128(text):x}"
        is_marked_alike = earlier.get("noindex", False) == record.get("noindex", False)
        return self._is_read_alike and is_marked_alike and record["body"] == earlier["body"]

    def _mark(self, page: Page, change: str, moved_to: str | None = None) -> None:
        page |= {"change": change, "moved_to": moved_to}
        self._job.counts[f"larbin/refresh/{change}"] += 1

    def _unchanged(self, link: Link, record: Record) -> Done:
        """It never reaches the pipeline, which must still know its copies."""
        self._job.counts["larbin/refresh/unchanged"] += 1
        digest = int(record.get("digest") or record["body"], 16)
        for each in (digest, *(variant(digest, number + 1) for number in range(record.get("items", 0)))):
            self._job.duplicates.remember(link.host, each)
        return Done(record, is_page=True)

    async def _write_gone(self, visit: Visit, moved_to: str | None) -> None:
        page = self._writing.pages.make(visit.link, visit.fetched, Document(visit.link.url))
        page.fetched = None
        self._mark(page, "gone", moved_to)
        await self._writing.project.deliver(visit.flight, page)


def _seed_key(url: str) -> int:
    """The same for each guess at a bare host name."""
    return hash128(site_of(url.partition("://")[2]).encode())
