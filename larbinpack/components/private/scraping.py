"""Take a response through the spider and the pipelines.

If the spider middlewares are all Scrapy's own, what they do is known: for a 2xx response, they only
look at each Request that comes out. They are then called directly, not as a stack of generators.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from inspect import iscoroutine
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.spider import iterate_spider_output
from twisted.python.failure import Failure

from larbinpack.components.breather import Breather
from larbinpack.components.link_spider import LINK
from larbinpack.components.private.lean import are_all_known
from larbinpack.components.tickets import Ticket

logger = logging.getLogger("scrapy.core.scraper")

REQUESTS_AT_ONCE = 100


class Scraping:
    def __init__(self, crawler: Crawler) -> None:
        self._breather = Breather.of(crawler)
        self._engine, self._scraper = crawler.engine, crawler.engine.scraper
        middlewares = self._scraper.spidermw.middlewares
        self._is_known = are_all_known(middlewares)
        self._depth = crawler.get_spider_middleware(DepthMiddleware)
        self._filters = [each for each in reversed(middlewares) if isinstance(each, BaseSpiderMiddleware)]

    async def scrape(self, result: Response | Failure, ticket: Ticket) -> None:
        scraper, request = self._scraper, ticket.request
        assert scraper.slot
        scraper.slot.active.add(request)
        try:
            is_link = LINK in request.meta  # the larbin spider takes every status
            if self._is_known and isinstance(result, Response) and (is_link or 200 <= result.status < 300):
                await self._directly(result, ticket)
            else:
                await scraper._scrape(result, request)
        finally:
            scraper.slot.active.discard(request)

    async def _directly(self, response: Response, ticket: Ticket) -> None:
        """Each pause lets other pages come to the same step. Code that runs many times in a row stays in
        the processor's cache, which saves a sixth of the time.
        """
        scraper, request = self._scraper, ticket.request
        try:
            if LINK in request.meta and request.callback:
                with ticket.keeping_its_host():
                    await self._breather.next_turn()
                output = request.callback(response, **request.cb_kwargs)
                output = iterate_spider_output(await output) if iscoroutine(output) else output or ()
            else:
                output = await scraper.call_spider_async(response, request)
                await self._breather.wait()  # a generator has yet to run
        except Exception as error:
            scraper._handle_spider_error(error, request, response)
            return
        if type(output) is list and len(output) == 1 and isinstance(output[0], dict):
            await self._breather.next_turn()
            await scraper.start_itemproc_async(output[0], response=response)
        elif output != ():
            await scraper.handle_spider_output_async(self._items(output, response), request, response)

    async def _items(self, output: Any, response: Response) -> AsyncIterator[Any]:
        """Yield the items. As in Scrapy, requests are queued when the callback next lets the loop run."""
        requests: list[Request] = []

        def queue() -> None:
            for request in requests:
                try:
                    self._engine.crawl(request)
                except Exception:
                    logger.exception("Error while queueing %s", request)
            requests.clear()

        if self._depth:
            self._depth._init_depth(response)
        try:
            async for each in output if isinstance(output, AsyncIterator) else as_async_generator(output):
                if not isinstance(each, Request):
                    yield each
                elif (request := self._filtered(each, response)) is not None:
                    if not requests:
                        asyncio.get_running_loop().call_soon(queue)
                    requests.append(request)
                    if len(requests) >= REQUESTS_AT_ONCE:
                        await asyncio.sleep(0)
        finally:
            if requests:
                await asyncio.sleep(0)

    def _filtered(self, request: Request, response: Response) -> Request | None:
        for middleware in self._filters:
            if (processed := middleware.get_processed_request(request, response)) is None:
                return None
            request = processed
        return request
