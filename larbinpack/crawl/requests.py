"""What is sent for a link that is due."""

from __future__ import annotations

import re
from pathlib import Path

from larbinpack.crawl.referrers import referer_header
from larbinpack.extract import sitemaps
from larbinpack.extract.document import HTML_TYPES
from larbinpack.features.audit.feature import FIRST_BYTES, BriefRead
from larbinpack.fetch.session import Session
from larbinpack.job.link import ASSET, CHECK, SEED, SITEMAP, Link
from larbinpack.net import cookies
from larbinpack.net.messages import Request, ToDisk
from larbinpack.options import Options

SITEMAP_TYPES = ("text/", "application/xml", "application/rss", "application/atom", "application/rdf")
PDF_TYPES = ("application/pdf", "application/x-pdf")
UNTYPED = ("application/octet-stream", "binary/octet-stream", "application/download")
GZIP_TYPES = ("application/gzip", "application/x-gzip")
_may_be_sitemap = re.compile(r"\.(xml|gz|txt)(\?|$)|sitemap", re.IGNORECASE).search


def _page_types(options: Options) -> tuple[str, ...]:
    if options.any_type:
        return ("",)
    images, documents = ("image/",) if options.images else (), PDF_TYPES if options.documents else ()
    return (*HTML_TYPES, *(options.specific or ()), *images, *documents)


class RequestMaker:
    def __init__(self, options: Options, session: Session) -> None:
        self._session, self._types = session, _page_types(options)
        self._reads_pdfs = bool(options.documents)
        self._sitemap_size = max(options.scrapy.max_size, sitemaps.MAX_BYTES)
        folder = str(Path(options.specific_dir).absolute())
        self._to_disk = ToDisk(folder, tuple(options.specific)) if options.specific else None

    def page_types(self, link: Link) -> tuple[str, ...]:
        """Prefixes of the content types that make a page of this link."""
        types = (*self._types, "text/plain") if link.flags & SEED else self._types
        return types + UNTYPED if self._reads_pdfs and ".pdf" in link.url.lower() else types

    def make(self, link: Link) -> Request:
        headers = self._session.headers_for(link.url, link.seed)
        request = Request(link.url, headers, link.reach, self.page_types(link), to_disk=self._to_disk)
        if link.flags & ASSET:
            request.accept, request.to_disk = ("",), None
        elif link.flags & CHECK:
            request.accept, request.to_disk = HTML_TYPES, None
            request.first_bytes, request.watcher = FIRST_BYTES, BriefRead()
        elif link.flags & SITEMAP or (link.flags & SEED and _may_be_sitemap(link.url)):
            request.accept, request.max_size = ("",), self._sitemap_size
        elif link.flags & SEED:
            request.accept = (*request.accept, *SITEMAP_TYPES, *GZIP_TYPES)
        if referer := referer_header(link):
            headers[b"Referer"] = [referer.encode()]
        if link.cookies and (from_redirects := cookies.header(link.cookies, link.url)):
            headers[b"Cookie"] = [b"; ".join([*headers.get(b"Cookie", ()), from_redirects])]
        return request
