"""Note what each page refers to and what it offers, and have the targets checked that are not crawled.

Nothing is judged here. The rows are joined with the history once the crawl has stopped, in ``findings.py``.
"""

from __future__ import annotations

import re
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, cast
from urllib.parse import unquote

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.follow import Follower
from larbinpack.crawling.reading import Reading, is_web_page
from larbinpack.crawling.visit import Visit
from larbinpack.errors import JobError
from larbinpack.extract.document import HTML_TYPES, Document, Wanted
from larbinpack.job.job import Job
from larbinpack.job.kinds import CHECK
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Outcome
from larbinpack.net.messages import Fields
from larbinpack.stores.base import Store
from larbinpack.stores.tables import (
    CHECKED_PAGES,
    CRAWLED_PAGES,
    HAS_ANSWER,
    HAS_FINISHED,
    IS_AUDIT,
    LINKS,
    TargetPage,
)
from larbinpack.urls.parse import without_credentials

if TYPE_CHECKING:
    from larbinpack.stores.redis import RedisStore

FIRST_BYTES = 1 << 16  # of a page that is only checked: enough to know a challenge, or "not found"
BRIEF_READ = 1.0  # seconds for reading those
_is_email = re.compile(r"\s*(?:[^<>@]*<)?[^\s@:/<>]+@[^\s@./<>]+(?:\.[^\s@./<>]+)+>?\s*").fullmatch
# The top of the page, a script's route or state, or a text fragment.
_needs_no_anchor = re.compile(r"top|[!/?].*|[^=]*=.*", re.IGNORECASE | re.DOTALL).fullmatch


class BriefRead:
    """Watches the answer to a check, so that a slow or endless body does not fail a link that works."""

    def head(self, headers: Fields, length: int | None) -> bool:
        self._until = monotonic() + BRIEF_READ
        return True

    def body(self, chunk: bytes) -> bool:
        return monotonic() < self._until


class Audit(Feature):
    kinds = (CHECK,)

    def __init__(self, job: Job, follower: Follower, reading: Reading) -> None:
        self._tables, self._keys, self._slices = job.tables, job.keys, job.slices
        self._follower, self._reading, self._ignore = follower, reading, job.options.ignore
        job.tables.put_value(IS_AUDIT, True)

    def prepare(self, visit: Visit) -> None:
        request, visit.wanted = visit.request, Wanted()
        request.accept, request.first_bytes, request.watcher = HTML_TYPES, FIRST_BYTES, BriefRead()

    async def before_fetch(self, visit: Visit) -> None:
        visit.wanted = replace(
            visit.wanted, anchor_texts=visit.link.kind.is_crawled, references=True, as_target=True
        )

    async def handle(self, visit: Visit) -> Outcome:
        if is_web_page(visit.fetched):
            visit.document = await self._reading.read(visit.fetched, Wanted(as_target=True))
        return await super().handle(visit)

    async def after_follow(self, visit: Visit) -> None:
        if visit.document.is_html:
            self._add_target(visit.link, visit.document)
            await self._add_links(visit)

    async def finished(self, visit: Visit, outcome: Outcome) -> Outcome:
        """Of what is not crawled, a web page is only a target, and a stylesheet has links."""
        if visit.link.kind.is_reference and hasattr(visit, "document"):
            if visit.document.is_html:
                self._add_target(visit.link, visit.document)
            else:
                await self._add_links(visit)
        return outcome

    def link_refused(self, source: Link, url: str) -> None:
        if source.kind.is_crawled:
            self._check(source, url)

    def _check(self, page: Link, url: str) -> None:
        if not (self._ignore and self._ignore.search(url)):
            self._follower.offer_reference(page, url, CHECK)

    def _add_target(self, link: Link, document: Document) -> None:
        page = TargetPage(is_not_found=document.is_not_found, is_nofollow="nofollow" in document.directives)
        if not (link.kind.is_reference or document.is_shell):
            page["ids"] = sorted(document.ids)
        self._tables.put(
            CHECKED_PAGES if link.kind.is_reference else CRAWLED_PAGES,
            self._keys.canonicalize(link.url),
            page,
        )

    async def _add_links(self, visit: Visit) -> None:
        """A fragment gets a row of its own."""
        page, document, asked = visit.source, visit.document, set(visit.queued)
        anchors = [("link", *pair) for pair in zip(document.hrefs, document.texts or (), strict=False)]
        base, rows = document.base, {url: (text, "link", True) for url, text in document.actions}

        def note(target: str, text: str, kind: str, is_url: bool) -> None:
            # What an anchor may point at, an image may not: the stricter kind stays.
            earlier_text, earlier_kind, _ = rows.get(target, ("", "link", is_url))
            rows[target] = earlier_text or text, kind if earlier_kind == "link" else earlier_kind, is_url

        for kind, href, text in (*anchors, *document.references):
            if url := base.resolve(href):
                if not (url in asked or kind in visit.followed):
                    asked.add(url)
                    self._check(page, url)
                note(url, text, kind, True)
                fragment = href.strip().partition("#")[2].partition(":~:")[0]
                if kind == "link" and fragment and not _needs_no_anchor(fragment):
                    note(f"{url}#{fragment}", text, kind, True)
            elif mistake_in(base.join(href)):
                note(without_credentials(href.strip()), text, kind, False)
            await self._slices.wait()
        self._tables.put(LINKS, page.url, rows)


def mistake_in(url: str | None) -> str | None:
    """What is wrong with an address that is not http(s). None stands for one that does not parse."""
    if url is None:
        return "not a valid URL"
    scheme, _, rest = url.partition(":")
    if scheme == "mailto":
        recipients = filter(None, re.split("[,;]", unquote(rest.partition("?")[0]).strip()))
        return None if all(map(_is_email, recipients)) else "not a valid e-mail address"
    return _mistake_in_scheme(scheme[:100])


@lru_cache(maxsize=256)
def _mistake_in_scheme(scheme: str) -> str | None:
    if scheme == "file" or len(scheme) == 1:
        return "a file on its author's computer"
    if scheme == "localhost" or scheme.startswith("www."):
        return "the scheme is missing"
    meant = get_close_matches(scheme, ("http", "https", "mailto"), 1, 0.75)
    return f"the scheme {scheme}: is a mistyped {meant[0]}:" if meant else None


def is_finished_audit(store: Store) -> bool:
    """An audit that has come to its end is stale, so running it again checks all again."""
    if not (store.value(IS_AUDIT) or next(store.rows(LINKS), None)):
        if store.value(HAS_ANSWER):
            raise JobError(
                f"the job in {store.place} was crawled without audit: name a new job for the audit"
            )
        return False
    has_finished = store.value(HAS_FINISHED)
    if has_finished is None:  # an earlier release did not record it
        has_finished = not any(store.lengths())
    return has_finished and not _has_live_workers(store)


def _has_live_workers(store: Store) -> bool:
    if not store.has_workers:
        return False
    from larbinpack.stores.roster import Roster

    return bool(Roster(cast("RedisStore", store)).workers())
