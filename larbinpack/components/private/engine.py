"""Take each scheduled request through Scrapy's engine in one task.

Scrapy has no signal for "this request is wholly done", and no public way to wake the engine. This
stands in for the engine's own chain of Deferreds and tasks, and calls the same components in order.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Protocol

from scrapy import Request, signals
from scrapy.core.downloader import Downloader
from scrapy.core.engine import EngineState
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, DownloadCancelledError
from scrapy.http import Response
from scrapy.http.request import _active_crawler, _active_crawler_scope
from scrapy.logformatter import LogFormatter
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.log import logformatter_adapter
from twisted.python.failure import Failure

from larbinpack.components.link_spider import LINK, LinkSpider
from larbinpack.components.private.lean import ShortCut
from larbinpack.components.private.scraping import Scraping
from larbinpack.components.private.slots import Slots, stamp_slot
from larbinpack.components.tickets import Ticket, current_ticket

logger = logging.getLogger("scrapy.core.engine")

STARTS_AT_ONCE = 128  # each may mean a TLS handshake, and they would all fall in one turn of the loop


class Source(Protocol):
    """The scheduler, as the engine's tasks need it."""

    vet: Callable[[Request], Awaitable[None]] | None
    counts: defaultdict[str, int]

    def next_ticket(self) -> Ticket | None: ...

    def downloaded(self, ticket: Ticket) -> None: ...

    def finished(self, ticket: Ticket, outcome: Response | Request | Failure | None) -> None: ...


def wake(crawler: Crawler) -> None:
    """Have the engine ask the scheduler for requests."""
    if slot := crawler.engine._slot:
        slot.nextcall.schedule()


def is_closing(crawler: Crawler) -> bool:
    return crawler.engine.state in (EngineState.SPIDER_CLOSING, EngineState.STOPPING, EngineState.STOPPED)


def is_idle(crawler: Crawler) -> bool:
    return crawler.engine._slot is not None and crawler.engine.spider_is_idle()


async def start_again(crawler: Crawler) -> None:
    """Run the spider's ``start`` once more, for its requests."""
    with _active_crawler_scope(crawler):
        async for output in await crawler.engine.scraper.spidermw.process_start() or ():  # type: ignore[union-attr]
            if isinstance(output, Request):
                crawler.engine.crawl(output)


class Runner:
    def __init__(self, crawler: Crawler, source: Source, slots: Slots, *, is_paced: bool) -> None:
        """With ``is_paced``, a middleware makes requests wait, so they need not queue in their slot."""
        self._crawler, self._engine, self._source, self._slots = crawler, crawler.engine, source, slots
        self._downloader = self._engine.downloader
        self._is_direct = is_paced and type(self._downloader) is Downloader
        has_links = isinstance(crawler.spider, LinkSpider)
        self._full_chain = self._downloader.middleware
        short_cut = ShortCut.if_possible(crawler, source.counts) if has_links and self._is_direct else None
        self._link_chain = short_cut or self._full_chain
        self._scraping = Scraping(crawler)
        self._logs_responses = type(crawler.logformatter) is not LogFormatter
        self._create_task = asyncio.get_running_loop().create_task
        self._running: dict[Ticket, asyncio.Task[None]] = {}
        self._cancels_scraping = False
        self._started_in_a_row = 0
        self._stop_downloader = self._engine._fast_stop_downloader
        self._engine._start_scheduled_request = self._start  # type: ignore[method-assign]
        self._engine._fast_stop_downloader = self._stop  # type: ignore[method-assign]

    def cancel_scraping_on_stop(self) -> None:
        """Let a fast stop end callbacks and pipelines too. That loses nothing if the job is stored."""
        self._cancels_scraping = True

    async def _stop(self) -> None:
        for ticket, task in self._running.items():
            # Even a ticket that runs on may now lose a download that it awaits.
            ticket.withdrawn = True
            if self._cancels_scraping or ticket.downloading:
                task.get_loop().call_soon(task.cancel)  # not before the task has started
        await self._stop_downloader()

    def _start(self) -> bool:
        self._started_in_a_row += 1
        if self._started_in_a_row % STARTS_AT_ONCE == 0:
            wake(self._crawler)
            return False
        if (ticket := self._source.next_ticket()) is None:
            self._crawler.signals.send_catch_log(signals.scheduler_empty)
            self._started_in_a_row = 0
            return False
        assert self._engine._slot
        self._engine._slot.add_request(ticket.request)
        self._running[ticket] = self._create_task(self._run(ticket))
        return True

    async def _run(self, ticket: Ticket) -> None:
        slot, request, outcome = self._engine._slot, ticket.request, None
        assert slot
        current_ticket.set(ticket)
        _active_crawler.set(self._crawler)
        try:
            result = await self._fetch(ticket)
            if not ticket.withdrawn:
                if isinstance(result, Request):
                    ticket.successor = result
                    self._engine.crawl(result)
                else:
                    await self._scraping.scrape(result, ticket)
                if not (isinstance(result, Failure) and result.check(CloseSpider)):
                    outcome = result
        except Exception:
            logger.exception("Error while processing %s", request, extra={"spider": self._crawler.spider})
        finally:
            del self._running[ticket]
            self._source.finished(ticket, None if ticket.withdrawn else outcome)
            if request in slot.inprogress:
                slot.remove_request(request)
            slot.nextcall.schedule()

    async def _fetch(self, ticket: Ticket) -> Response | Request | Failure:
        try:
            if ticket.refusal:
                return Failure(ticket.refusal)
            if self._source.vet:
                await self._source.vet(ticket.request)
            if self._is_direct:
                return await self._download(ticket)
            return await maybe_deferred_to_future(self._engine._download(ticket.request))
        except Exception:
            return Failure()
        finally:
            self._source.downloaded(ticket)

    async def _download(self, ticket: Ticket) -> Response | Request:
        request, downloader, spider = ticket.request, self._downloader, self._crawler.spider
        assert spider
        downloader.active.add(request)
        try:
            chain = self._link_chain if LINK in request.meta else self._full_chain
            result = await chain.download_async(self._transfer, request)
        finally:
            downloader.active.discard(request)
        if isinstance(result, Response):
            if result.request is None:
                result.request = request
            is_logged = self._logs_responses or logger.isEnabledFor(logging.DEBUG)
            if is_logged and (entry := self._engine.logformatter.crawled(result.request, result, spider)):
                logger.log(*logformatter_adapter(entry), extra={"spider": spider})
            self._crawler.signals.send_catch_log(
                signals.response_received, response=result, request=result.request, spider=spider
            )
        return result

    async def _transfer(self, request: Request) -> Response:
        send, spider = self._crawler.signals.send_catch_log, self._crawler.spider
        ticket = current_ticket.get()
        assert ticket
        if not self._downloader._accepting_requests:
            raise DownloadCancelledError("The downloader is shutting down")
        slot = self._slots.get(ticket.lane.name)
        stamp_slot(request, ticket.lane.name)
        slot.lastseen = monotonic()
        slot.active.add(request)
        send(signals.request_reached_downloader, request=request, spider=spider)
        try:
            response = await self._downloader.handlers.download_request_async(request)
            send(signals.response_downloaded, response=response, request=request, spider=spider)
            return response
        finally:
            slot.active.discard(request)
            send(signals.request_left_downloader, request=request, spider=spider)
