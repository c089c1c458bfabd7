"""The larbin spider's link path, for any spider: seen links are skipped before a Request is built."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import frostwork
from scrapy import Request
from scrapy.http import Response, TextResponse
from scrapy.link import Link
from scrapy.linkextractors import LinkExtractor

from larbinpack.extract.markup import anchors_on
from larbinpack.job.in_flight import InFlight, current_flight
from larbinpack.urls.key import is_plain
from larbinpack.urls.parse import Base, split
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
        flight = current_flight.get()
        if not self._is_simple:
            return [link for link in super().extract_links(response) if not _is_seen(flight, link.url)]
        base, base_url, hrefs, anchors = _anchors_on(response, details=True)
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
        for url in filter(_ALL_LINKS.allows, _unseen(*_anchors_on(response, details=False)[:3])):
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
    flight, unseen = current_flight.get(), dict[str, int]()
    # Only what the table is known to hold is cached, so all extractors can share the cache.
    seen = _recent.setdefault(flight.frontier, RecentLinks()).within(split(base_url)[0]) if flight else set()
    for at, href in enumerate(hrefs):
        if href in seen or (url := base.resolve(href)) in unseen:
            continue
        if url is not None and url not in seen and not _is_seen(flight, url):
            unseen[url] = at
        elif known := href if same_throughout_origin(href) else url:
            seen.add(known)
    return unseen


_ALL_LINKS = FastLinkExtractor()


def _anchors_on(
    response: TextResponse, *, details: bool
) -> tuple[Base, str, list[str], list[dict[str, Any]]]:
    encoding = frostwork.resolve_label(response.encoding)
    found = anchors_on(response.url, response.body if encoding else response.text, encoding, details=details)
    return Base(found[0], response.encoding), *found


def _is_seen(flight: InFlight | None, url: str) -> bool:
    return bool(flight and flight.has_seen and url.startswith("http") and flight.has_seen(url))
