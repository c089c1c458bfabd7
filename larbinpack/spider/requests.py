"""Turn a link that is due into a Request."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from scrapy import Request

from larbinpack.components.client.download import ACCEPT, TO_DISK
from larbinpack.components.handler import REACH
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LINK
from larbinpack.components.robots import IMPATIENT
from larbinpack.extract import sitemaps
from larbinpack.options import Options
from larbinpack.spider.link import CHECK, GUESS, PRIVATE, SEED, SITEMAP, Link
from larbinpack.spider.redirects import cookie_header
from larbinpack.urls.parse import host_of, split

HTML_TYPES = ("text/html", "application/xhtml")
SITEMAP_TYPES = ("text/", "application/xml", "application/rss", "application/atom", "application/rdf")
GZIP_TYPES = ("application/gzip", "application/x-gzip")
_may_be_sitemap = re.compile(r"\.(xml|gz|txt)(\?|$)|sitemap", re.IGNORECASE).search


def page_types(options: Options) -> tuple[str, ...]:
    """Prefixes of the content types that make a page."""
    return (
        ("",) if options.any_type else (*HTML_TYPES, *(options.specific or ()), *["image/"] * options.images)
    )


class RequestMaker:
    def __init__(self, job: Job, callback: Any, errback: Any, credentials: dict[str, bytes]) -> None:
        options, settings = job.options, job.crawler.settings
        self._callback, self._errback, self._credentials = callback, errback, credentials
        self._sends_referer = settings.getbool("REFERER_ENABLED")
        self._sitemap_size = max(settings.getint("DOWNLOAD_MAXSIZE"), sitemaps.MAX_BYTES)
        specific = tuple(options.specific or ())
        self._types = page_types(options)
        # The spider itself follows redirects and judges statuses. Its URLs are a browser's already.
        self._meta: dict[str, Any] = {
            "handle_httpstatus_all": True,
            "dont_redirect": True,
            "verbatim_url": True,
            ACCEPT: self._types,
        }
        if specific:
            self._meta[TO_DISK] = (str(Path(options.specific_dir).absolute()), specific)

    def make(self, record: bytes, priority: int) -> Request:
        link = Link.from_record(record)
        meta = {**self._meta, LINK: record, "depth": link.depth, REACH: link.flags & PRIVATE}
        if link.flags & CHECK:
            meta |= {ACCEPT: (), IMPATIENT: "check", "dont_cache": True}
        elif link.flags & SITEMAP or (link.flags & SEED and _may_be_sitemap(link.url)):
            meta |= {ACCEPT: ("",), "download_maxsize": self._sitemap_size}
        elif link.flags & SEED:
            meta[ACCEPT] = (*self._types, *SITEMAP_TYPES, *GZIP_TYPES)
        if link.flags & GUESS:
            meta[IMPATIENT] = "guess"
        request = Request(link.url, self._callback, meta=meta, priority=priority, errback=self._errback)
        origin = split(link.url)[0]
        if link.referrer and self._sends_referer:
            # As browsers do: another origin learns only ours, and nothing over a downgrade to http.
            theirs = split(link.referrer)[0]
            if theirs == origin:
                request.headers[b"Referer"] = link.referrer
            elif origin.startswith("https") or not theirs.startswith("https"):
                request.headers[b"Referer"] = theirs + "/"
        if link.cookies and (cookies := cookie_header(link)):
            request.headers[b"Cookie"] = cookies
        if self._credentials and (secret := self._secret_for(origin)):
            request.headers[b"Authorization"] = secret
        return request

    def _secret_for(self, origin: str) -> bytes | None:
        host = host_of(origin)
        upgraded = self._credentials.get(f"http://{host}") if origin == f"https://{host}" else None
        return self._credentials.get(origin, upgraded)
