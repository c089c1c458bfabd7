"""What is sent for a link that is due, and what must hold before and after."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from larbinpack.crawling.referrers import referer_header
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract import text_files
from larbinpack.extract.document import HTML_TYPES, OFFICE_TYPES, PDF_TYPES, TEXT_FIELDS, UNTYPED
from larbinpack.fetch.network import Network
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, PRIVATE, SEED, Link
from larbinpack.net import cookies
from larbinpack.net.guard import reach_after
from larbinpack.net.messages import Fetched, Request, ToDisk, is_wanted
from larbinpack.options import Options
from larbinpack.urls.parse import split
from larbinpack.urls.reach import Reach

_OFFICE_PART = re.compile(
    rb"(?:word/document|ppt/presentation|xl/workbook)\d*\.xml|opendocument\.text|epub\+zip"
)


def _page_types(options: Options) -> tuple[str, ...]:
    if options.any_type:
        return ("",)
    documents = PDF_TYPES * ("pdf" in options.documents) + OFFICE_TYPES * ("office" in options.documents)
    untyped = UNTYPED + ("application/zip",) * ("office" in options.documents)
    images = ("image/",) if options.images else ()
    return (*HTML_TYPES, *(options.specific or ()), *images, *documents, *(untyped if documents else ()))


class Downloads:
    def __init__(self, job: Job, network: Network) -> None:
        self._options, self._counts, self._network = job.options, job.counts, network
        self._types, self.room_for_body = _page_types(job.options), network.client.budget.share
        self._reads_text = not (TEXT_FIELDS.isdisjoint(job.options.fields) or job.options.any_type)
        folder = str(Path(job.options.specific_dir).absolute())
        self._to_disk = ToDisk(folder, tuple(job.options.specific)) if job.options.specific else None

    async def obey_robots(self, visit: Visit) -> None:
        robots, (origin, path) = self._network.robots, split(visit.link.url)
        if self._options.scrapy.obeys_robots:
            visit.robots = await robots.file_for(origin, visit.flight.target)
            robots.enforce(visit.robots, path)
        elif visit.link.flags & SEED and self._options.sitemaps:  # it names them
            with suppress(FetchError):
                visit.robots = await robots.file_for(origin, visit.flight.target)

    def prepare(self, visit: Visit) -> None:
        link, headers = visit.link, self._network.session.headers_for(visit.link.url, visit.link.seed)
        may_be_source = self._reads_text and link.kind.is_crawled and not link.flags & (SEED | FORCED)
        if (
            may_be_source
            and text_files.is_source_of(link.url, link.referrer or link.url)
            and not self._options.audit
        ):
            raise FetchError(Reason.DUPLICATE, f"it is the source of {link.referrer}")
        to_disk = None if link.kind.is_reference else self._to_disk
        visit.request = Request(link.url, headers, link.reach, self._types_for(link), to_disk=to_disk)
        if referer := referer_header(link):
            headers[b"Referer"] = [referer.encode()]
        if link.cookies and (from_redirects := cookies.header(link.cookies, link.url)):
            headers[b"Cookie"] = [b"; ".join([*headers.get(b"Cookie", ()), from_redirects])]

    async def fetch(self, visit: Visit) -> None:
        arrived(visit, await self._network.fetcher.fetch(visit.request, visit.flight.target, visit.flight))
        self._network.dispatcher.downloaded(visit.flight)
        if file := visit.fetched.file:
            visit.flight.when_ended(lambda _: file.unlink(missing_ok=True))  # unless an output has moved it

    def check_type(self, visit: Visit) -> None:
        fetched = visit.fetched
        is_taken = not fetched.is_unread and is_wanted(fetched.content_type, self._types_for(visit.link))
        if not is_taken or self._is_no_document(visit):
            if "/pdf" in fetched.content_type.lower():
                self._counts["larbin/skipped_pdfs"] += 1
            raise FetchError(Reason.BAD_TYPE, fetched.content_type.lower(), status=fetched.status)

    def _is_no_document(self, visit: Visit) -> bool:
        """A file of no stated type is taken only for what it turns out to be."""
        fetched, options = visit.fetched, self._options
        kind = fetched.content_type.lower()
        if options.any_type or fetched.file or not kind.startswith((*UNTYPED, "application/zip")):
            return False
        if fetched.body.startswith(b"%PDF-"):
            return "pdf" not in options.documents
        if fetched.body.startswith(b"PK\3\4"):
            return "office" not in options.documents or not _OFFICE_PART.search(
                fetched.body[:4096] + fetched.body[-65536:]
            )
        return not (self._reads_text and text_files.is_markdown(fetched.url))

    def _types_for(self, link: Link) -> tuple[str, ...]:
        """Prefixes of the content types that make a page of this link."""
        types = (*self._types, "text/plain") if link.flags & SEED else self._types
        if not self._reads_text or not text_files.may_be_prose(link.url):
            return types
        is_view = (
            "?" in link.url
            and link.referrer
            and link.referrer.partition("?")[0] == link.url.partition("?")[0]
        )
        if is_view and not link.url.lower().endswith((".md", ".txt")):  # such as ?action=raw
            return types
        return types + text_files.TYPES + UNTYPED * text_files.is_markdown(link.url)


def arrived(visit: Visit, fetched: Fetched) -> None:
    link, visit.fetched, visit.plain = visit.link, fetched, fetched
    if fetched.url != link.url.partition("#")[0]:  # a middleware may have sent the request elsewhere
        link.url = fetched.url
    if link.flags & PRIVATE and reach_after(link.reach, link.host, fetched.address) is Reach.PUBLIC:
        link.flags &= ~PRIVATE
