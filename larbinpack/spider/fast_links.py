"""The larbin spider's link path, for any spider: seen links are skipped before a Request is built."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response, TextResponse
from scrapy.link import Link
from scrapy.linkextractors import LinkExtractor

from larbinpack.components.job import Job
from larbinpack.components.tickets import current_ticket
from larbinpack.spider.markup import anchors_on
from larbinpack.urls.key import is_plain
from larbinpack.urls.parse import Base, host_of, split
from larbinpack.urls.recent import RecentLinks, same_throughout_origin

# LinkExtractor's options that need no tree of the page.
_SIMPLE = {"allow", "deny", "allow_domains", "deny_domains", "deny_extensions"}
_recent: WeakKeyDictionary[object, RecentLinks] = WeakKeyDictionary()


class FastLinkExtractor(LinkExtractor):
    """A LinkExtractor that leaves out the links that the crawl has seen.

    With options beyond ``allow``, ``deny`` and those for domains and extensions, Scrapy's own parser
    finds the links, which is slower.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._is_simple = len(args) <= 4 and options.keys() <= _SIMPLE
        self._has_patterns = bool(args or options.keys() - {"deny_extensions"})
        self._extensions = tuple(self.deny_extensions)

    def extract_links(self, response: TextResponse) -> list[Link]:
        job = _current_job()
        if not self._is_simple:
            return [link for link in super().extract_links(response) if not (job and _is_seen(job, link.url))]
        base, base_url, hrefs, anchors = anchors_on(response, details=True)
        return [
            Link(url, anchors[at]["text"], nofollow="nofollow" in (anchors[at]["rel"] or "").lower())
            for url, at in _unseen(base, base_url, hrefs).items()
            if self.allows(url)
        ]

    def allows(self, url: str) -> bool:
        if split(url)[1].partition("?")[0].lower().endswith(self._extensions):
            return False
        return not self._has_patterns or self.matches(url)


def follow_links(response: Response, callback: Any = None, **request_fields: Any) -> Iterator[Request]:
    """A Request for each link on the page that the crawl has not seen."""
    if isinstance(response, TextResponse):
        for url in filter(_ALL_LINKS.allows, _unseen(*anchors_on(response, details=False)[:3])):
            yield _request(url, callback, **request_fields)


def _request(url: str, callback: Any, meta: dict[str, Any] | None = None, **fields: Any) -> Request:
    if not is_plain(url) or (meta and "verbatim_url" in meta):
        return Request(url, callback, meta=meta, **fields)
    # Scrapy would spend longer on escaping the URL, to no effect, than on all the rest.
    request = Request(url, callback, meta={**(meta or {}), "verbatim_url": True}, **fields)
    del request.meta["verbatim_url"]
    return request


def _unseen(base: Base, base_url: str, hrefs: list[str]) -> dict[str, int]:
    """The URLs that the crawl has not seen, each with the position of its first link."""
    job, unseen = _current_job(), dict[str, int]()
    # Only what the table is known to hold is cached, so all extractors can share the cache.
    seen = _recent.setdefault(job.frontier, RecentLinks()).within(split(base_url)[0]) if job else set()
    for at, href in enumerate(hrefs):
        if href in seen or (url := base.resolve(href)) in unseen:
            continue
        if url is not None and url not in seen and not (job and _is_seen(job, url)):
            unseen[url] = at
        elif known := href if same_throughout_origin(href) else url:
            seen.add(known)
    return unseen


_ALL_LINKS = FastLinkExtractor()


def _current_job() -> Job | None:
    ticket = current_ticket.get()
    return ticket.job if ticket and ticket.job.tests_seen else None


def _is_seen(job: Job, url: str) -> bool:
    return url.startswith("http") and job.has_seen(host_of(split(url + "/")[0]), job.keys.of_url(url))
