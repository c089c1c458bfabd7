"""What a rendered page had to do without, and whether waiting may bring it."""

import logging

from larbinpack.crawling.visit import Visit
from larbinpack.errors import Reason
from larbinpack.job.timing import now
from larbinpack.net.browser.browser import Rendered
from larbinpack.net.browser.traffic import UNREACHABLE
from larbinpack.plumbing import clear_if_full
from larbinpack.urls.parse import split

logger = logging.getLogger("larbinpack")

MOST_WARNINGS, MOST_ORIGINS = 20, 10_000
PATIENCE = 30.0  # seconds for which another site may be away before it is taken for a dead tracker


class Absent:
    def __init__(self, counts: dict[str, int], scrolls: int) -> None:
        self._counts, self._scrolls = counts, scrolls
        self._warned: set[tuple[str, str]] = set()
        self._away_since: dict[str, float] = {}  # by origin

    def answered(self, url: str) -> None:
        self._away_since.pop(split(url)[0], None)

    def may_come_back(self, rendered: Rendered) -> bool:
        clear_if_full(self._away_since, MOST_ORIGINS)
        origins = [split(error.url)[0] for error in rendered.missing if error.reason in UNREACHABLE]
        return (
            max((self._away_since.setdefault(each, now()) for each in origins), default=0) > now() - PATIENCE
        )

    def report(self, visit: Visit, rendered: Rendered) -> None:
        """In a warning, and in the record of gaps."""
        link, document = visit.link, visit.document
        if rendered.has_more:
            self._counts["larbin/render/cut"] += 1
            document.lacks = f"had more to load after LARBIN_SCROLLS ({self._scrolls})"
            self._warn(link.host, "cut", f"{link.url} {document.lacks}")
        if missing := [
            error for error in rendered.missing if error.reason not in (Reason.FILTERED, Reason.ACTS)
        ]:
            self._counts["larbin/render/lacking"] += 1
            document.lacks = missing[0].detail
            for error in missing:
                self._warn(split(error.url)[0], error.reason, f"{link.url} may lack content: {error.detail}")

    def _warn(self, place: str, kind: str, message: str) -> None:
        if (place, kind) not in self._warned and len(self._warned) < MOST_WARNINGS:
            self._warned.add((place, kind))
            logger.warning("%s", message)
