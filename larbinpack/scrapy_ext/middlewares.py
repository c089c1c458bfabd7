"""Per-host politeness and robots.txt as downloader middleware."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from larbinpack.crawl.politeness import Turn
from larbinpack.errors import FetchError
from larbinpack.job.tickets import Target, Ticket, Withdrawn
from larbinpack.net import guard
from larbinpack.scrapy_ext import hooks, watchers
from larbinpack.scrapy_ext.errors import NotSent, for_scrapy
from larbinpack.scrapy_ext.messages import LINK
from larbinpack.scrapy_ext.project import project_of
from larbinpack.urls.parse import split


class _Middleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._project = crawler, project_of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        ticket: Ticket | None
        if download := request.meta.get(LINK):
            seen, ticket = self._project.target_for(request, is_owned=False), download.ticket
            target = replace(download.target, url=seen.url, slot=seen.slot, is_proxied=seen.is_proxied)
        else:
            ticket = next((each for each in self._project.tickets.get(request, ()) if not each.sent), None)
            target = self._project.target_for(request, is_owned=ticket is not None)
        try:
            await self._check(request, target, ticket)
        except Withdrawn:
            if ticket:
                ticket.is_withdrawn = True
            raise NotSent from None
        except FetchError as error:
            raise error if download else for_scrapy(error) from None

    async def _check(self, request: Request, target: Target, ticket: Ticket | None) -> None:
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

    async def _check(self, request: Request, target: Target, ticket: Ticket | None) -> None:
        if target.url and target.obeys_robots:
            robots, (origin, path) = self._project.run.robots, split(target.url)
            robots.enforce(await robots.file_for(origin, target), path)


class PolitenessMiddleware(_Middleware):
    """Enforces the delay and concurrency of each host, the delay of each address, and back-off.

    It belongs after the HTTP cache (at 950), so that a cached response uses up no turn.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._politeness, self._has_our_handler = (
            self._project.run.politeness,
            watchers.has_our_handler(crawler),
        )
        self._turns: dict[Request, list[Turn]] = {}

    async def _check(self, request: Request, target: Target, ticket: Ticket | None) -> None:
        if ticket and ticket.refusal:
            raise ticket.refusal
        if not (host := urlparse_cached(request).hostname):
            return
        if target.is_link and target.is_proxied:
            guard.check_name(host, target.reach)
        elif target.is_link and (not self._has_our_handler or "download_handler" in request.meta):
            await guard.addresses_within(target.reach, host, self._project.resolver)
        await hooks.wait_out_delay(self._crawler, request)
        turn = await self._politeness.begin(target, host, ticket)
        self._turns.setdefault(request, []).append(turn)
        if task := asyncio.current_task():  # if it is cancelled, no method below is called
            task.add_done_callback(lambda _: self._abandon(request, turn))

    def _abandon(self, request: Request, turn: Turn) -> None:
        if turn in self._turns.get(request, ()):
            self._end_turn(request)

    def process_response(self, request: Request, response: Response) -> Response:
        self._end_turn(request, response)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._end_turn(request)

    def _end_turn(self, request: Request, response: Response | None = None) -> None:
        if turns := self._turns.pop(request, None):
            if len(turns) > 1:  # the same Request object is being downloaded twice
                self._turns[request] = turns[1:]
            if response is None:
                return self._politeness.end(turns[0])
            download = request.meta.get(LINK)
            size = download.fetched.size if download and download.fetched else len(response.body)
            self._politeness.end(turns[0], response.status, response.headers, size + len(request.body))
        return None
