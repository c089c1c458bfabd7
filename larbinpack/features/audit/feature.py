"""Note what each page refers to and what it offers, and have the targets checked that are not crawled."""

from __future__ import annotations

import re
from collections.abc import Container
from difflib import get_close_matches
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, cast
from urllib.parse import unquote

from larbinpack.crawl.follow import Follower
from larbinpack.errors import JobError
from larbinpack.extract.document import Document
from larbinpack.job.link import CHECK, Link
from larbinpack.job.tables import Tables
from larbinpack.net.messages import Fields
from larbinpack.net.slices import TimeSlices
from larbinpack.seen.keys import Keys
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


class Audit:
    def __init__(self, tables: Tables, keys: Keys, follower: Follower, slices: TimeSlices) -> None:
        self._tables, self._keys, self._follower, self._slices = tables, keys, follower, slices
        tables.put_value(IS_AUDIT, True)

    def add_target(self, link: Link, document: Document) -> None:
        page = TargetPage(is_not_found=document.is_not_found, is_nofollow="nofollow" in document.directives)
        if not (link.flags & CHECK or document.is_shell):
            page["ids"] = sorted(document.ids)
        self._tables.put(
            CHECKED_PAGES if link.flags & CHECK else CRAWLED_PAGES, self._keys.canonicalize(link.url), page
        )

    async def add_links(
        self, page: Link, document: Document, followed_kinds: Container[str], assets: Container[str]
    ) -> None:
        """``assets`` and the ``followed_kinds`` are fetched anyway. A fragment gets a row of its own."""
        anchors = [("link", *pair) for pair in zip(document.hrefs, document.texts or (), strict=False)]
        base, rows = document.base, {url: (text, "link", True) for url, text in document.actions}
        asked: set[str] = set()

        def note(target: str, text: str, kind: str, is_url: bool) -> None:
            # What an anchor may point at, an image may not: the stricter kind stays.
            earlier_text, earlier_kind, _ = rows.get(target, ("", "link", is_url))
            rows[target] = earlier_text or text, kind if earlier_kind == "link" else earlier_kind, is_url

        for kind, href, text in (*anchors, *document.references):
            if url := base.resolve(href):
                if not (url in asked or url in assets or kind in followed_kinds):
                    asked.add(url)
                    self._follower.check(page, url)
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
    if not store.shared:
        return False
    from larbinpack.stores.roster import Roster

    return bool(Roster(cast("RedisStore", store)).workers())
