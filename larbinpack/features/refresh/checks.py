"""Note a check that has had an answer: in its URL's row, and in what is learnt of its host."""

from larbinpack.crawling.digests import validators_of
from larbinpack.crawling.visit import Visit
from larbinpack.extract.document import Document
from larbinpack.features.refresh.adoption import settings_of
from larbinpack.features.refresh.changes import Owners
from larbinpack.features.refresh.hints import Hints, learn
from larbinpack.features.refresh.ledger import Habits, Ledger, bare
from larbinpack.features.refresh.rates import Rate
from larbinpack.job.job import Job
from larbinpack.job.link import HINTED, Link
from larbinpack.job.outcomes import Done, Failed, Outcome
from larbinpack.job.timing import now
from larbinpack.stores.tables import Tracked
from larbinpack.urls.key import hash128

CHECKS_KEPT = 20  # of one page


class Checks:
    def __init__(self, job: Job, ledger: Ledger, owners: Owners, hints: Hints) -> None:
        self._counts, self._settings = job.counts, settings_of(job.options)
        self._ledger, self._owners, self._hints = ledger, owners, hints

    async def note(
        self, visit: Visit, outcome: Outcome, known: Tracked | None, change: str | None, began: float
    ) -> None:
        link, at, key = visit.link, now(), self._ledger.key_of(visit.link.url)
        row = known or Tracked(checked=at)
        if outcome.error and change != "gone":  # a pipeline has dropped it
            change = None
        if visit.listing and isinstance(outcome, Done):
            await self._hints.take_listing(link, visit.listing, began)
            row["listing"], row["links"] = outcome.record | validators_of(visit.fetched), ""
        if change:
            self._counts[f"larbin/refresh/{change}"] += 1
            page = outcome.record.copy() if isinstance(outcome, Done) and change != "gone" else None
            await self._owners.move(link, key, row.pop("page", None), page)
            row |= Tracked(page=page) if page else Tracked()
            row |= Tracked(changed=at) if change != "unchanged" else Tracked()
        habits = await self._ledger.habits(link.host)
        if change in ("changed", "unchanged") and row["checked"]:
            _learn(link, row, habits, at, has_changed=change == "changed")
        if row.pop("missing", None) and change != "gone":
            habits.wiped_at = 0.0
        if "page" in row:
            habits.count_in(key)
        self._note_state(visit, outcome, row)
        habits.has_missing |= bool(row["misses"])
        row |= Tracked(link=bare(link), checked=at, is_queued=False)
        self._ledger.plan(key, row, link, habits, at)

    def _note_state(self, visit: Visit, outcome: Outcome, row: Tracked) -> None:
        is_missing = bool(outcome.error and outcome.error.status in (404, 410))
        row["misses"] = row.get("misses", 0) + 1 if isinstance(outcome, Failed) and "page" not in row else 0
        row["is_spent"] = "page" not in row and is_missing
        row["is_copy"] = isinstance(outcome, Done) and "is_copy" in outcome.record
        if not visit.link.flags & HINTED:
            row.pop("is_unsettled", None)
        if "page" not in row or isinstance(outcome, Done):
            row["settings"] = self._settings
        if hasattr(visit, "document"):
            row["links"] = digest_of_links(visit.document)


def _learn(link: Link, row: Tracked, habits: Habits, at: float, *, has_changed: bool) -> None:
    if is_hinted := bool(link.flags & HINTED):
        learn(habits, was_true=has_changed)
    rate, seconds = Rate(*row.get("rate", ())), at - row["checked"]
    rate.add(seconds, has_changed and not is_hinted, CHECKS_KEPT)
    habits.rates.of(link.url).add(seconds, has_changed and not is_hinted)
    row["rate"] = rate.changes, rate.span, rate.checks


def digest_of_links(document: Document) -> str:
    return f"{hash128(' '.join(document.hrefs).encode(errors='replace')) & 0xFFFFFFFFFFFF:x}"
