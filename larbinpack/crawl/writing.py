"""Make a document's page and hand it to the project. In a refresh, that is only what has changed or gone."""

from __future__ import annotations

from larbinpack.crawl.digests import Digests
from larbinpack.crawl.page import PageMaker
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.document import Document
from larbinpack.features.refresh.feature import Refresh
from larbinpack.fetch.project import Project
from larbinpack.job.duplicates import Duplicates
from larbinpack.job.in_flight import InFlight
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Done
from larbinpack.net.messages import Fetched
from larbinpack.stores.tables import Record
from larbinpack.urls.key import variant

GONE = {301, 308, 404, 410}


class Writing:
    def __init__(
        self,
        project: Project,
        pages: PageMaker,
        digests: Digests,
        duplicates: Duplicates,
        refresh: Refresh | None,
        counts: dict[str, int],
    ) -> None:
        self._project, self.pages, self._digests, self._duplicates = project, pages, digests, duplicates
        self._refresh, self._counts = refresh, counts

    async def write(
        self,
        flight: InFlight,
        link: Link,
        fetched: Fetched,
        document: Document,
        body_digest: int,
        earlier: Record | None,
    ) -> Done:
        if document.is_shell:
            self._counts["larbin/needs_javascript"] += 1
            if not self.pages.wants_html:
                raise FetchError(
                    Reason.NEEDS_JAVASCRIPT,
                    "it is empty without a browser: add render=auto",
                    status=fetched.status,
                )
        page = self.pages.make(link, fetched, document, decodes=self._project.reads_html)
        page.digest, record = self._digests.of(page, fetched, body_digest)
        if document.is_shell:
            record["is_shell"] = True
        if self._refresh:
            change = self._digests.change(page, earlier, record, is_read_alike=self._refresh.is_read_alike)
            if not change:
                if earlier and "items" in earlier:
                    record["items"] = earlier["items"]
                return self.unchanged(link, record)
            page |= {"change": change, "moved_to": None}
            self._counts[f"larbin/refresh/{change}"] += 1
        await self._project.deliver(flight, page)
        if flight.error and flight.error.reason is not Reason.DUPLICATE:
            raise flight.error
        if flight.items:
            record["items"] = flight.items
        return Done(record, is_page=True, error=flight.error)

    def unchanged(self, link: Link, record: Record) -> Done:
        """It never reaches the pipeline, which must still know its copies."""
        self._counts["larbin/refresh/unchanged"] += 1
        digest = int(record.get("digest") or record["body"], 16)
        self._duplicates.remember(link.host, digest)
        for number in range(1, record.get("items", 0) + 1):
            self._duplicates.remember(link.host, variant(digest, number))
        return Done(record, is_page=True)

    async def write_if_gone(
        self,
        flight: InFlight,
        link: Link,
        fetched: Fetched,
        earlier: Record | None,
        moved_to: str | None = None,
    ) -> bool:
        """Only the server's word makes a page gone: never an outage, a challenge, robots.txt or a budget."""
        if fetched.status not in GONE or not earlier or link.again:
            return False
        page = self.pages.make(link, fetched, Document(link.url))
        page |= {"change": "gone", "moved_to": moved_to}
        page.fetched = None
        self._counts["larbin/refresh/gone"] += 1
        await self._project.deliver(flight, page)
        return True
