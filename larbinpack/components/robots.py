"""Fetch, cache and enforce each origin's robots.txt."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.settings import BaseSettings

from larbinpack.components.client.download import FIRST_BYTES
from larbinpack.components.dns import NoSuchName
from larbinpack.components.failures import explain
from larbinpack.components.handler import REACH, reach_from
from larbinpack.components.hosts import Hosts, now, one_per_crawler
from larbinpack.components.politeness import OWNED, Withdrawn
from larbinpack.components.private.slots import slot_name
from larbinpack.errors import FetchError, Reason
from larbinpack.frontier import robots
from larbinpack.frontier.clock import REST
from larbinpack.frontier.robots import Access, Rules
from larbinpack.urls.parse import Base, normalize, split

logger = logging.getLogger(__name__)

# Meta: do not stay queued for want of robots.txt. A "guess" fails as soon as its origin cannot be
# reached, and a "check" when the tries are used up.
IMPATIENT = "larbin_impatient"
TRIES_AFTER_A_STATUS = 5
CACHE_BYTES = 12 << 20
_BYTES_PER_ORIGIN, _BYTES_PER_RULE = 1500, 200
_FINAL = {Reason.BAD_CERTIFICATE, Reason.PRIVATE_ADDRESS}
_INHERITED = ("proxy", "proxy_headers", "download_handler", "bindaddress", REACH)


@dataclass(slots=True)
class Closed:
    """An origin whose robots.txt could not be had."""

    error: Exception
    retry_at: float
    tries: int
    exhausted: bool  # not worth waiting for any longer
    final: bool  # not worth keeping its URLs for

    def fails(self, request: Request) -> bool:
        match request.meta.get(IMPATIENT):
            case "guess":
                return explain(self.error).reason is not Reason.ROBOTS_UNAVAILABLE
            case "check":
                return self.exhausted
        return self.final


class _Known(NamedTuple):
    rules: Rules
    expires: float


class RobotsBook:
    """What is known of each origin's robots.txt."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._hosts, settings = crawler, Hosts.of(crawler), crawler.settings
        self._tokens = agents_of(settings)
        self._tries = max(2, settings.getint("RETRY_TIMES") + 1)
        self._known: OrderedDict[str, _Known] = OrderedDict()
        self._size = 0
        self._closed: OrderedDict[tuple[str, Any], Closed] = OrderedDict()
        self._fetching: dict[str, asyncio.Task[None]] = {}

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def rules(self, origin: str) -> Rules | None:
        known = self._known.get(origin)
        return known.rules if known else None

    def closed(self, origin: str, request: Request) -> Closed | None:
        # An address that a public page may not lead to is still open to a seed.
        return self._closed.get((origin, request.meta.get(REACH)))

    def verdict(self, origin: str, request: Request, at: float) -> Rules | Closed | None:
        """None means that robots.txt must be fetched first."""
        if (known := self._known.get(origin)) and at < known.expires:
            self._known.move_to_end(origin)
            return known.rules
        closed = self.closed(origin, request)
        return closed if closed and at < closed.retry_at else None

    async def fetch(self, origin: str, request: Request, *, owned: bool = False) -> None:
        """Get a verdict for ``origin``, on behalf of ``request``."""
        if (task := self._fetching.get(origin)) is None:
            task = self._fetching[origin] = asyncio.create_task(self._settle(origin, request, owned))
            task.add_done_callback(lambda _: self._fetching.pop(origin))
        await asyncio.shield(task)

    async def _settle(self, origin: str, request: Request, owned: bool) -> None:
        job, known = self._hosts.job, self._known.get(origin)
        if job and not known and (stored := (await job.recall("robots", [origin]))[0]):
            known = self._remember(origin, stored_rules(stored), stored["expires"])
        if known and now() < known.expires:
            return
        try:
            rules = await self._download(origin, request, owned)
        except (Withdrawn, CloseSpider):
            if not owned:
                raise
        except Exception as error:
            if known:  # RFC 9309, 2.4: an old copy stays in force while robots.txt is unreachable
                self._remember(origin, known.rules, now() + REST)
            else:
                self._close(origin, request, error)
        else:
            self._closed.pop((origin, request.meta.get(REACH)), None)
            expires = self._remember(origin, rules, now() + robots.LIFETIME).expires
            if rules.delay != (clock := self._hosts.clocks[slot_name(request)]).crawl_delay:
                self._hosts.slow_down(clock, rules.delay)
            if job:
                stored = {"rules": rules.patterns, "delay": rules.delay, "sitemaps": rules.sitemaps}
                job.note("robots", origin, stored | {"expires": expires})

    async def _download(self, origin: str, request: Request, owned: bool) -> Rules:
        url: str | None = origin + "/robots.txt"
        meta = {name: request.meta[name] for name in _INHERITED if name in request.meta}
        meta |= dict.fromkeys(["dont_obey_robotstxt", "is_robotstxt_request", "allow_offsite"], True)
        meta |= {"dont_redirect": True, "dont_retry": True, "dont_cache": bool(self.closed(origin, request))}
        meta |= {FIRST_BYTES: robots.MAX_BYTES + 1, "download_maxsize": 32 << 20}
        first = {OWNED: owned, "download_slot": slot_name(request)}
        for _ in range(1 + robots.MAX_REDIRECTS):
            assert url
            if (response := await self._get(url, meta | first)) is None:
                break
            location = response.headers.get("Location") if 300 <= response.status < 400 else None
            if not location or not (url := Base(url).resolve(location.decode(errors="replace"))):
                match robots.access_after(response.status):
                    case Access.RULES:
                        return robots.parse(response.body, self._tokens)
                    case Access.CLOSED:
                        problem = f"robots.txt answers {response.status}"
                        raise FetchError(Reason.ROBOTS_UNAVAILABLE, problem, status=response.status)
                break
            first = {}
            if REACH in meta:
                meta[REACH] = reach_from(response, meta[REACH])
        return Rules()

    async def _get(self, url: str, meta: dict[str, Any]) -> Response | None:
        stats = self._crawler.stats
        stats.inc_value("robotstxt/request_count")
        try:
            response = await self._crawler.engine.download_async(Request(url, NO_CALLBACK, meta=meta))
        except Exception as error:
            if isinstance(error, Withdrawn) or explain(error).reason is not Reason.IGNORED:
                raise
            return None  # a middleware of the project keeps robots.txt from being asked for
        stats.inc_value("robotstxt/response_count")
        stats.inc_value(f"robotstxt/response_status_count/{response.status}")
        return response

    def _close(self, origin: str, request: Request, error: Exception) -> None:
        earlier, reason = self.closed(origin, request), explain(error).reason
        tries = earlier.tries + 1 if earlier else 1
        final = reason in _FINAL or isinstance(error.__cause__, NoSuchName)
        exhausted = final or tries >= (
            TRIES_AFTER_A_STATUS if reason is Reason.ROBOTS_UNAVAILABLE else self._tries
        )
        # A copy, so that the traceback does not keep requests alive.
        kept = explain(error) if reason in _FINAL else copy.copy(error)
        retry_at = now() + (REST if exhausted else 2 ** (tries - 1))
        self._closed[origin, request.meta.get(REACH)] = Closed(kept, retry_at, tries, exhausted, final)
        if len(self._closed) > CACHE_BYTES // _BYTES_PER_ORIGIN:
            self._closed.popitem(last=False)
        self._crawler.stats.inc_value(f"robotstxt/unavailable/{reason}")
        logger.debug("No robots.txt from %s: %s", origin, explain(error))

    def _remember(self, origin: str, rules: Rules, expires: float) -> _Known:
        if earlier := self._known.pop(origin, None):
            self._size -= _size_of(earlier.rules)
        self._size += _size_of(rules)
        while self._size > CACHE_BYTES and self._known:
            self._size -= _size_of(self._known.popitem(last=False)[1].rules)
        known = self._known[origin] = _Known(rules, expires)
        return known


def agents_of(settings: BaseSettings) -> frozenset[str]:
    """The names that we answer to, in robots.txt and in meta robots."""
    return robots.product_tokens(settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"] or "")


def stored_rules(note: dict[str, Any]) -> Rules:
    return Rules([(pattern, allowed) for pattern, allowed in note["rules"]], note["delay"], note["sitemaps"])


def _size_of(rules: Rules) -> int:
    texts = [*(pattern for pattern, _ in rules.patterns), *rules.sitemaps]
    return _BYTES_PER_ORIGIN + _BYTES_PER_RULE * len(texts) + sum(map(len, texts))


class RobotsMiddleware:
    """Refuses what robots.txt forbids, and everything while it cannot be had (RFC 9309).

    Our scheduler fetches robots.txt before it hands out a page, so only other requests wait here.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._hosts = crawler, Hosts.of(crawler)
        self.book = RobotsBook.of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        if request.meta.get("dont_obey_robotstxt") or not (url := normalize(request.url)):
            return
        origin, path = split(url)
        while not isinstance(verdict := self.book.verdict(origin, request, now()), Rules):
            if verdict is None:
                await self.book.fetch(origin, request)
            elif verdict.exhausted or verdict.fails(request):
                raise copy.copy(verdict.error)
            else:
                await asyncio.sleep(verdict.retry_at - now())
        if verdict.delay and verdict.delay > (clock := self._hosts.clocks[slot_name(request)]).crawl_delay:
            self._hosts.slow_down(clock, verdict.delay)
        if pattern := verdict.forbidding(path):
            self._crawler.stats.inc_value("robotstxt/forbidden")
            raise FetchError(Reason.FORBIDDEN_ROBOTS, f"Disallow: {pattern}")
