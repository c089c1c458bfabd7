"""Make a document's page and its record, and hand the page to the project."""

from typing import Protocol

from larbinpack.crawling.digests import Digests
from larbinpack.crawling.page import Page, PageMaker
from larbinpack.crawling.reading import what_it_lacks
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.job.in_flight import InFlight
from larbinpack.job.job import Job
from larbinpack.job.outcomes import Done, Moved, Outcome
from larbinpack.stores.tables import Record

SECONDS_PER_BYTE = 1e-8


class Pipelines(Protocol):
    """What writing needs of the Scrapy project."""

    @property
    def reads_html(self) -> bool:
        """Whether anything but a JSON Lines feed can see a page's ``html``."""

    async def deliver(self, flight: InFlight, page: Page) -> None:
        """To its hooks, pipelines and outputs, which leave any objection in ``flight.error``."""


class Writing:
    def __init__(self, job: Job, project: Pipelines) -> None:
        self._job, self.project, self.pages = job, project, PageMaker(job.options)
        self.digests = Digests(job.options, is_recorded=job.history.is_kept or job.options.is_refresh)

    def later_cost(self, visit: Visit) -> float:
        """An item that waits to be written takes five times its body's memory, so a turn makes only a few."""
        return len(visit.fetched.body) * SECONDS_PER_BYTE if self.project.reads_html else 0.0

    def make(self, visit: Visit) -> None:
        fetched, document = visit.fetched, visit.document
        if document.is_shell:
            self._job.counts["larbin/needs_javascript"] += 1
            if not self.pages.wants_html:
                self._archive(visit)
                advice = "it is empty without a browser: add render=auto"
                raise FetchError(Reason.NEEDS_JAVASCRIPT, advice, status=fetched.status)
        visit.page = page = self.pages.make(visit.link, fetched, document, decodes=self.project.reads_html)
        page.digest, visit.record = self.digests.of(page, fetched, document, visit.body_digest)
        if document.is_shell:
            visit.record["is_shell"] = True
        if lack := document.lacks or (document.cut and what_it_lacks(document)):
            visit.record["lacks"] = lack

    async def deliver(self, visit: Visit) -> Done:
        await self.project.deliver(flight := visit.flight, visit.page)
        if flight.error and flight.error.reason is not Reason.DUPLICATE:
            raise flight.error
        if flight.items:
            visit.record["items"] = flight.items
        return Done(visit.record, is_page=True, error=flight.error)

    def pass_over(self, visit: Visit, moved: Moved | None) -> Outcome:
        """For a page that only forwards, or that was read again only for its links."""
        if moved:
            self._archive(visit)
        return moved or Done(Record(status=visit.fetched.status))

    def _archive(self, visit: Visit) -> None:
        for listener in self._job.on_unwritten_page:
            listener(visit.fetched, visit.link)
