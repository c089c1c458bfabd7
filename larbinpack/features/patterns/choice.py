"""Which of the fetched pages are written: not one that is noindex, and of copies only one.

A page that names another as canonical goes back into the queue with its digests, behind that one. When it
comes again it is either known to be a copy, or it is fetched once more and written. So a false canonical
costs a request, and never a page.
"""

from dataclasses import dataclass, replace

from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.features.patterns.copies import Likeness, has_given, was_looked_at
from larbinpack.features.patterns.evidence import Evidence, Gain
from larbinpack.features.patterns.prospect import Prospect
from larbinpack.features.patterns.sites import Site
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, INHERITED, SEED, WANTED, Link
from larbinpack.job.outcomes import Done, Later, Outcome
from larbinpack.stores.tables import Record
from larbinpack.urls.key import variant
from larbinpack.urls.parse import split

MOST_FALSE_CANONICALS = 2


@dataclass(slots=True)
class Trial:
    """A link that is being fetched."""

    site: Site
    prospect: Prospect
    is_looked_at: bool = False  # for what is new in it
    likeness: Likeness | None = None
    gain: Gain | None = None  # if it is not written
    is_original: bool = False  # its content is in the output


class Choice:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._job, self._follower, self._canonicalize = job, follower, job.keys.canonicalize
        self.compares = job.options.dedup in ("exact", "near")

    async def choose(self, visit: Visit, trial: Trial) -> Outcome | None:
        """None if the page is to be written."""
        link, document, evidence = visit.link, visit.document, trial.site.evidence
        if gist := document.gist:
            if extracted := [visit.page[name] for name in self._job.options.extract or ()]:
                gist = gist._replace(text=variant(gist.text, extracted), whole=variant(gist.whole, extracted))
            address, digest = trial.prospect.address, visit.page.digest or 0
            trial.likeness = Likeness(address, gist, digest, trial.site.memory, self._canonicalize)
        if is_marked := "noindex" in document.directives:
            visit.record["noindex"] = True
        if link.flags & (SEED | FORCED):
            return None
        is_preferred = self._job.options.prefer and self._follower.prefers(link.url)
        is_first = evidence.marks_all is None and document.is_html
        if is_marked and not (evidence.marks_all or is_first or is_preferred):
            trial.gain = Gain.MARKED
            await self._archive(visit)
            error = FetchError(Reason.NOINDEX, "it says noindex", status=visit.fetched.status)
            return Done(visit.record, is_page=True, error=error)
        return await self._as_copy(visit, trial, trial.likeness) if trial.likeness else None

    async def _as_copy(self, visit: Visit, trial: Trial, likeness: Likeness) -> Outcome | None:
        link, memory, canonical = visit.link, trial.site.memory, visit.document.canonical
        original = canonical and self._canonicalize(canonical)
        if original == self._canonicalize(link.url) or visit.earlier:
            original = None
        is_copy = original and has_given(memory, original, likeness.digests)
        if is_copy or (likeness.is_view and not visit.earlier):
            trial.gain = Gain.COPY
            trial.site.evidence.copies += 1
            await self._archive(visit)
            return _copy(visit.record, canonical if is_copy else None, is_page=True)
        is_trusted = trial.prospect.form.false_canonicals < MOST_FALSE_CANONICALS and not link.flags & WANTED
        if not (canonical and original and is_trusted) or was_looked_at(memory, original):
            return None
        if self._job.duplicates.is_known(link.host, visit.page.digest or 0):
            trial.site.evidence.copies += 1
            return None
        owner = self._follower.filter.judge(*split(canonical), link.owner)
        if isinstance(owner, Refusal) or not self._follower.hook_takes(link, canonical):
            return None
        flags = link.flags & INHERITED | WANTED
        named = Link(canonical, link.depth, link.site_depth, link.url, *owner, flags)
        priority = 1 if self._follower.offer(named, 1, urgent=False) else AFTER_LINKS
        trial.site.evidence.copies += 1
        trial.prospect.form.waiting += 1
        await self._archive(visit)
        return Later(replace(link, copy=[canonical, *likeness.digests]), priority=priority)

    def settle_copy(self, site: Site, prospect: Prospect, link: Link) -> Done | None:
        """For a link that has waited for its canonical URL. None if it is a page of its own after all."""
        (canonical, *digests), link.copy, form = link.copy, [], prospect.form
        form.waiting = max(0, form.waiting - 1)
        if not has_given(site.memory, original := self._canonicalize(canonical), digests):
            link.flags |= WANTED
            form.false_canonicals += 1
            site.evidence.copies = max(0, site.evidence.copies - 1)
            return None
        form.false_canonicals -= 1
        address = prospect.address
        dropped = [name for name in address.names if f"{name}=" not in canonical]
        if dropped and self._canonicalize(address.without(dropped)) == original:
            form.can_be_bare = True
            prospect.compare(dropped, [], int(digests[0], 16) & 0xFFFFFFFF)
        return _copy(Record(status=200), canonical, is_page=False)

    def note_first_page(self, visit: Visit, evidence: Evidence, outcome: Outcome) -> bool:
        """A mark that the way into a site carries too says nothing of its other pages."""
        if not (isinstance(outcome, Done) and outcome.is_page) or evidence.marks_all is not None:
            return False
        if not hasattr(visit, "document") or visit.document.is_html:
            evidence.marks_all = outcome.record.get("noindex", False)
        return True

    async def _archive(self, visit: Visit) -> None:
        for listener in self._job.on_left_out:
            await listener(visit.fetched, visit.link)


def _copy(record: Record, original: str | None, *, is_page: bool) -> Done:
    detail = f"it is the same as {original}" if original else "its URL gave the same with other parameters"
    error = FetchError(Reason.DUPLICATE, detail, status=record["status"])
    return Done(record | Record(is_copy=True), is_page=is_page, error=error)
