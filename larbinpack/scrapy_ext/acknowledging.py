"""Follow each of the project's own requests through Scrapy's engine, and acknowledge it when it is done."""

from __future__ import annotations

from contextvars import copy_context
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from larbinpack.errors import FetchError, Reason
from larbinpack.job.tickets import Ticket, current_ticket
from larbinpack.scrapy_ext import hooks
from larbinpack.scrapy_ext.errors import NotSent, code_error, explain
from larbinpack.scrapy_ext.middlewares import PolitenessMiddleware
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.unstorable import Unstorable, Work, current_work
from larbinpack.urls.parse import without_credentials

NEVER_SENT = (Reason.SET_ASIDE, Reason.ROBOTS_UNAVAILABLE)


class Acknowledger:
    def __init__(self, crawler: Crawler, unstorable: Unstorable) -> None:
        self._project, self._unstorable = project_of(crawler), unstorable
        self._run, self._tickets = self._project.run, self._project.tickets
        self._has_gate = any(
            isinstance(each, PolitenessMiddleware)
            for each in getattr(getattr(crawler.engine.downloader, "middleware", None), "middlewares", ())
        )
        self._pass_on = hooks.wrap_downloader_output(crawler, self._downloaded)
        for signal in (signals.spider_error, signals.item_error):
            crawler.signals.connect(self._code_failed, signal)

    def follow(self, ticket: Ticket, request: Request) -> None:
        self._tickets.add(request, ticket)

    def replace(self, request: Request, by: Request) -> None:
        """The engine will download another in its place."""
        self._unstorable.replace(request, by)
        if ticket := self._tickets.take(request):
            self.follow(ticket, by)

    def skip(self, request: Request) -> None:
        """The engine will not get it."""
        if work := self._unstorable.downloaded(request):
            self._work_done(None, work)
        elif ticket := self._tickets.take(request):
            self._run.dispatcher.downloaded(ticket)
            self._run.politeness.release(ticket)
            self._done(None, ticket)

    def _downloaded(self, result: Response | Request | Failure, request: Request) -> Any:
        if not (ticket := self._tickets.take(request)):
            work = self._unstorable.downloaded(request)
            return self._pass_on_work(result, request, work) if work else self._pass_on(result, request)
        run = self._run
        run.dispatcher.downloaded(ticket)
        is_ignored = isinstance(result, Failure) and result.check(IgnoreRequest)
        run.politeness.release(
            ticket, was_sent_unseen=bool(ticket.sent) or not (self._has_gate or is_ignored)
        )
        if ticket.is_withdrawn:
            return ticket.end(is_acknowledged=False)
        if self._may_be_dropped(result):
            ticket.is_withdrawn = True
        elif isinstance(result, Failure) and result.value:
            self._report(request, explain(result.value))
        ticket.successor = result if isinstance(result, Request) else None
        context = copy_context()
        context.run(current_ticket.set, ticket)
        context.run(current_work.set, None)
        return context.run(self._pass_on, result, request).addBoth(self._done, ticket)

    def _may_be_dropped(self, result: Response | Request | Failure) -> bool:
        return isinstance(result, Failure) and bool(
            result.check(CloseSpider, NotSent) or self._run.supervisor.engine.is_closing()
        )

    def _pass_on_work(self, result: Response | Request | Failure, request: Request, work: Work) -> Any:
        """Work that is never done is left to the next run."""
        work.is_left = self._may_be_dropped(result)
        if isinstance(result, Failure) and result.value and not work.is_left:
            self._report(request, error := explain(result.value))
            # Workers could not hand over a host for which something is left.
            work.failure = str(error)
            work.is_left = error.reason in NEVER_SENT and not self._run.store.shared
        if isinstance(result, Response) and result.status >= 500:
            work.failure = f"status {result.status}"
        work.successor = result if isinstance(result, Request) else None
        context = copy_context()
        context.run(current_ticket.set, None)
        context.run(current_work.set, work)
        return context.run(self._pass_on, result, request).addCallback(self._work_done, work)

    def _work_done(self, result: Any, work: Work) -> Any:
        if work.when_answered:
            work.when_answered()
        work.successor = None
        if not work.is_left:
            work.part_done()
        return result

    def _done(self, result: Any, ticket: Ticket) -> Any:
        is_done = not (ticket.is_withdrawn or isinstance(result, Failure))
        if is_done := is_done and ticket.frontier is self._run.queue.frontier:
            self._project.records.release(ticket.entry.record)
        ticket.end(is_done)
        return result

    def _code_failed(self, failure: Failure, response: Response | Failure | None) -> None:
        ticket, work = current_ticket.get(), current_work.get()
        if ticket and self._run.supervisor.engine.is_closing():
            ticket.is_withdrawn = True  # it may have lost a download that it awaited
        elif work and self._run.supervisor.engine.is_closing():
            work.is_left = True
        elif ticket and ticket.target.is_link:
            ticket.error = code_error(failure.value)
        elif request := getattr(response, "request", None):
            self._report(request, code_error(failure.value))

    def _report(self, request: Request, error: FetchError) -> None:
        error.url = without_credentials(request.url)
        error.referrer = (request.headers.get("Referer") or b"").decode(errors="replace") or None
        self._run.history.record_request(error)
