"""Hold each visit against what the job knew of its URL, write what has changed, and plan the next check."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace
from weakref import WeakKeyDictionary

from larbinpack.crawling.digests import digest_of_body
from larbinpack.crawling.feature import Feature
from larbinpack.crawling.link_crawl import LinkCrawl
from larbinpack.crawling.page import Page
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.document import Document
from larbinpack.extract.steady import steady_markup
from larbinpack.features.refresh import hints
from larbinpack.features.refresh.adoption import Adoption, settings_of
from larbinpack.features.refresh.changes import Owners, is_same
from larbinpack.features.refresh.checks import Checks, digest_of_links
from larbinpack.features.refresh.ledger import Ledger, link_of
from larbinpack.features.refresh.notices import Notices, is_replaced
from larbinpack.features.refresh.rounds import Rounds
from larbinpack.features.refresh.vanishing import LAST, doubt, vanish
from larbinpack.fetch.session import Session
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, HINTED, SEED, VANISHED, Link
from larbinpack.job.outcomes import Done, Failed, Held, Later, Moved, Outcome
from larbinpack.job.timing import now
from larbinpack.net.messages import Fetched
from larbinpack.stores.base import Store
from larbinpack.stores.tables import Missing, Record, Tracked
from larbinpack.urls.key import hash128, variant

GONE = {301, 308, 404, 410}
PUBLISH_EVERY = 10.0
_CODING_IN_TAG = re.compile(r'-(?:gzip|br|zstd)(?="$)')  # Apache adds it, and then does not know the tag


class Refresh(Feature):
    def __init__(self, job: Job, links: LinkCrawl, session: Session, earlier: Store | None) -> None:
        self._job, self._follower, self._writing, self._session = job, links.follower, links.writing, session
        self._earlier = Adoption(earlier, job.options) if earlier else None
        self._ledger = ledger = Ledger(job, links.follower)
        self._owners, self._notices = Owners(job, ledger), Notices()
        self._hints = hints.Hints(job, ledger, links.follower)
        self._rounds = Rounds(job, ledger, self._owners, links.seeder, links.follower, self._earlier)
        self._settings, self._checks = (
            settings_of(job.options),
            Checks(job, ledger, self._owners, self._hints),
        )
        self._rows: WeakKeyDictionary[Visit, Tracked | None] = WeakKeyDictionary()
        self._changes: WeakKeyDictionary[Visit, str] = WeakKeyDictionary()
        job.on_last_flush.append(self._rounds.publish)

    @property
    def _began(self) -> float:
        return self._rounds.round["began"]

    async def start(self) -> None:
        for work in (self._rounds.run(), self._keep_publishing()):
            self._job.supervisor.spawn(work)

    def has_work(self) -> bool:
        return self._rounds.is_pending

    async def _keep_publishing(self) -> None:
        activity = None
        while True:
            if activity != (activity := self._job.queue.activity):
                await self._rounds.publish()
            await asyncio.sleep(PUBLISH_EVERY)

    async def _row_of(self, url: str) -> Tracked | None:
        (row,) = await self._ledger.rows([key := self._ledger.key_of(url)])
        if row or not self._earlier:
            return row
        if row := await self._job.supervisor.call(self._earlier.store, self._earlier.row, key):
            for name in ("is_queued", "missing", "links"):  # these are the other job's business
                row.pop(name, None)  # type: ignore[misc]
        return row

    async def before_fetch(self, visit: Visit) -> Outcome | None:
        link, options = visit.link, self._job.options
        if link.kind.is_reference:
            return None
        row = self._rows[visit] = await self._row_of(link.url)
        visit.earlier = page = row.get("page") if row and not link.again else None
        if link.kind.is_crawled:
            is_suspect = bool(page or link.hops or (row and row.get("misses")))
            visit.wanted = replace(
                visit.wanted, notices=is_suspect or options.keep_open, feeds=bool(link.flags & SEED)
            )
        if not row or link.again:
            return None
        is_of_this_run = visit.flight.entry.id >= visit.flight.host_queue.shard.first_id
        if link.flags & VANISHED and "reservation" in row.get("missing", ()):  # that is no accident
            return await self._write_gone(visit, row)
        if link.flags & VANISHED and "missing" in row and is_of_this_run:
            return await doubt(visit, self._ledger, self._session, self._began) or await self._write_gone(
                visit, row
            )
        is_only_hinted = link.flags & HINTED and not (self._rounds.is_overdue(row) or row["due"] <= now())
        if page and is_only_hinted and not hints.is_believed(await self._ledger.habits(link.host)):
            link.again, self._changes[visit] = True, "passed over"  # so its history stays as it is
            return Done(page, is_page=True)
        must_be_whole = visit.must_be_whole or (page and self._job.lacks(link.url))
        record = None if must_be_whole else page or row.get("listing")
        if (
            record
            and self._knows_links(visit, row)
            and options.render == "never"
            and "is_shell" not in record
        ):
            if tag := record.get("etag"):
                tags = dict.fromkeys([tag, _CODING_IN_TAG.sub("", tag)])
                visit.request.headers[b"If-None-Match"] = [", ".join(tags).encode()]
            if modified := record.get("modified"):
                visit.request.headers[b"If-Modified-Since"] = [modified.encode()]
        return None

    def _knows_links(self, visit: Visit, row: Tracked) -> bool:
        """Whether the page's links were followed as they would be today."""
        link, earlier, level = visit.link, link_of(row), self._follower.filter.level
        is_alike = link.root == earlier.root and link.seed == earlier.seed and not self._job.options.audit
        is_as_deep = level(link.depth, link.site_depth) == level(earlier.depth, earlier.site_depth)
        is_known_here = "due" in row and "links" in row  # to this job, and with its feeds
        needs_more = link.flags & FORCED or (
            not is_known_here and self._job.options.refresh is not None and link.flags & SEED
        )
        return is_alike and is_as_deep and row["settings"] == self._settings and not needs_more

    async def after_fetch(self, visit: Visit) -> Outcome | None:
        if visit.fetched.status != 304 or not (row := self._rows.get(visit)):
            return None
        if visit.earlier:
            return self._unchanged(visit, visit.earlier.copy())
        return Done(row["listing"].copy()) if "listing" in row else None

    async def after_parse(self, visit: Visit) -> Outcome | None:
        if visit not in self._rows:
            return None
        link, document, row = visit.link, visit.document, self._rows[visit]
        visit.body_digest = digest_of_body(visit.fetched)
        is_as_before = visit.earlier and visit.earlier["body"] == f"{visit.body_digest:x}"
        if document.is_not_found and not is_as_before and is_replaced(visit):
            led_here = await self._row_of(link.hops[0].url) if link.hops else None
            if visit.earlier or (row and row.get("misses")) or (led_here and "page" in led_here):
                await self._vanish_behind_redirect(visit, led_here)
                raise FetchError(Reason.HTTP_ERROR, 'status 200, but it says "not found"', status=404)
        if doubted := self._notices.check(visit, row):
            return doubted
        if link.flags & SEED:
            self._hints.follow_feeds(visit)
        if row and row.get("links") == digest_of_links(document):
            visit.has_new_links = not self._knows_links(visit, row)
        return None

    async def _vanish_behind_redirect(self, visit: Visit, row: Tracked | None) -> None:
        if (
            row
            and "page" in row
            and not row.get("is_queued")
            and (link := link_of(row)).host == visit.link.host
        ):
            key, missing = self._ledger.key_of(link.url), Missing(status=404, to=None, round=self._began)
            later = vanish(key, row, await self._ledger.habits(link.host), missing)
            self._ledger.put(key, row)
            self._follower.offer(later.link, LAST, key=None, level=None)

    async def after_follow(self, visit: Visit) -> None:
        if visit in self._rows and self._job.is_resumed:
            row, habits = self._rows[visit], await self._ledger.habits(visit.link.host)
            if habits.has_missing and (not row or row.get("links") != digest_of_links(visit.document)):
                await self._hints.take_links(visit, self._began)

    async def before_write(self, visit: Visit) -> Outcome | None:
        link, page, record, row = visit.link, visit.page, visit.record, self._rows.get(visit)
        if "content" not in record and visit.document.is_html:
            record["content"] = f"{variant(hash128(steady_markup(visit.fetched.body)), self._settings[0]):x}"
        if visit.earlier and row:
            texts, is_read_alike = self._writing.digests.texts, row["settings"][0] == self._settings[0]
            is_unchanged = is_same(page, texts, visit.earlier, record, is_read_alike=is_read_alike)
            if is_unchanged and not self._job.lacks(link.url):
                return self._unchanged(visit, record)
            if is_unchanged:  # but its file is missing
                page.digest = None
                visit.earlier = None
        elif self._job.options.dedup in ("exact", "near") and page.digest and not page.file:
            if await self._owners.is_copy(link, self._ledger.key_of(link.url), record, self._began):
                for listener in self._job.on_left_out:
                    await listener(visit.fetched, link)
                error = FetchError(
                    Reason.DUPLICATE, "the same content was written before", status=record["status"]
                )
                return Done(record, is_page=True, error=error)
            page.digest = variant(page.digest, self._began)  # what earlier rounds wrote may be gone
        self._mark(visit, page, "changed" if visit.earlier else "new")
        return None

    def _mark(self, visit: Visit, page: Page, change: str, moved_to: str | None = None) -> None:
        page |= {"change": change, "moved_to": moved_to}
        self._changes[visit] = change

    def _unchanged(self, visit: Visit, record: Record) -> Done:
        self._changes[visit] = "unchanged"
        return Done(record, is_page=True)

    async def _write_gone(self, visit: Visit, row: Tracked) -> Outcome:
        link, status, target = visit.link, row["missing"]["status"], row["missing"]["to"]
        page = self._writing.pages.make(link, Fetched(link.url, status, {}), Document(link.url))
        page.fetched = None
        self._mark(visit, page, "gone", target)
        await self._writing.project.deliver(visit.flight, page)
        if visit.flight.error and visit.flight.error.reason is Reason.CODE_ERROR:
            raise visit.flight.error
        if target:
            return Moved(target, status, is_gone=True)
        if status in GONE:
            return Failed(FetchError(Reason.HTTP_ERROR, f"status {status}", status=status), is_gone=True)
        error = FetchError(Reason.NOINDEX, "it says noindex", status=status)
        if reservation := row["missing"].get("reservation"):
            error = FetchError(Reason.RESERVED, reservation, status=status)
        return Done(Record(status=status, gone=True), is_page=True, error=error)

    async def finished(self, visit: Visit, outcome: Outcome) -> Outcome:
        link, change = visit.link, self._changes.get(visit)
        if link.kind.is_reference or (link.again and change != "passed over") or isinstance(outcome, Held):
            return outcome
        row = self._rows[visit] if visit in self._rows else await self._row_of(link.url)
        key = self._ledger.key_of(link.url)
        if row and (change == "passed over" or (isinstance(outcome, Later) and outcome.link.copy)):
            row["is_queued"] = False
        if change == "passed over" or isinstance(outcome, Later):
            if row:
                self._ledger.put(key, row)
            return outcome
        if row and "page" in row and change != "gone" and (found := await self._missing(visit, outcome)):
            missing = Missing(status=found[0], to=found[1], round=self._began)
            if outcome.error and outcome.error.reason is Reason.RESERVED:
                missing["reservation"] = outcome.error.detail
            later = vanish(key, row, await self._ledger.habits(link.host), missing)
            self._ledger.put(key, row)
            return later
        if row:
            await self._job.history.reopen(link)
        if isinstance(outcome, Failed) and outcome.kept:  # it says nothing of the page, and the job keeps it
            if row:
                self._ledger.put(key, row | Tracked(is_queued=self._job.store.durable))
        elif row or not _is_in_vain(link, outcome):
            await self._checks.note(visit, outcome, row, change, self._began)
        return outcome

    async def _missing(self, visit: Visit, outcome: Outcome) -> tuple[int, str | None] | None:
        """The status, and where it has moved.

        Only the server's word counts: never an outage, a challenge, robots.txt or a budget.
        """
        if (
            isinstance(outcome, Moved)
            and outcome.status
            and not self._follower.is_same(visit.link, outcome.to)
        ):
            if outcome.status in GONE:
                return outcome.status, outcome.to
            target = await self._row_of(outcome.to)
            return (404, None) if target and target.get("is_spent") else None
        if (error := outcome.error) and error.reason is Reason.HTTP_ERROR and error.status in GONE:
            return error.status, None
        return (200, None) if error and error.reason in (Reason.NOINDEX, Reason.RESERVED) else None

    async def close(self) -> None:
        if self._earlier:
            self._earlier.store.close()


def _is_in_vain(link: Link, outcome: Outcome) -> bool:
    """A guess at a sitemap, or at a bare host name's address."""
    is_wrong_guess = isinstance(outcome, Moved) and outcome.status is None
    return is_wrong_guess or (link.kind.is_optional and isinstance(outcome, Failed))
