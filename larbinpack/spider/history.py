"""What the larbin spider notes of each URL, for refreshes, reports and ``scrapy larbin why``.

A note has the URL's ``link`` record and its ``status``, and then whatever applies: ``next`` (where it
redirects), ``reason`` and ``detail`` (why it gave no page), ``body`` and ``text`` (digests), ``etag``
and ``modified`` (validators), ``gone``.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scrapy import Request
from scrapy.http import Response

from larbinpack.components.job import Job
from larbinpack.components.outcomes import HISTORY
from larbinpack.components.tickets import when_acknowledged
from larbinpack.errors import FetchError, Reason
from larbinpack.spider.link import CHECK, SEED, Link
from larbinpack.spider.markup import Markup
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import without_credentials

CHECKS = "checks"  # the notes of URLs that the audit only checked
LINKS = "links"  # for the audit: each page's targets, with anchor text, kind, and whether it is a valid URL
_NOTE = "larbin_note"

Note = dict[str, Any]


class History:
    def __init__(self, job: Job) -> None:
        self._job, options, settings = job, job.options, job.crawler.settings
        self._is_kept = bool(job.keeps_history or options.audit or options.seed_report)
        self._has_answer = self._has_failure = False
        # What decides which links are followed, in the form that settings take.
        self.rules = {
            "LARBIN_SCOPE": options.scope,
            "LARBIN_ALLOW": options.allow and options.allow.pattern,
            "LARBIN_DENY": options.deny and options.deny.pattern,
            "LARBIN_SPECIFIC": options.specific,
            "LARBIN_FORBIDDEN_EXTENSIONS": list(options.forbidden_extensions),
            "LARBIN_IGNORED_PARAMS": list(options.ignored_params),
            **{f"LARBIN_{name.upper()}": getattr(options, name) for name in _PLAIN_RULES},
            **{name: settings.getint(name) for name in ("DEPTH_LIMIT", "URLLENGTH_LIMIT")},
        }
        job.note("job", "rules", self.rules)
        job.note("job", "history", self._is_kept)

    def note(self, request: Request, link: Link, **facts: Any) -> Note:
        """Add to the note that is stored when ``request`` is acknowledged."""
        note: Note | None = request.meta.get(_NOTE)
        if note is None:
            note = request.meta[_NOTE] = {}
            if self._is_kept and not link.again:
                note["link"] = link.record().decode()
                table, key = CHECKS if link.flags & CHECK else HISTORY, self._job.keys.spell(link.url)
                when_acknowledged(lambda done: self._job.note(table, key, note) if done else None)
        note.update(facts)
        return note

    def answered(self, request: Request, link: Link, **facts: Any) -> Note:
        if not self._has_answer:
            self._has_answer = True
            self._job.note("job", "answered", True)
        return self.note(request, link, **facts)

    def page(self, response: Response, link: Link, text: str | None) -> Note:
        assert response.request
        note = self.answered(response.request, link, status=response.status)
        if self._is_kept or self._job.options.since:
            note["body"] = f"{hash128(response.body):x}"
            if text is not None:
                note["text"] = f"{hash128(text.encode(errors='replace')):x}"
            for name, values in dict.items(response.headers):
                if (field := _VALIDATORS.get(name.lower())) and values and values[-1].isascii():
                    note[field] = values[-1].decode()
        return note

    def unchanged(self, request: Request, link: Link, earlier: Note) -> Note:
        self._job.counts["larbin/refresh/unchanged"] += 1
        return self.answered(
            request, link, **{name: value for name, value in earlier.items() if name != "link"}
        )

    def failed(self, request: Request, link: Link, error: FetchError) -> None:
        self.note(request, link, status=error.status, reason=error.reason, detail=error.detail)
        if link.flags & SEED and error.reason is not Reason.DUPLICATE:
            if not self._has_failure:
                self._has_failure = True
                self._job.note("job", "seed_failure", f"{error.url}: {error}")
            self._job.counts["larbin/failed_seeds"] += 1

    def links(self, page: Link, markup: Markup) -> Iterator[tuple[str, str]]:
        """Note a page's targets for the audit, and yield each one that can be fetched, with its kind."""
        anchors = [("link", href, text) for href, text in zip(markup.hrefs, markup.texts or (), strict=False)]
        targets: dict[str, tuple[str, str, bool]] = {}
        for kind, href, text in (*anchors, *markup.resources):
            url = markup.base.resolve(href)
            if url or markup.base.join(href) is None:
                target = url or without_credentials(href)
                if target not in targets:
                    if url:
                        yield url, kind
                elif targets[target][0]:
                    continue
                targets[target] = (text, kind, bool(url))
        self._job.note(LINKS, page.url, targets)

    async def why_all_failed(self) -> str | None:
        job = self._job
        answered, failure = await job.recall("job", ["answered", "seed_failure"])
        if answered:
            return None
        if failure:
            return str(failure)
        return "their hosts were set aside" if sum(await job.ask(job.store.lengths)) else None


_PLAIN_RULES = ("max_pages", "max_host_pages", "depth_in_site", "max_repeats", "images", "any_type")
_VALIDATORS = {b"etag": "etag", b"last-modified": "modified"}
