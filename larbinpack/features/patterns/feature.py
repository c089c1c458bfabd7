"""Judge each link as it comes due, and learn from its fetch.

A doubtful link first goes behind its host's others. By the time that it comes again, its pattern's links have
been counted, so samples can be spread over them. Those that are held back stay in the job, and are let out
and judged anew as soon as a sample gives something.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.follow import BEHIND, Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.reading import Reading
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.extract.gist import passages_of
from larbinpack.features.patterns.address import Address
from larbinpack.features.patterns.choice import Choice, Trial
from larbinpack.features.patterns.copies import has_variant
from larbinpack.features.patterns.evidence import Gain
from larbinpack.features.patterns.novelty import novelty_of
from larbinpack.features.patterns.prospect import Hold, Prospect
from larbinpack.features.patterns.sites import Site, Sites
from larbinpack.fetch.robots import Robots, RobotsFile
from larbinpack.frontier.shard import Queue
from larbinpack.job.in_flight import InFlight, Requeued
from larbinpack.job.job import Job
from larbinpack.job.link import COUNTED, FORCED, REVISIT, SEED, SHORTENED, VANISHED, WANTED, Link
from larbinpack.job.outcomes import Done, Failed, Held, Later, Moved, Outcome
from larbinpack.job.side_queues import kept_queue
from larbinpack.job.timing import now

_GIVE_NOTHING = (Reason.DUPLICATE, Reason.NEEDS_LOGIN)
_address_of = lru_cache(maxsize=256)(Address)  # for referrers


class Patterns(Feature):
    def __init__(self, job: Job, follower: Follower, reading: Reading, robots: Robots) -> None:
        self._job, self._follower, self._reading, self._robots = job, follower, reading, robots
        self._sites, self._choice = Sites(job), Choice(job, follower, reading)
        self._prefer, self._obeys_robots = job.options.prefer, job.options.scrapy.obeys_robots
        self._trials: dict[InFlight, Trial] = {}

    def when_due(self, flight: InFlight) -> Outcome | None:
        link: Link = flight.target.subject
        if not link.kind.is_crawled or (link.again and not link.flags & WANTED) or flight.refusal:
            return None
        site, address = self._sites.of(flight), Address(link.url)
        _wait_unless(not site.first, site, flight)  # or whichever page is read faster would be the first
        prospect, most = _prospect(site, link, address), None
        if link.copy:
            _wait_unless(not site.under_way, site, flight)
            self._sites.changed(site)
            if copy := self._choice.settle_copy(site, prospect, link):
                self._learn(site, prospect.learn(Gain.COPY, None))
                return copy
        elif not self._is_asked_for(flight, link):
            if outcome := self._hold_back(site, prospect, flight):
                self._sites.changed(site)
                return outcome
            most = prospect.most_at_once
        self._trials[flight] = Trial(site, prospect)
        site.under_way += 1
        site.unproven += bool(most)
        flight.when_ended(partial(self._ended, flight, bool(most)))
        return None

    def _is_asked_for(self, flight: InFlight, link: Link) -> bool:
        is_begun = link.hops or link.tries or link.rounds
        is_preferred = flight.entry.rank < 0 or (self._prefer and self._follower.prefers(link.url))
        return bool(link.flags & (SEED | FORCED | WANTED | REVISIT | VANISHED) or is_begun or is_preferred)

    def _hold_back(self, site: Site, prospect: Prospect, flight: InFlight) -> Outcome | None:
        link, address = flight.target.subject, prospect.address
        names = self._clean_params(flight, address) if address.pairs and site.evidence.can_shorten else []
        if names and self._shorten(flight, address.without(names)):
            why = f"robots.txt says Clean-param: {'&'.join(names)}"
            return self._held(site, flight, address.pattern(()), why)
        if not link.flags & COUNTED and prospect.is_doubtful:
            prospect.count()
            return Later(replace(link, flags=link.flags | COUNTED), priority=-flight.entry.rank - BEHIND)
        hold, most = prospect.hold(), prospect.most_at_once
        is_sample = hold and not link.pattern and hold.is_sample_due
        is_held = hold and not is_sample and self._is_replaced(site, prospect, flight, hold)
        _wait_unless(is_held or not most or site.unproven < most, site, flight)
        if not link.flags & COUNTED:
            prospect.count()
        if hold and is_held:
            hold.tally.held += not link.pattern or not hold.tally.held
            hold.tally.passed += not link.pattern
            return self._held(site, flight, hold.pattern, hold.why)
        if hold and is_sample:
            hold.tally.passed = hold.tally.fetched % 2  # so that samples do not fall into step with a list
        link.pattern = ""
        return None

    def _clean_params(self, flight: InFlight, address: Address) -> list[str]:
        file = self._robots.cached(address.origin, flight.target, now()) if self._obeys_robots else None
        named = file.rules.clean_params_of(address.path) if isinstance(file, RobotsFile) else ()
        return [name for name in address.names if name in named]

    def _is_replaced(self, site: Site, prospect: Prospect, flight: InFlight, hold: Hold) -> bool:
        """A URL with an idle parameter may be the only link to its page, so another must stand for it."""
        if not hold.names:
            return True
        stem = prospect.address.without(hold.names)
        if has_variant(site.memory, self._job.keys.canonicalize(stem), hold.names):
            return True
        return prospect.form.can_be_bare and site.evidence.can_shorten and self._shorten(flight, stem)

    def _shorten(self, flight: InFlight, url: str) -> bool:
        link = flight.target.subject
        if isinstance(self._follower.filter.judge(url, link.owner), Refusal):
            return False
        priority = -flight.entry.rank + BEHIND * bool(link.flags & COUNTED)
        shorter = replace(link, url=url, flags=link.flags & ~COUNTED | SHORTENED, pattern="")
        self._follower.offer(shorter, min(priority, 0))
        return True

    def _held(self, site: Site, flight: InFlight, pattern: str, why: str) -> Held:
        link, error = flight.target.subject, FetchError(Reason.BARREN, f"{pattern}: {why}")
        link.flags, link.pattern = link.flags | COUNTED, pattern
        if (queue := kept_queue(flight, link, Queue.HELD, error)) not in site.evidence.held_queues:
            site.evidence.held_queues.append(queue)
        return Held(error)

    def _ended(self, flight: InFlight, was_unproven: bool, is_acknowledged: bool) -> None:
        trial = self._trials.pop(flight)
        site = trial.site
        if is_acknowledged and trial.is_original and trial.likeness:
            trial.likeness.remember()
        site.under_way -= 1
        site.unproven -= was_unproven
        _go_on_after(flight, site)

    async def after_fetch(self, visit: Visit) -> None:
        trial = self._trials.get(visit.flight)
        if trial and trial.site.evidence.marks_all is None and "html" in visit.fetched.content_type.lower():
            trial.site.first = trial.site.first or visit.flight

    async def after_follow(self, visit: Visit) -> None:
        if visit.link.again and (trial := self._trials.get(visit.flight)):
            await self._choice.look_again(visit, trial)

    async def before_write(self, visit: Visit) -> Outcome | None:
        if not (trial := self._trials.get(visit.flight)):
            return None
        outcome = await self._choice.choose(visit, trial)
        if trial.site.first is visit.flight:  # a pipeline may keep it until more pages have come
            self._choice.note_first_page(visit, trial.site.evidence, Done(visit.record, is_page=True))
            _go_on_after(visit.flight, trial.site)
        if not outcome and visit.document.is_html and trial.prospect.needs_a_look():
            passages = await self._reading.read_more(visit, passages_of)
            trial.novelty = novelty_of(passages, visit.link.url, trial.site.memory)
        if (likeness := trial.likeness) and trial.prospect.address.pairs:
            trial.prospect.form.can_be_bare |= likeness.is_bare
            digest = (likeness.gist.whole if likeness.gist else 0) & 0xFFFFFFFF
            self._learn(trial.site, trial.prospect.compare(likeness.agreed, likeness.differed, digest))
        return outcome

    async def finished(self, visit: Visit, outcome: Outcome) -> Outcome:
        if not (trial := self._trials.get(visit.flight)):
            return outcome
        link, site, evidence = visit.link, trial.site, trial.site.evidence
        if self._choice.note_first_page(visit, evidence, outcome) or evidence.copies:
            self._sites.changed(site)
        if link.flags & SHORTENED and isinstance(outcome, Failed) and evidence.can_shorten:
            evidence.can_shorten = False
            self._learn(site, is_refuted=True)
        if gain := None if link.flags & VANISHED or link.again else trial.gain or _gain_of(link, outcome):
            trial.is_original = trial.gain is None and isinstance(outcome, Done)
            novelty = trial.novelty
            self._learn(site, trial.prospect.learn(gain, novelty))
            first = replace(link, url=link.hops[0].url) if link.hops and gain is Gain.CONTENT else None
            if first and first.host == link.host:
                self._learn(site, _prospect(site, first, Address(first.url)).learn(gain, novelty))
        return outcome

    def _learn(self, site: Site, is_refuted: bool) -> None:
        if site.evidence.has_doubt or is_refuted:
            self._sites.changed(site)
        if is_refuted:
            self._job.side_queues.let_out_queues(site.evidence.held_queues)
            self._job.committer.look_again()


def _prospect(site: Site, link: Link, address: Address) -> Prospect:
    referrer = _address_of(link.referrer) if link.referrer else None
    is_near = referrer and referrer.origin == address.origin
    return Prospect(site.evidence, link, address, referrer if is_near else None)


def _wait_unless(may_go: object, site: Site, flight: InFlight) -> None:
    """The host then waits until one of its visits has ended."""
    if not may_go:
        site.waiting = flight
        flight.frontier.hold(flight.host_queue, flight.entry)
        raise Requeued


def _go_on_after(flight: InFlight, site: Site) -> None:
    if site.first is flight:
        site.first = None
    if waiting := site.waiting:
        site.waiting = None
        waiting.frontier.release(waiting.host_queue)


def _gain_of(link: Link, outcome: Outcome) -> Gain | None:
    """None if the outcome says nothing of the URL's pattern, as when the host is in trouble."""
    error = outcome.error
    if isinstance(outcome, Done) and not error:
        return Gain.CONTENT if outcome.is_page else None
    if isinstance(outcome, Moved) or (error and error.reason in _GIVE_NOTHING):
        return Gain.NOTHING
    status = error.status if error and error.reason is Reason.HTTP_ERROR else None
    if (status in (401, 403) and "?" in link.url) or (error and error.reason is Reason.BAD_TYPE):
        return Gain.MARKED
    return Gain.NOTHING if status in (400, 401, 403, 404, 410) else None
