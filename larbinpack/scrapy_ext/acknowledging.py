"""Follow each of the project's own requests through Scrapy's engine, and acknowledge it when it is done."""

from __future__ import annotations

from contextvars import copy_context
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from larbinpack.errors import FetchError
from larbinpack.job.tickets import Ticket, current_ticket
from larbinpack.scrapy_ext import hooks
from larbinpack.scrapy_ext.errors import code_error, explain
from larbinpack.scrapy_ext.middlewares import PolitenessMiddleware
from larbinpack.scrapy_ext.project import project_of
from larbinpack.urls.parse import without_credentials


class Acknowledger:
    def __init__(self, crawler: Crawler) -> None:
        self._project = project_of(crawler)
        self._run, self._tickets = self._project.run, self._project.tickets
        self._has_gate = any(
            isinstance(each, PolitenessMiddleware)
            for each in getattr(getattr(crawler.engine.downloader, "middleware", None), "middlewares", ())
        )
        self._pass_on = hooks.wrap_downloader_output(crawler, self._downloaded)
        for signal in (signals.spider_error, signals.item_error):
            crawler.signals.connect(self._code_failed, signal)

    def follow(self, ticket: Ticket, request: Request) -> None:
        self._tickets.setdefault(request, []).append(ticket)

    def _downloaded(self, result: Response | Request | Failure, request: Request) -> Any:
        if not (tickets := self._tickets.pop(request, None)):
            return self._pass_on(result, request)
        ticket, run = tickets.pop(0), self._run
        if tickets:
            self._tickets[request] = tickets
        run.dispatcher.downloaded(ticket)
        is_ignored = isinstance(result, Failure) and result.check(IgnoreRequest)
        run.politeness.release(
            ticket, was_sent_unseen=bool(ticket.sent) or not (self._has_gate or is_ignored)
        )
        if ticket.is_withdrawn:
            return ticket.end(is_acknowledged=False)
        if isinstance(result, Failure) and (result.check(CloseSpider) or run.supervisor.engine.is_closing()):
            ticket.is_withdrawn = True  # the download may have been dropped
        elif isinstance(result, Failure) and result.value:
            self._report(request, explain(result.value))
        ticket.successor = result if isinstance(result, Request) else None
        context = copy_context()
        context.run(current_ticket.set, ticket)
        return context.run(self._pass_on, result, request).addBoth(self._done, ticket)

    def _done(self, result: Any, ticket: Ticket) -> Any:
        is_done = not (ticket.is_withdrawn or isinstance(result, Failure))
        if is_done := is_done and ticket.frontier is self._run.queue.frontier:
            self._project.records.release(ticket.entry.record)
        ticket.end(is_done)
        return result

    def _code_failed(self, failure: Failure, response: Response | Failure | None) -> None:
        ticket = current_ticket.get()
        if ticket and self._run.supervisor.engine.is_closing():
            ticket.is_withdrawn = True  # it may have lost a download that it awaited
        elif ticket and ticket.target.is_link:
            ticket.error = code_error(failure.value)
        elif request := getattr(response, "request", None):
            self._report(request, code_error(failure.value))

    def _report(self, request: Request, error: FetchError) -> None:
        error.url = without_credentials(request.url)
        error.referrer = (request.headers.get("Referer") or b"").decode(errors="replace") or None
        self._run.history.record_request(error)
