"""The larbin spider's part of a run. It queues the seeds, and gives each link that is due a task.

A task visits its link, and ``_settle`` then turns the outcome into changes of the job: a row in the history,
a gap, or a place in a side queue. A task that is cancelled has no outcome, so its link stays queued.
"""

from __future__ import annotations

import asyncio
import logging
from functools import partial

from larbinpack.crawling.admission import Admission
from larbinpack.crawling.budgets import Budgets
from larbinpack.crawling.downloads import Downloads
from larbinpack.crawling.feature import Features
from larbinpack.crawling.follow import Follower, LinkHook
from larbinpack.crawling.page import Page
from larbinpack.crawling.page_links import PageLinks
from larbinpack.crawling.reading import Reading
from larbinpack.crawling.redirects import Redirects
from larbinpack.crawling.requeue import Requeue
from larbinpack.crawling.retries import Retries
from larbinpack.crawling.rules import RuleChanges
from larbinpack.crawling.seeds.seeder import Seeder
from larbinpack.crawling.seeds.sources import Source
from larbinpack.crawling.visit import Visit
from larbinpack.crawling.visitor import Visitor
from larbinpack.crawling.wanted import wanted_by
from larbinpack.crawling.writing import Pipelines, Writing
from larbinpack.errors import NO_ANSWER, FetchError, JobError, Reason, SessionEnded
from larbinpack.fetch.network import Network
from larbinpack.frontier.shard import Queue
from larbinpack.job.history import placed
from larbinpack.job.in_flight import InFlight, Requeued, current_flight
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, PRIVATE, Link
from larbinpack.job.outcomes import Done, Failed, Held, Later, Outcome
from larbinpack.job.summing import SESSION_ENDED
from larbinpack.job.timing import now
from larbinpack.net.messages import Fetched
from larbinpack.stores.tables import HAS_HISTORY, IS_TRACKED

logger = logging.getLogger("larbinpack")


class LinkCrawl:
    def __init__(
        self,
        job: Job,
        network: Network,
        project: Pipelines,
        sources: list[Source],
        features: Features,
        hook: LinkHook | None,
    ) -> None:
        self._job, self._network, self.features, options = job, network, features, job.options
        self.follower = follower = Follower(job, features, hook)
        self.wanted = wanted_by(options, anchor_texts=follower.needs_texts)
        self.seeder = Seeder(job, sources, follower)
        self.seeder.on_seed.append(network.session.add_seed)
        self.requeue = Requeue(job, follower, network.denials, self.seeder.take_line)
        self.reading, self.writing = Reading(job, network), Writing(job, project)
        self.redirects = Redirects(job, follower)
        budgets = Budgets(options, job.tables)
        changes = RuleChanges(job)
        job.on_begin.append(partial(budgets.charge_earlier_pages, changes.earlier))
        job.tables.put_value(HAS_HISTORY, job.history.is_kept)
        job.tables.put_value(IS_TRACKED, options.is_refresh)
        self._admission = Admission(options, network.denials, follower.filter, budgets, changes)
        self._visitor = Visitor(
            slices=job.slices,
            politeness=network.politeness,
            budgets=budgets,
            downloads=Downloads(job, network),
            retries=Retries(options, network.politeness, self.redirects, self.seeder),
            redirects=self.redirects,
            reading=self.reading,
            page_links=PageLinks(job, follower, network.session),
            writing=self.writing,
            features=features,
        )
        self._has_page = self._has_code_error = False
        self._tasks: dict[InFlight, asyncio.Task[None]] = {}
        # Beyond those that are downloading, pages may wait in the pipelines.
        self._most_tasks = 4 * options.scrapy.concurrency + 64
        job.supervisor.on_stop.append(self._cancel)

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks) or any(has_work() for has_work in self.features.has_work)

    @property
    def has_room(self) -> bool:
        return len(self._tasks) < self._most_tasks

    def begin(self) -> None:
        for work in (
            self.requeue.watch_for_denials(),
            self.requeue.watch_for_retries(),
            self._job.freezes.watch(),
        ):
            self._job.supervisor.spawn(work)

    async def queue_seeds(self) -> None:
        try:
            earlier = self.requeue.reconsider_skipped, self.requeue.reconsider_unwritten
            for step in (self.seeder.read_seeds, *earlier, *self.features.start):
                await step()
        except JobError as error:
            self._job.supervisor.fail(error)

    def admits(self, flight: InFlight) -> bool:
        is_old = flight.entry.id < flight.host_queue.shard.first_id
        if error := self._admission.refusal(flight.target.subject, may_have_place=is_old):
            self._settle(flight, Held(error))
        return not error

    def wants(self, flight: InFlight) -> bool:
        """Asked last, when nothing else stands between a link and its visit."""
        try:
            for hook in self.features.when_due:
                if outcome := hook(flight):
                    self._settle(flight, outcome)
                    return False
        except Requeued:
            return False
        return True

    def start(self, flight: InFlight) -> None:
        if not self._tasks:
            self._job.supervisor.engine.hold_open(True)
        self._tasks[flight] = asyncio.create_task(self._visit(flight))

    async def _visit(self, flight: InFlight) -> None:
        current_flight.set(flight)
        supervisor, link, began = self._job.supervisor, flight.target.subject, now()
        outcome: Outcome | None = None
        try:
            if link.rounds or link.flags & FORCED:
                await self._job.history.reopen(link)
            outcome = await self._visitor.visit(Visit(flight, link, self.wanted))
            is_late = outcome.error and outcome.error.reason in (*NO_ANSWER, Reason.TOO_COSTLY)
            if is_late and self._job.freezes.happened_since(began):
                outcome = None
        except Requeued:
            pass
        except SessionEnded as ending:
            outcome = Later(link)  # behind the others, lest one page that looks so stop every run
            asyncio.get_running_loop().call_soon(self._stop_for_login, str(ending))
        except JobError as error:
            supervisor.fail(error)
        except Exception as error:
            logger.exception("Error while visiting %s", link.url)
            outcome = Failed(FetchError(Reason.CODE_ERROR, repr(error)), link)
        finally:
            self._network.dispatcher.downloaded(flight)
            self._network.politeness.release(flight)
            self._settle(flight, outcome)
            del self._tasks[flight]
            supervisor.engine.wake()
            if not self._tasks:
                supervisor.engine.hold_open(False)

    def _stop_for_login(self, why: str) -> None:
        if not self._job.supervisor.engine.is_closing():
            logger.error("Stopping: the session has ended: %s", why)
            self._job.supervisor.stop(SESSION_ENDED)

    def _settle(self, flight: InFlight, outcome: Outcome | None) -> None:
        job, link = self._job, flight.target.subject
        if outcome is None or flight.is_requeued or flight.frontier is not job.queue.frontier:
            return flight.end(is_acknowledged=False)
        if isinstance(outcome, Later):
            if outcome.error:
                outcome.link.last_error = str(outcome.error)[:200]
                job.gaps.add_failed_try(placed(outcome.error, link))
            job.side_queues.retry(flight, outcome)
        elif isinstance(outcome, Held):
            self._hold(flight, link, outcome.error)
        elif not link.kind.is_optional or _may_hide_pages(outcome):
            is_queued = False
            if isinstance(outcome, Failed) and outcome.kept:
                is_queued = job.side_queues.keep(flight, outcome.kept, Queue.FAILED, outcome.error)
            job.history.record(link, outcome, is_queued=is_queued)
            self._has_page |= isinstance(outcome, Done) and outcome.is_page
            self._has_code_error |= isinstance(outcome, Failed) and outcome.error.reason is Reason.CODE_ERROR
        return flight.end(is_acknowledged=True)

    def _hold(self, flight: InFlight, link: Link, error: FetchError) -> None:
        self._job.side_queues.keep(flight, link, Queue.HELD, error)
        # Those that are over a budget are so many that only the held queue lists them.
        self._job.gaps.skip(
            error.reason, link.url, "" if error.reason is Reason.OVER_BUDGET else error.detail
        )
        if error.reason is Reason.BARREN:
            self._job.gaps.count_held(link.pattern, link.url, +1)
        if error.reason in (Reason.OVER_BUDGET, Reason.BARREN):
            self.follower.refused(link, link.url)

    async def conclude(self, reason: str) -> None:
        job = self._job
        if reason == "finished" and (why := await job.history.why_all_failed()):
            logger.error("Every seed failed: %s", why)
            job.supervisor.exit_with(1)
        if self._has_code_error and not self._has_page:
            logger.error("A hook or pipeline failed on every page")
            job.supervisor.exit_with(1)
        job.remarks += self.reading.remarks()

    async def page_from(self, fetched: Fetched, depth: int) -> Page:
        """For an answer that no link of ours has asked for. Its links are followed."""
        root = self.follower.filter.scope.root_of(fetched.url)
        link = Link(fetched.url, depth, depth, None, fetched.url, None, root, PRIVATE)
        return await self._visitor.adopt(Visit(None, link, self.wanted), fetched)

    async def page_of_stored(self, fetched: Fetched) -> Page:
        return self.writing.pages.make(
            Link(fetched.url), fetched, await self.reading.read(fetched, self.wanted)
        )

    def _cancel(self) -> None:
        for flight, task in self._tasks.items():
            if not flight.is_requeued:
                flight.is_requeued = True
                task.get_loop().call_soon(task.cancel)  # not before the task has started


def _may_hide_pages(outcome: Outcome) -> bool:
    """That a guessed sitemap is absent is no gap. That it could not be had, or not whole, is one."""
    if isinstance(outcome, Failed):
        return bool(outcome.kept)
    return isinstance(outcome, Done) and "lacks" in outcome.record
