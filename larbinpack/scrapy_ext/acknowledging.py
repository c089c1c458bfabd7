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
from larbinpack.job.in_flight import InFlight, current_flight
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
        self._run, self._flights = self._project.run, self._project.flights
        self._has_gate = any(
            isinstance(each, PolitenessMiddleware)
            for each in getattr(getattr(crawler.engine.downloader, "middleware", None), "middlewares", ())
        )
        self._pass_on = hooks.wrap_downloader_output(crawler, self._downloaded)
        for signal in (signals.spider_error, signals.item_error):
            crawler.signals.connect(self._code_failed, signal)

    def follow(self, flight: InFlight, request: Request) -> None:
        self._flights.add(request, flight)

    def replace(self, request: Request, by: Request) -> None:
        """The engine will download another in its place."""
        self._unstorable.replace(request, by)
        if flight := self._flights.take(request):
            self.follow(flight, by)

    def skip(self, request: Request) -> None:
        """The engine will not get it."""
        if work := self._unstorable.downloaded(request):
            self._work_done(None, work)
        elif flight := self._flights.take(request):
            self._run.network.dispatcher.downloaded(flight)
            self._run.network.politeness.release(flight)
            self._done(None, flight)

    def _downloaded(self, result: Response | Request | Failure, request: Request) -> Any:
        if not (flight := self._flights.take(request)):
            work = self._unstorable.downloaded(request)
            return self._pass_on_work(result, request, work) if work else self._pass_on(result, request)
        run = self._run
        run.network.dispatcher.downloaded(flight)
        is_ignored = isinstance(result, Failure) and result.check(IgnoreRequest)
        run.network.politeness.release(
            flight, was_sent_unseen=bool(flight.sent) or not (self._has_gate or is_ignored)
        )
        if flight.is_requeued:
            return flight.end(is_acknowledged=False)
        if self._may_be_dropped(result):
            flight.is_requeued = True
        elif isinstance(result, Failure) and result.value:
            self._report(request, explain(result.value))
        flight.successor = result if isinstance(result, Request) else None
        context = copy_context()
        context.run(current_flight.set, flight)
        context.run(current_work.set, None)
        return context.run(self._pass_on, result, request).addBoth(self._done, flight)

    def _may_be_dropped(self, result: Response | Request | Failure) -> bool:
        return isinstance(result, Failure) and bool(
            result.check(CloseSpider, NotSent) or self._run.job.supervisor.engine.is_closing()
        )

    def _pass_on_work(self, result: Response | Request | Failure, request: Request, work: Work) -> Any:
        """Work that is never done is left to the next run."""
        work.is_left = self._may_be_dropped(result)
        if isinstance(result, Failure) and result.value and not work.is_left:
            self._report(request, error := explain(result.value))
            # Workers could not hand over a host for which something is left.
            work.failure = str(error)
            work.is_left = error.reason in NEVER_SENT and not self._run.job.store.has_workers
        if isinstance(result, Response) and result.status >= 500:
            work.failure = f"status {result.status}"
        work.successor = result if isinstance(result, Request) else None
        context = copy_context()
        context.run(current_flight.set, None)
        context.run(current_work.set, work)
        return context.run(self._pass_on, result, request).addCallback(self._work_done, work)

    def _work_done(self, result: Any, work: Work) -> Any:
        if work.when_answered:
            work.when_answered()
        work.successor = None
        if not work.is_left:
            work.part_done()
        return result

    def _done(self, result: Any, flight: InFlight) -> Any:
        is_done = not (flight.is_requeued or isinstance(result, Failure))
        if is_done := is_done and flight.frontier is self._run.job.queue.frontier:
            self._project.records.release(flight.entry.record)
        flight.end(is_done)
        return result

    def _code_failed(self, failure: Failure, response: Response | Failure | None) -> None:
        flight, work = current_flight.get(), current_work.get()
        if flight and self._run.job.supervisor.engine.is_closing():
            flight.is_requeued = True  # it may have lost a download that it awaited
        elif work and self._run.job.supervisor.engine.is_closing():
            work.is_left = True
        elif flight and flight.target.is_link:
            flight.error = code_error(failure.value)
        elif request := getattr(response, "request", None):
            self._report(request, code_error(failure.value))

    def _report(self, request: Request, error: FetchError) -> None:
        error.url = without_credentials(request.url)
        error.referrer = (request.headers.get("Referer") or b"").decode(errors="replace") or None
        self._run.job.history.record_request(error)
