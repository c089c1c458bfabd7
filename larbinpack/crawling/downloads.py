"""What is sent for a link that is due, and what must hold before and after."""

from contextlib import suppress
from pathlib import Path

from larbinpack.crawling.referrers import referer_header
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.document import HTML_TYPES
from larbinpack.fetch.network import Network
from larbinpack.job.job import Job
from larbinpack.job.link import PRIVATE, SEED, Link
from larbinpack.net import cookies
from larbinpack.net.guard import reach_after
from larbinpack.net.messages import Fetched, Request, ToDisk, is_wanted
from larbinpack.options import Options
from larbinpack.urls.parse import split
from larbinpack.urls.reach import Reach

PDF_TYPES = ("application/pdf", "application/x-pdf")
UNTYPED = ("application/octet-stream", "binary/octet-stream", "application/download")


def _page_types(options: Options) -> tuple[str, ...]:
    if options.any_type:
        return ("",)
    images, documents = ("image/",) if options.images else (), PDF_TYPES if options.documents else ()
    return (*HTML_TYPES, *(options.specific or ()), *images, *documents)


class Downloads:
    def __init__(self, job: Job, network: Network) -> None:
        self._options, self._counts, self._network = job.options, job.counts, network
        self._types, self.room_for_body = _page_types(job.options), network.client.budget.share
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
        if fetched.is_unread or not is_wanted(fetched.content_type, self._types_for(visit.link)):
            if "/pdf" in fetched.content_type.lower():
                self._counts["larbin/skipped_pdfs"] += 1
            raise FetchError(Reason.BAD_TYPE, fetched.content_type.lower(), status=fetched.status)

    def _types_for(self, link: Link) -> tuple[str, ...]:
        """Prefixes of the content types that make a page of this link."""
        types = (*self._types, "text/plain") if link.flags & SEED else self._types
        return types + UNTYPED if self._options.documents and ".pdf" in link.url.lower() else types


def arrived(visit: Visit, fetched: Fetched) -> None:
    link, visit.fetched, visit.plain = visit.link, fetched, fetched
    if fetched.url != link.url.partition("#")[0]:  # a middleware may have sent the request elsewhere
        link.url = fetched.url
    if link.flags & PRIVATE and reach_after(link.reach, link.host, fetched.address) is Reach.PUBLIC:
        link.flags &= ~PRIVATE
