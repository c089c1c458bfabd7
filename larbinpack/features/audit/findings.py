"""The link audit's findings: one for each page and target that is not simply fine.

The pages' links are read from the store in turn. Each target is followed through the history to where it
ended and judged there, and the counts for the summary grow as the findings are taken.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from larbinpack.errors import UNWRITTEN, Reason
from larbinpack.features.audit.feature import mistake_in
from larbinpack.job.chains import Chains, Ending
from larbinpack.net.dns import SILENT
from larbinpack.stores.tables import (
    CHECKED_PAGES,
    CRAWLED_PAGES,
    HISTORY,
    LINKS,
    SEEDS,
    SKIPPED_LINKS,
    TargetPage,
)
from larbinpack.urls.parse import Base, host_of, normalize, site_of, split

VERDICTS = ("broken", "suspect", "not checked", "redirected")  # worst first
TARGETS_NAMED = 10
# These say something about us, or about the moment, and nothing about the link.
NOT_CHECKED = {
    Reason.FORBIDDEN_ROBOTS,
    Reason.ROBOTS_UNAVAILABLE,
    Reason.PRIVATE_ADDRESS,
    Reason.SET_ASIDE,
    Reason.IGNORED,
    Reason.BLOCKED,
    Reason.NEEDS_LOGIN,
    Reason.FILTERED,
    Reason.ACTS,
}
ANSWERED = {
    None,
    Reason.BAD_TYPE,
    *UNWRITTEN,
    Reason.TOO_BIG,
    Reason.CODE_ERROR,
    Reason.NEEDS_JAVASCRIPT,
    Reason.TOO_COSTLY,
    Reason.BAD_DOCUMENT,
}
TOO_MANY_REQUESTS = 429
REFUSALS = {401, 403, 999}  # other sites give these to crawlers, and let people in
NEVER_PAGES = {"image", "icon", "script", "stylesheet", "font", "media"}


class Finding(NamedTuple):
    page: str
    target: str
    kind: str
    text: str
    verdict: str
    status: int | None = None
    reason: str = ""
    redirects: str = ""
    final_url: str = ""


class Findings:
    """Go through it once. It then knows what the summary should say."""

    def __init__(self, chains: Chains, ignore: re.Pattern[str] | None) -> None:
        self._chains, self._ignore = chains, ignore
        self._web_page = lru_cache(maxsize=100_000)(self._read_web_page)
        self._ids = lru_cache(maxsize=1000)(self._read_ids)
        self.pages_by_target = {verdict: Counter[str]() for verdict in VERDICTS}
        self._behind_nofollow: set[str] = set()
        self._own_sites: set[str] = set()

    def __iter__(self) -> Iterator[Finding]:
        for page, target, (text, kind, is_url) in self._links():
            if kind in ("link", "seed"):
                self._own_sites.add(_site_of(page or target))
            if self._ignore and self._ignore.search(target):
                continue
            if is_url:
                finding = self._finding(page, target, kind, text)
            else:
                mistake = mistake_in(Base(page).join(target)) or "not a valid URL"
                finding = Finding(page, target, kind, text, "broken", reason=mistake)
            if finding and (page or finding.verdict != "redirected"):
                self.pages_by_target[finding.verdict][target] += bool(page)
                yield finding

    def _links(self) -> Iterator[tuple[str, str, tuple[str, str, bool]]]:
        store = self._chains.store
        for seed in dict.fromkeys(seed for seed, *_ in store.value(SEEDS) or ()):
            yield "", seed, ("", "seed", True)
        for page, targets in store.rows(LINKS):
            for target, row in targets.items():
                yield page, target, row

    def _read_web_page(self, url: str) -> TargetPage | None:
        """Without its ids, which can be many."""
        store, key = self._chains.store, self._chains.canonicalize(url)
        if page := store.row(CRAWLED_PAGES, key) or store.row(CHECKED_PAGES, key):
            page.pop("ids", None)
        return page

    def _read_ids(self, url: str) -> frozenset[str] | None:
        page = self._chains.store.row(CRAWLED_PAGES, self._chains.canonicalize(url))
        return frozenset(page["ids"]) if page and "ids" in page and not page["is_not_found"] else None

    def _finding(self, page: str, target: str, kind: str, text: str) -> Finding | None:
        url, _, fragment = target.partition("#")
        ending = self._chains.follow(url, checks=True)
        if fragment:
            if self._ignore and self._ignore.search(url):
                return None
            verdict, reason = self._judge_anchor(ending, fragment)
        else:
            verdict, reason = self._judge(page or url, kind, ending)
            self._note_if_behind_nofollow(page, kind, ending)
        if not verdict:
            return None
        redirects = " ".join(f"{status} {url}" for status, url in ending.hops)
        return Finding(
            page, target, kind, text, verdict, ending.record.get("status"), reason, redirects, ending.url
        )

    def _judge(self, page: str, kind: str, ending: Ending) -> tuple[str | None, str]:
        record = ending.record
        if not record:
            skipped = self._chains.record(ending.url, (SKIPPED_LINKS,))
            if skipped.get("reason") in (Reason.FILTERED, Reason.ACTS):
                return "not checked", f"{skipped['reason']}: {skipped['detail']}"
            return "not checked", self._chains.why_waiting(ending.url) or "the crawl stopped first"
        reason, status = record.get("reason"), record.get("status")
        if reason not in ANSWERED:
            is_refusal = status in REFUSALS and _site_of(ending.url) != _site_of(page)
            is_ours = record.get("is_left") or (reason == Reason.NO_DNS and record["detail"].endswith(SILENT))
            is_unknown = is_refusal or is_ours or reason in NOT_CHECKED or status == TOO_MANY_REQUESTS
            return "not checked" if is_unknown else "broken", f"{reason}: {record['detail']}"
        if reason == Reason.NEEDS_JAVASCRIPT or record.get("is_shell"):
            return "not checked", "it is empty without a browser, so its links are unknown: add render=auto"
        if web_page := self._web_page(ending.url):
            if web_page["is_not_found"]:
                return "suspect", f'the page says "not found", with status {status}'
            if kind in NEVER_PAGES:
                return "suspect", f"the {kind} is a web page"
        return "redirected" if ending.hops else None, ""

    def _judge_anchor(self, ending: Ending, fragment: str) -> tuple[str | None, str]:
        """A page that failed is reported as such. One that was only checked has no known anchors."""
        ids = self._ids(ending.url)
        if ids is None or fragment in ids or not ids.isdisjoint(_ids_for(unquote(fragment))):
            return None, ""
        return "broken", f"the page has no anchor #{fragment}"

    def is_own(self, target: str) -> bool:
        """Whether a target is on a site whose pages were crawled. One that is no URL is their mistake."""
        return not (url := normalize(target)) or _site_of(url) in self._own_sites

    def _note_if_behind_nofollow(self, page: str, kind: str, ending: Ending) -> None:
        source = self._web_page(page) if kind == "link" else None
        is_barred = source and source["is_nofollow"] and _site_of(ending.url) == _site_of(page)
        if is_barred and self._web_page(ending.url) and not self._chains.record(ending.url, (HISTORY,)):
            self._behind_nofollow.add(ending.url)

    def summary(self, report: str) -> list[str]:
        counts = [f"{len(found):,} {verdict}" for verdict, found in self.pages_by_target.items() if found]
        lines = [f"The audit's targets: {', '.join(counts) or 'all are fine'}. See {report}."]
        broken = most_linked_first(self.pages_by_target["broken"])
        broken.sort(key=lambda pair: not self.is_own(pair[0]))
        for target, pages in broken[:TARGETS_NAMED]:
            shown = "".join(char if char.isprintable() else "?" for char in target[:300])
            lines.append(f"Broken: {shown} ({linked_from(pages)})")
        if len(broken) > TARGETS_NAMED:
            lines.append(f"{len(broken) - TARGETS_NAMED:,} more are broken.")
        if self._behind_nofollow:
            lines.append(
                f"nofollow kept the audit from the links on {len(self._behind_nofollow):,} of the site's"
                " pages, and from all beyond them. On a site of your own, add nofollow=ignore."
            )
        return lines


def _ids_for(fragment: str) -> tuple[str, str]:
    """Code forges put a prefix on the ids in a README, and their script finds them."""
    return fragment, f"user-content-{fragment}"


def most_linked_first(pages_by_target: Counter[str]) -> list[tuple[str, int]]:
    return sorted(pages_by_target.items(), key=lambda pair: (-pair[1], pair[0]))


def linked_from(pages: int) -> str:
    return f"linked from {pages:,} page{'' if pages == 1 else 's'}" if pages else "a seed"


def _site_of(url: str) -> str:
    return site_of(host_of(split(url)[0]))
