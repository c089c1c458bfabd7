"""Per-host politeness and robots.txt as downloader middleware."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace
from typing import Self
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, NotConfigured
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from larbinpack.errors import NO_ANSWER, FetchError
from larbinpack.fetch.politeness import BUSY, Turn, retry_after
from larbinpack.job.in_flight import InFlight, Requeued, Target
from larbinpack.job.timing import now
from larbinpack.net import guard
from larbinpack.scrapy_ext import hooks, watchers
from larbinpack.scrapy_ext.by_request import ByRequest
from larbinpack.scrapy_ext.errors import NotSent, explain, for_scrapy
from larbinpack.scrapy_ext.messages import LINK, size_of
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.proxies import ProxyPauses
from larbinpack.scrapy_ext.settings import has_own
from larbinpack.urls.parse import split

DENIED = "robotstxt_denied"

logger = logging.getLogger("larbinpack")


class _Middleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._project = crawler, project_of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        flight: InFlight | None
        if download := request.meta.get(LINK):
            seen, flight = self._project.target_for(request, is_owned=False), download.flight
            target = replace(download.target, url=seen.url, slot=seen.slot, is_proxied=seen.is_proxied)
        else:
            flight = next((each for each in self._project.flights.get(request, ()) if not each.sent), None)
            target = self._project.target_for(request, is_owned=flight is not None)
        try:
            await self._check(request, target, flight)
        except Requeued:
            if flight:
                flight.is_requeued = True
            raise NotSent from None
        except FetchError as error:
            raise error if download else for_scrapy(error) from None

    async def _check(self, request: Request, target: Target, flight: InFlight | None) -> None:
        raise NotImplementedError


class RobotsMiddleware(_Middleware):
    """Refuses what robots.txt forbids, and everything while it cannot be had (RFC 9309).

    Our scheduler fetches robots.txt before it hands out a request, so only other requests wait here.
    """

    enforces_larbin_robots = True

    def __init__(self, crawler: Crawler) -> None:
        if not crawler.settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured
        super().__init__(crawler)
        self._is_start_denied = self._has_crawled = False
        if not self._project.run.links:
            crawler.signals.connect(self._received, signals.response_received)
            crawler.signals.connect(self._close_if_denied, signals.spider_idle)

    async def _check(self, request: Request, target: Target, flight: InFlight | None) -> None:
        if target.url and target.obeys_robots:
            robots, (origin, path) = self._project.network.robots, split(target.url)
            file = await robots.file_for(origin, target)
            if request.meta.get("is_start_request") and file.rules.forbidding(path):
                self._is_start_denied = True
            robots.enforce(file, path)

    def _received(self, request: Request) -> None:
        is_robots_txt = request.meta.get("is_robotstxt_request")
        if request.meta.get("is_start_request") or (self._project.job.is_resumed and not is_robots_txt):
            self._has_crawled = True
            self._crawler.signals.disconnect(self._received, signals.response_received)

    def _close_if_denied(self) -> None:
        if self._is_start_denied and not self._has_crawled and self._project.run.may_end():
            logger.error("No start request could be crawled, and robots.txt forbids at least one")
            raise CloseSpider(DENIED)


class PolitenessMiddleware(_Middleware):
    """Enforces the delay and concurrency of each host, the delay of each address, and back-off.

    It belongs after the HTTP cache (at 950), so that a cached response uses up no turn.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._politeness = self._project.network.politeness
        self._has_our_handler = watchers.has_our_handler(crawler)
        self._turns = ByRequest[Turn]()
        self._in_default_slot: WeakSet[Request] = WeakSet()
        self._proxy_pauses = ProxyPauses(self._project.run)
        self._may_rotate = has_own(crawler.settings, "DOWNLOADER_MIDDLEWARES")

    async def _check(self, request: Request, target: Target, flight: InFlight | None) -> None:
        if flight and flight.refusal:
            raise flight.refusal
        if not (host := urlparse_cached(request).hostname):
            return
        if target.is_link and target.is_proxied:
            guard.check_name(host, target.reach)
        elif target.is_link and (not self._has_our_handler or "download_handler" in request.meta):
            await guard.addresses_within(target.reach, host, self._project.resolver)
        await hooks.wait_out_delay(self._crawler, request)
        if target.is_proxied:
            await self._proxy_pauses.wait(host, request.meta["proxy"], flight)
        try:
            turn = await self._politeness.begin(target, host, flight)
        except Requeued:
            clock = self._politeness.clocks[target.slot]
            if (
                flight
                and clock is not flight.host_queue.clock
                and self._politeness.clocks.is_too_long(clock, now())
            ):
                # A middleware has chosen the slot, and would choose it again at once.
                self._politeness.rest(
                    flight.host_queue.clock, clock.due, clock.aside or "it asked for a pause"
                )
            raise
        self._turns.add(request, turn)
        if (sign := self._project.network.fetcher.sign) and target.url:
            request.headers.update(sign(target.url))
        if "download_slot" not in request.meta:
            self._in_default_slot.add(request)
        if task := asyncio.current_task():  # if it is cancelled, no method below is called
            task.add_done_callback(lambda _: self._abandon(request, turn))

    def _abandon(self, request: Request, turn: Turn) -> None:
        if self._turns.take(request, turn):
            self._politeness.end(turn)

    def process_response(self, request: Request, response: Response) -> Response:
        if turn := self._turns.take(request):
            download, proxy = request.meta.get(LINK), request.meta.get("proxy")
            size = download.fetched.size if download and download.fetched else size_of(response)
            status: int | None = response.status
            # Scrapy's get() gives the last value, and items() gives them all.
            headers = dict(response.headers.items()) if status in BUSY else None
            if proxy and self._may_rotate and headers and (pause := retry_after(headers)):
                self._proxy_pauses.pause(urlparse_cached(request).hostname or "", proxy, pause)
                status = None
            self._politeness.end(turn, status, headers, size + len(request.body))
            if request in self._in_default_slot and 300 <= response.status < 400:
                # Older releases would take the slot that they wrote here along to the next host.
                request.meta.pop("download_slot", None)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if turn := self._turns.take(request):
            self._politeness.end(turn, error=(error := explain(exception)))
            is_own = turn.flight and not turn.target.is_link
            if (
                turn.flight
                and is_own
                and error.reason in NO_ANSWER
                and self._politeness.connectivity.is_paused
            ):
                turn.flight.is_requeued = True  # our own outage costs no retry
                raise NotSent
