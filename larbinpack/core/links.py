"""The larbin spider's part of a run: it queues the seeds, and gives each link that is due a task."""

from __future__ import annotations

import asyncio
import logging

from larbinpack.core.history import History, placed
from larbinpack.core.logins import SessionEnded
from larbinpack.core.outcomes import Done, Failed, Held, Later, Outcome
from larbinpack.core.side_queues import SideQueues
from larbinpack.core.verdict import SESSION_ENDED
from larbinpack.core.visit import Visitor
from larbinpack.errors import NO_ANSWER, FetchError, JobError, Reason
from larbinpack.frontier.shard import Queue
from larbinpack.job.gaps import Gaps
from larbinpack.job.queue import JobQueue
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tickets import Ticket, Withdrawn, current_ticket
from larbinpack.job.timing import Freezes, now
from larbinpack.net.messages import Fetched
from larbinpack.policy.admission import Admission
from larbinpack.policy.follow import Follower
from larbinpack.policy.link import FORCED, OPTIONAL, PRIVATE, SITEMAP, Link
from larbinpack.policy.page import Page
from larbinpack.policy.seeder import Seeder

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
        self._tasks: dict[Ticket, asyncio.Task[None]] = {}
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

    def admits(self, ticket: Ticket) -> bool:
        is_old = ticket.entry.id < ticket.host_queue.shard.first_id
        if error := self.admission.refusal(ticket.target.subject, may_have_place=is_old):
            self._settle(ticket, Held(error))
        return not error

    def start(self, ticket: Ticket) -> None:
        if not self._tasks:
            self._supervisor.engine.hold_open(True)
        self._tasks[ticket] = asyncio.create_task(self._visit(ticket))

    async def _visit(self, ticket: Ticket) -> None:
        current_ticket.set(ticket)
        outcome: Outcome | None = None
        link, began = ticket.target.subject, now()
        try:
            if link.rounds or link.flags & FORCED:
                await self._history.reopen(link)
            outcome = await self.visitor.visit(ticket, link)
            if self._has_run_out_of_time(outcome) and self.freezes.happened_since(began):
                outcome = None
        except Withdrawn:
            pass
        except SessionEnded as ending:
            outcome = Later(link)  # behind the others, lest one page that looks so stop every run
            asyncio.get_running_loop().call_soon(self._stop_for_login, str(ending))
        except JobError as error:
            self._supervisor.fail(error)
        except Exception as error:
            logger.exception("Error while visiting %s", ticket.target.url)
            outcome = Failed(FetchError(Reason.CODE_ERROR, repr(error)), ticket.target.subject)
        finally:
            self.visitor.dispatcher.downloaded(ticket)
            self.visitor.politeness.release(ticket)
            self._settle(ticket, outcome)
            del self._tasks[ticket]
            self._supervisor.engine.wake()
            if not self._tasks:
                self._supervisor.engine.hold_open(False)

    def _has_run_out_of_time(self, outcome: Outcome) -> bool:
        return bool(outcome.error and outcome.error.reason in (*NO_ANSWER, Reason.TOO_COSTLY))

    def _stop_for_login(self, why: str) -> None:
        if not self._supervisor.engine.is_closing():
            logger.error("Stopping: the session has ended: %s", why)
            self._supervisor.stop(SESSION_ENDED)

    def _settle(self, ticket: Ticket, outcome: Outcome | None) -> None:
        link: Link = ticket.target.subject
        if outcome is None or ticket.is_withdrawn or ticket.frontier is not self._queue.frontier:
            return ticket.end(is_acknowledged=False)
        if isinstance(outcome, Later):
            if outcome.error:
                outcome.link.last_error = str(outcome.error)[:200]
                self._gaps.add_failed_try(placed(outcome.error, link))
            self._side_queues.retry(ticket, outcome.link, is_last_try=outcome.is_last_try)
        elif isinstance(outcome, Held):
            is_kept = self._side_queues.keep(ticket, link, Queue.HELD, error := outcome.error)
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
                is_queued = self._side_queues.keep(ticket, outcome.kept, Queue.FAILED, outcome.error)
            self._history.record(link, outcome, is_queued=is_queued)
            self._has_page |= isinstance(outcome, Done) and outcome.is_page
            self._has_code_error |= isinstance(outcome, Failed) and outcome.error.reason is Reason.CODE_ERROR
        return ticket.end(is_acknowledged=True)

    async def page_from(self, fetched: Fetched, depth: int) -> Page:
        """For an answer that no link of ours has asked for."""
        root = self._follower.root_of(fetched.url)
        return await self.visitor.adopt(
            Link(fetched.url, depth, depth, None, fetched.url, None, root, PRIVATE), fetched
        )

    def _cancel(self) -> None:
        for ticket, task in self._tasks.items():
            if not ticket.is_withdrawn:
                ticket.is_withdrawn = True
                task.get_loop().call_soon(task.cancel)  # not before the task has started


def _may_hide_pages(outcome: Outcome) -> bool:
    """That a guessed sitemap is absent is no gap. That it could not be had, or not whole, is one."""
    return (
        bool(outcome.kept)
        if isinstance(outcome, Failed)
        else isinstance(outcome, Done) and "lacks" in outcome.record
    )
