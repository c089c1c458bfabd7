"""Read answers, in line or in the pool, and keep count of what could not be read as asked."""

from __future__ import annotations

import logging
from collections.abc import Callable

from larbinpack.extract.document import Document, Wanted, is_quick, read
from larbinpack.extract.pool import Readers
from larbinpack.job.supervisor import Supervisor
from larbinpack.net.messages import Fetched

logger = logging.getLogger("larbinpack")

AFTER_A_CRASH = 1000
# Stats, each with what the summary says of it.
REMARKS = {
    "larbin/needs_javascript": "{} pages are empty without JavaScript: add render=auto",
    "larbin/skipped_pdfs": "{} PDFs were skipped: to get their text, add documents=pdf",
    "larbin/select_unmatched": "select matched nothing on {} pages, whose text is empty",
    "larbin/cut/pdf_pages_without_text": "{} pages of PDFs have no text",
}


class Reading:
    def __init__(self, supervisor: Supervisor, readers: Readers, wanted: Wanted) -> None:
        self._stats, self._counts = supervisor.stats, supervisor.counts
        self._readers, self.wanted = readers, wanted
        self._suspects = AFTER_A_CRASH
        self._has_warned = False

    async def read(
        self,
        fetched: Fetched,
        wanted: Wanted | None = None,
        *,
        after_crash: bool = False,
        before_waiting: Callable[[], None] | None = None,
    ) -> Document:
        """A page that brought the last run down comes again among the first, so those are read apart."""
        arguments = fetched.url, fetched.headers, fetched.body, wanted or self.wanted
        self._suspects -= after_crash
        if not (after_crash and self._suspects >= 0) and is_quick(*arguments[1:]):
            return read(*arguments)
        if before_waiting:
            before_waiting()
        return await self._readers.run(read, *arguments)

    def count_gaps(self, fetched: Fetched, document: Document) -> None:
        """For the document that is used, and not for one that the browser replaces."""
        for name, count in document.cut.items():
            self._counts[f"larbin/cut/{name}"] += count
        if document.select_matched is False:
            self._counts["larbin/select_unmatched"] += 1
            if not self._has_warned:
                self._has_warned = True
                logger.warning("select=%s matches nothing on %s", self.wanted.select, fetched.url)

    def remarks(self) -> list[str]:
        counts = {remark: self._stats.get_value(stat) for stat, remark in REMARKS.items()}
        return [remark.format(f"{count:,}") for remark, count in counts.items() if count]


def what_it_lacks(document: Document) -> str | None:
    """What a limit has cut of its links."""
    if "base" in document.cut:
        return "its base is too long for its relative links to be followed"
    lost = document.cut["links"] + document.cut["references"]
    return f"{lost:,} of its links are beyond the limit" if lost else None
