"""Which of the fetched pages are written: not one that is noindex, and of copies only one.

A page that names another as canonical goes back into the queue with its digests, behind that one. When it
comes again it is either known to be a copy, or it is fetched once more and written. So a false canonical
costs a request, and never a page.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from larbinpack.crawling.follow import AFTER_LINKS, Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.reading import Reading
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.gist import Gist, gist_of, has_views, outline_of
from larbinpack.features.patterns.copies import Likeness, has_given, is_outlined, was_looked_at
from larbinpack.features.patterns.evidence import Evidence, Gain
from larbinpack.features.patterns.novelty import Novelty
from larbinpack.features.patterns.prospect import Prospect
from larbinpack.features.patterns.sites import Site
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, INHERITED, REVISIT, SEED, WANTED, Link
from larbinpack.job.outcomes import Done, Later, Outcome
from larbinpack.stores.tables import Record
from larbinpack.urls.key import variant
from larbinpack.urls.parse import host_of, split

MOST_FALSE_CANONICALS = 2


@dataclass(slots=True)
class Trial:
    """A link that is being fetched."""

    site: Site
    prospect: Prospect
    novelty: Novelty | None = None  # if it was looked for
    likeness: Likeness | None = None
    gain: Gain | None = None  # if it is not written
    is_original: bool = False  # its content is in the output


class Choice:
    def __init__(self, job: Job, follower: Follower, reading: Reading) -> None:
        self._job, self._follower, self._reading = job, follower, reading
        self._canonicalize, self._compares = job.keys.canonicalize, job.options.dedup in ("exact", "near")

    async def choose(self, visit: Visit, trial: Trial) -> Outcome | None:
        """None if the page is to be written."""
        link, document, evidence = visit.link, visit.document, trial.site.evidence
        may_have_twin = trial.prospect.address.pairs or document.canonical or evidence.copies
        if self._compares and document.is_html and (may_have_twin or has_views(link.url, document.hrefs)):
            trial.likeness = self._likeness(visit, trial)
        if is_marked := "noindex" in document.directives:
            visit.record["noindex"] = True
        is_named = link.flags & (SEED | FORCED)
        is_preferred = self._job.options.prefer and self._follower.prefers(link.url)
        is_first = (evidence.marks_all is None and document.is_html) or evidence.first_page == link.url
        if is_marked and not (evidence.marks_all or is_first or is_preferred or is_named):
            trial.gain = Gain.MARKED
            await self._archive(visit)
            error = FetchError(Reason.NOINDEX, "it says noindex", status=visit.fetched.status)
            return Done(visit.record, is_page=True, error=error)
        return await self._as_copy(visit, trial, trial.likeness) if trial.likeness else None

    def _likeness(self, visit: Visit, trial: Trial) -> Likeness:
        outline = outline_of(visit.document.fields.get("title"), visit.document.hrefs)
        return Likeness(trial.prospect.address, outline, trial.site.memory, self._canonicalize)

    async def _look(self, visit: Visit, likeness: Likeness) -> Gist:
        gist = await self._reading.read_more(visit, gist_of, "html" in self._job.options.fields)
        if extracted := [visit.document.fields.get(name) for name in self._job.options.extract or ()]:
            gist = Gist(variant(gist.text, extracted), variant(gist.whole, extracted))
        likeness.compare(gist)
        return gist

    async def look_again(self, visit: Visit, trial: Trial) -> None:
        """For a page that was written before anything was known to resemble it."""
        if visit.document.is_html:
            trial.likeness, trial.is_original = self._likeness(visit, trial), True
            await self._look(visit, trial.likeness)

    def _canonical_of(self, visit: Visit, likeness: Likeness) -> str | None:
        href = visit.document.canonical
        url = visit.document.base.resolve(href) if href and href != visit.link.url else None
        is_other = (
            url and host_of(split(url)[0]) == visit.link.host and self._canonicalize(url) != likeness.url
        )
        return url if is_other else None

    async def _as_copy(self, visit: Visit, trial: Trial, likeness: Likeness) -> Outcome | None:
        link, memory, evidence = visit.link, trial.site.memory, trial.site.evidence
        canonical, likeness.written = self._canonical_of(visit, likeness), visit.page.digest or 0
        original = canonical and self._canonicalize(canonical)
        is_unproved = bool(original and self._is_unproved(link, trial, likeness, original))
        has_its_outline = bool(original and likeness.has_outline_of(original))
        must_stay = link.flags & (SEED | FORCED) or visit.earlier
        is_suspect = not must_stay and (is_unproved or has_its_outline or likeness.may_be_view())
        may_get_copies = evidence.copies and (
            "?" in link.url or memory.has("named", likeness.url) or has_views(link.url, visit.document.hrefs)
        )
        if not (is_suspect or may_get_copies):
            return None
        gist = await self._look(visit, likeness)
        if must_stay:
            return None
        is_copy = original and has_given(memory, original, [gist.text, likeness.written])
        if is_copy or likeness.is_view():
            trial.gain = Gain.COPY
            evidence.copies += 1
            await self._archive(visit)
            return _copy(visit.record, canonical if is_copy else None, is_page=True)
        if not is_suspect or link.flags & WANTED:
            return None
        if self._job.duplicates.is_known(link.host, likeness.written):
            evidence.copies += 1  # the pipeline drops it
            return None
        twin = original if has_its_outline else likeness.bare_twin()
        if twin and not was_looked_at(memory, twin):
            digests = [gist.text if twin == original else gist.whole]
            return await self._wait_for(visit, trial, twin, digests, is_written=True)
        if canonical and is_unproved:
            return await self._wait_for(visit, trial, canonical, [gist.text, likeness.written])
        # Its twin has other parameters, and was not looked at. From now on, such pages are.
        evidence.copies += not (twin or likeness.differed or evidence.copies)
        return None

    def _is_unproved(self, link: Link, trial: Trial, likeness: Likeness, original: str) -> bool:
        """Whether a canonical URL is yet to be fetched, and may be true. Unlike pages cannot all copy one."""
        memory = trial.site.memory
        if memory.add("named", original):
            memory.add("named", original, likeness.outline)
        if link.flags & REVISIT:  # both may have changed since
            return True
        is_trusted = trial.prospect.form.false_canonicals < MOST_FALSE_CANONICALS
        return (
            is_trusted
            and memory.has("named", original, likeness.outline)
            and not is_outlined(memory, original)
        )

    async def _wait_for(
        self, visit: Visit, trial: Trial, url: str, digests: list[int], *, is_written: bool = False
    ) -> Later | None:
        link, follower = visit.link, self._follower
        owner = follower.filter.judge(url, link.owner)
        if isinstance(owner, Refusal) or not follower.hook_takes(link, url):
            return None
        flags = link.flags & INHERITED | WANTED
        other = Link(url, link.depth, link.site_depth, link.url, *owner, flags, again=is_written)
        is_next = follower.offer(other, 1, urgent=False, **({"key": None} if is_written else {}))
        trial.site.evidence.copies += 1 + is_written  # one stays in any case, so that no other needs this
        trial.prospect.form.waiting += 1
        await self._archive(visit)
        return Later(replace(link, copy=[url, *map(str, digests)]), priority=1 if is_next else AFTER_LINKS)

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
            prospect.compare(dropped, [], int(digests[0]) & 0xFFFFFFFF)
        return _copy(Record(status=200), canonical, is_page=False)

    def note_first_page(self, visit: Visit, evidence: Evidence, outcome: Outcome) -> bool:
        """A mark that the way into a site carries too says nothing of its other pages."""
        is_first = evidence.marks_all is None or evidence.first_page == visit.link.url
        if not (is_first and isinstance(outcome, Done) and outcome.is_page):
            return False
        if not hasattr(visit, "document") or visit.document.is_html:
            evidence.first_page, evidence.marks_all = visit.link.url, outcome.record.get("noindex", False)
        return True

    async def _archive(self, visit: Visit) -> None:
        for listener in self._job.on_left_out:
            await listener(visit.fetched, visit.link)


def _copy(record: Record, original: str | None, *, is_page: bool) -> Done:
    detail = f"it is the same as {original}" if original else "its URL gave the same with other parameters"
    error = FetchError(Reason.DUPLICATE, detail, status=record["status"])
    return Done(record | Record(is_copy=True), is_page=is_page, error=error)
