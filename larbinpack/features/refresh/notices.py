"""Tell when something else stands in a known page's place, with status 200."""

from dataclasses import replace

from larbinpack.crawling.digests import digest_of_title
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.features.refresh.vanishing import DAY, LAST
from larbinpack.job.link import WANTED
from larbinpack.job.outcomes import Failed, Later
from larbinpack.job.timing import now
from larbinpack.plumbing import clear_if_full
from larbinpack.stores.tables import Tracked

RETRY = 600  # seconds, in a crawl that is kept open
MOST_REMEMBERED = 10_000


def is_replaced(visit: Visit) -> bool:
    """A page that says "not found" or "maintenance" may always have been about that."""
    earlier, size = visit.earlier or {}, len(visit.fetched.body)
    has_same_title = earlier.get("title") == digest_of_title(visit.document)
    return not (has_same_title and 0.8 < size / (earlier.get("size") or 1) < 1.25)


class Notices:
    """One in words that we do not know shows by this: several pages shrink, and take on one title."""

    def __init__(self) -> None:
        self._shrunk: dict[tuple[str, str], set[str]] = {}  # URLs, by host and title

    def check(self, visit: Visit, row: Tracked | None) -> Later | Failed | None:
        link, earlier, title = visit.link, visit.earlier, digest_of_title(visit.document)
        is_notice = visit.document.is_outage and is_replaced(visit)
        others = self._shrunk.get((link.host, title), set()) - {link.url}
        if not (earlier and row):
            return _outage(visit) if is_notice and others else None
        has_shrunk = 3 * len(visit.fetched.body) < earlier.get("size", 0) and title != earlier.get("title")
        if not (is_notice or has_shrunk) or f"{visit.body_digest:x}" == earlier["body"]:
            row.pop("doubted_at", None)
            return None
        clear_if_full(self._shrunk, MOST_REMEMBERED)
        if len(others) < 2:
            self._shrunk.setdefault((link.host, title), set()).add(link.url)
        if is_notice or (others and now() < row.setdefault("doubted_at", now()) + DAY):
            return _outage(visit)
        if others or link.flags & WANTED:
            return None
        return Later(replace(link, flags=link.flags | WANTED), priority=LAST + 1)


def _outage(visit: Visit) -> Failed:
    detail = f"a notice stands in its place: {visit.document.fields.get('title')}"
    error = FetchError(Reason.NOTICE, detail[:200], status=visit.fetched.status, is_left=True)
    return Failed(error, replace(visit.link, tries=0, rounds=1, due=now() + RETRY))
