"""The larbin spider's part of a run: it queues the seeds, and gives each link that is due a task."""

from __future__ import annotations

import asyncio
import logging

from larbinpack.crawl.admission import Admission
from larbinpack.crawl.follow import Follower
from larbinpack.crawl.page import Page
from larbinpack.crawl.seeds.seeder import Seeder
from larbinpack.crawl.visitor import Visitor
from larbinpack.errors import NO_ANSWER, FetchError, JobError, Reason
from larbinpack.features.login.feature import SessionEnded
from larbinpack.frontier.shard import Queue
from larbinpack.job.gaps import Gaps
from larbinpack.job.history import History, placed
from larbinpack.job.in_flight import InFlight, Requeued, current_flight
from larbinpack.job.link import FORCED, OPTIONAL, PRIVATE, SITEMAP, Link
from larbinpack.job.outcomes import Done, Failed, Held, Later, Outcome
from larbinpack.job.queue import JobQueue
from larbinpack.job.side_queues import SideQueues
from larbinpack.job.summing import SESSION_ENDED
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.timing import Freezes, now
from larbinpack.net.messages import Fetched

logger = logging.getLogger("larbinpack")


class LinkCrawl:
    def __init__(
        self,
        supervisor: Supervisor,
        queue: JobQueue,
        side_queues: SideQueues,
        history: History,
        gaps: Gaps,
        seeder: Seeder,
        admission: Admission,
        follower: Follower,
        visitor: Visitor,
    ) -> None:
        self._supervisor, self._queue, self._side_queues, self._history = (
            supervisor,
            queue,
            side_queues,
            history,
        )
        self.seeder, self.admission, self.visitor = seeder, admission, visitor
        self._follower, self._gaps, self.freezes = follower, gaps, Freezes()
        self._has_page = self._has_code_error = False
        self._tasks: dict[InFlight, asyncio.Task[None]] = {}
        # Beyond those that are downloading, pages may wait in the pipelines.
        self._most_tasks = 4 * visitor.options.scrapy.concurrency + 64
        supervisor.on_stop.append(self._cancel)

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    @property
    def has_room(self) -> bool:
        return len(self._tasks) < self._most_tasks

    @property
    def has_only_code_errors(self) -> bool:
        return self._has_code_error and not self._has_page

    def admits(self, flight: InFlight) -> bool:
        is_old = flight.entry.id < flight.host_queue.shard.first_id
        if error := self.admission.refusal(flight.target.subject, may_have_place=is_old):
            self._settle(flight, Held(error))
        return not error

    def start(self, flight: InFlight) -> None:
        if not self._tasks:
            self._supervisor.engine.hold_open(True)
        self._tasks[flight] = asyncio.create_task(self._visit(flight))

    async def _visit(self, flight: InFlight) -> None:
        current_flight.set(flight)
        outcome: Outcome | None = None
        link, began = flight.target.subject, now()
        try:
            if link.rounds or link.flags & FORCED:
                await self._history.reopen(link)
            outcome = await self.visitor.visit(flight, link)
            if self._has_run_out_of_time(outcome) and self.freezes.happened_since(began):
                outcome = None
        except Requeued:
            pass
        except SessionEnded as ending:
            outcome = Later(link)  # behind the others, lest one page that looks so stop every run
            asyncio.get_running_loop().call_soon(self._stop_for_login, str(ending))
        except JobError as error:
            self._supervisor.fail(error)
        except Exception as error:
            logger.exception("Error while visiting %s", flight.target.url)
            outcome = Failed(FetchError(Reason.CODE_ERROR, repr(error)), flight.target.subject)
        finally:
            self.visitor.dispatcher.downloaded(flight)
            self.visitor.politeness.release(flight)
            self._settle(flight, outcome)
            del self._tasks[flight]
            self._supervisor.engine.wake()
            if not self._tasks:
                self._supervisor.engine.hold_open(False)

    def _has_run_out_of_time(self, outcome: Outcome) -> bool:
        return bool(outcome.error and outcome.error.reason in (*NO_ANSWER, Reason.TOO_COSTLY))

    def _stop_for_login(self, why: str) -> None:
        if not self._supervisor.engine.is_closing():
            logger.error("Stopping: the session has ended: %s", why)
            self._supervisor.stop(SESSION_ENDED)

    def _settle(self, flight: InFlight, outcome: Outcome | None) -> None:
        link: Link = flight.target.subject
        if outcome is None or flight.is_requeued or flight.frontier is not self._queue.frontier:
            return flight.end(is_acknowledged=False)
        if isinstance(outcome, Later):
            if outcome.error:
                outcome.link.last_error = str(outcome.error)[:200]
                self._gaps.add_failed_try(placed(outcome.error, link))
            self._side_queues.retry(flight, outcome.link, is_last_try=outcome.is_last_try)
        elif isinstance(outcome, Held):
            is_kept = self._side_queues.keep(flight, link, Queue.HELD, error := outcome.error)
            # The held queue is its own list. Only an audit looks URLs up.
            needs_row = error.reason is not Reason.OVER_BUDGET and (self.visitor.options.audit or not is_kept)
            self._gaps.skip(error.reason, link.url, error.detail if needs_row else "")
            if (
                self.visitor.options.audit
                and outcome.error.reason is Reason.OVER_BUDGET
                and not link.flags & SITEMAP
            ):
                self._follower.check(link, link.url)
        elif not link.flags & OPTIONAL or _may_hide_pages(outcome):
            is_queued = False
            if isinstance(outcome, Failed) and outcome.kept:
                is_queued = self._side_queues.keep(flight, outcome.kept, Queue.FAILED, outcome.error)
            self._history.record(link, outcome, is_queued=is_queued)
            self._has_page |= isinstance(outcome, Done) and outcome.is_page
            self._has_code_error |= isinstance(outcome, Failed) and outcome.error.reason is Reason.CODE_ERROR
        return flight.end(is_acknowledged=True)

    async def page_from(self, fetched: Fetched, depth: int) -> Page:
        """For an answer that no link of ours has asked for."""
        root = self._follower.root_of(fetched.url)
        return await self.visitor.adopt(
            Link(fetched.url, depth, depth, None, fetched.url, None, root, PRIVATE), fetched
        )

    def _cancel(self) -> None:
        for flight, task in self._tasks.items():
            if not flight.is_requeued:
                flight.is_requeued = True
                task.get_loop().call_soon(task.cancel)  # not before the task has started


def _may_hide_pages(outcome: Outcome) -> bool:
    """That a guessed sitemap is absent is no gap. That it could not be had, or not whole, is one."""
    return (
        bool(outcome.kept)
        if isinstance(outcome, Failed)
        else isinstance(outcome, Done) and "lacks" in outcome.record
    )
