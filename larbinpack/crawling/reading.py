"""Read answers, in line or in the pool, and keep count of what could not be read as asked.

A body goes to a reader process unless it is sure to be quick. After a crash the first pages all go there.
"""

from __future__ import annotations

import logging
from collections.abc import Callable

from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.document import HTML_TYPES, Document, Wanted, is_quick, read, read_in_steps
from larbinpack.extract.login_pages import is_login_form, is_login_url
from larbinpack.fetch.network import Network
from larbinpack.job.job import Job
from larbinpack.job.link import SEED
from larbinpack.net.messages import Fetched
from larbinpack.stores.base import T

logger = logging.getLogger("larbinpack")

AFTER_A_CRASH = 1000
# Stats, each with what the summary says of it.
REMARKS = {
    "larbin/needs_javascript": "{} pages are empty without JavaScript: add render=auto",
    "larbin/skipped_pdfs": "{} PDFs were skipped: to get their text, add documents=pdf",
    "larbin/reserving": "{} pages reserve some use, such as training: to leave them out, add purpose=",
    "larbin/select_unmatched": "select matched nothing on {} pages, whose text is empty",
    "larbin/cut/pdf_pages_without_text": "{} pages of PDFs have no text",
}


class Reading:
    def __init__(self, job: Job, network: Network) -> None:
        self._stats, self._counts, self._select = job.supervisor.stats, job.counts, job.options.select
        self._readers, self._session = network.readers, network.session
        self._suspects = AFTER_A_CRASH
        self._has_warned = False

    async def read(
        self,
        fetched: Fetched,
        wanted: Wanted,
        *,
        after_crash: bool = False,
        before_waiting: Callable[[], None] | None = None,
    ) -> Document:
        """A page that brought the last run down comes again among the first, so those are read apart."""
        arguments = fetched.url, fetched.headers, fetched.body, wanted
        self._suspects -= after_crash
        if not (after_crash and self._suspects >= 0) and is_quick(*arguments[1:]):
            return read(*arguments)
        if before_waiting:
            before_waiting()
        return await self._readers.run(read_in_steps, *arguments)

    async def read_more(self, visit: Visit, scan: Callable[..., T], *more: object) -> T:
        """Scan a web page once more. ``scan`` is given its body and its encoding."""
        arguments = visit.fetched.body, visit.document.encoding or "utf-8", *more
        if is_quick(visit.fetched.headers, visit.fetched.body, Wanted()):
            return scan(*arguments)
        return await self._readers.run(scan, *arguments)

    def accept(self, visit: Visit) -> None:
        """Raise FetchError if something else stands in the page's place."""
        link, fetched, document = visit.link, visit.fetched, visit.document
        self.count_gaps(fetched, document)
        if document.challenge:
            raise FetchError(Reason.BLOCKED, document.challenge, status=fetched.status)
        # Without a login, a form is a page only for one who has asked for it.
        is_led_here = (link.flags & SEED or link.hops) and not is_login_url((link.redirects or [link.url])[0])
        if (
            is_led_here
            and is_login_form(fetched.body)
            and not self._session.is_logged_in(link.url, link.seed)
        ):
            raise FetchError(
                Reason.NEEDS_LOGIN, "it asks for a login: add cookies or header", status=fetched.status
            )

    def count_gaps(self, fetched: Fetched, document: Document) -> None:
        """For the document that is used, and not for one that the browser replaces."""
        for name, count in document.cut.items():
            self._counts[f"larbin/cut/{name}"] += count
        if document.select_matched is False:
            self._counts["larbin/select_unmatched"] += 1
            if not self._has_warned:
                self._has_warned = True
                logger.warning("select=%s matches nothing on %s", self._select, fetched.url)

    def remarks(self) -> list[str]:
        counts = {remark: self._stats.get_value(stat) for stat, remark in REMARKS.items()}
        return [remark.format(f"{count:,}") for remark, count in counts.items() if count]


def what_it_lacks(document: Document) -> str | None:
    """What a limit has cut of its links."""
    if "base" in document.cut:
        return "its base is too long for its relative links to be followed"
    lost = document.cut["links"] + document.cut["references"]
    return f"{lost:,} of its links are beyond the limit" if lost else None


def is_web_page(fetched: Fetched) -> bool:
    """Servers call many things HTML that browsers still run or show."""
    start = fetched.body[:1024].lstrip(b" \t\r\n\xef\xbb\xbf")
    return fetched.content_type.lower().startswith(HTML_TYPES) and start.startswith(b"<")
