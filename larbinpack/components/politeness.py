"""The gate that every request passes on its way out: it waits until its host and address are due."""

from __future__ import annotations

import asyncio
import time
from email.utils import parsedate_to_datetime
from typing import NamedTuple, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from larbinpack.components.client.download import FILE_SIZE
from larbinpack.components.failures import UNREACHABLE, explain
from larbinpack.components.hosts import Hosts, now, options_of
from larbinpack.components.private.engine import is_closing
from larbinpack.components.private.slots import slot_name
from larbinpack.components.tickets import Ticket, current_ticket
from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.clock import HostClock, Outcome, outcome_of
from larbinpack.urls.parse import host_of, normalize, split

STALE = "larbin_stale"  # meta: the handler found a kept-alive connection closed, and will use a new one
OWNED = "larbin_owned"  # meta: send only while this worker owns the host, as for a scheduled request
LONGEST_RETRY_AFTER = 7 * 24 * 3600.0
RECHECK = 0.25  # waiters look this often whether the crawl is closing


class Withdrawn(IgnoreRequest):
    """The request was not sent after all, and stays queued."""


class _Turn(NamedTuple):
    clock: HostClock
    sent: float
    bytes_charged: float


class PolitenessMiddleware:
    """Enforces the delay and concurrency of each host, the delay of each address, and back-off.

    It belongs after the HTTP cache (at 950), so that a cached response uses up no turn.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._hosts = Hosts.of(crawler)
        self._clocks = self._hosts.clocks
        self._bandwidth = _Bandwidth(options_of(crawler).bandwidth)
        self._turns: dict[Request, _Turn] = {}
        self._turn_ended: dict[HostClock, asyncio.Event] = {}

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        url = normalize(request.url)
        if not (host := host_of(split(url)[0]) if url else urlparse_cached(request).hostname):
            return
        ticket = current_ticket.get()
        if ticket and ticket.request is request and ticket.expected:
            ticket.expected = False
            clock = ticket.lane.clock
        else:
            ticket, clock = None, self._clocks[slot_name(request)]
            clock.expected += 1
        try:
            await self._hosts.slots.wait_out_delay(request)
            await self._hosts.locate(clock, None if request.meta.get("proxy") else host)
            charged = await self._bandwidth.wait(self._crawler) if self._bandwidth.rate else 0.0
            sent = await self._wait_for_turn(clock, request, ticket)
        finally:
            clock.expected -= 1
            if clock.connections > 1 or not ticket:
                self._hosts.changed(clock)
        self._hosts.slots.get(clock.name)
        self._clocks.begin(clock, sent)
        self._turns[request] = _Turn(clock, sent, charged)
        if not ticket and (task := asyncio.current_task()):
            # Whoever awaits this request may cancel it, and then no method below is called.
            task.add_done_callback(lambda _: self.end_turn(request))

    def process_response(self, request: Request, response: Response) -> Response:
        outcome = outcome_of(response.status)
        pause = retry_after(response) if outcome is Outcome.BUSY else None
        self.end_turn(request, outcome, pause, len(response.body) + request.meta.get(FILE_SIZE, 0))
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if request not in self._turns:
            return None
        if request.meta.get(STALE) == "now":
            # Clients resend such a request at once. We do it after the delay, and it costs no retry.
            self.end_turn(request)
            return request.replace(meta=request.meta | {STALE: "before", "skip_dupefilter_once": True})
        unreachable = explain(exception).reason in UNREACHABLE
        self.end_turn(request, Outcome.UNREACHABLE if unreachable else Outcome.ANSWERED)
        return None

    def end_turn(
        self, request: Request, outcome: Outcome | None = None, pause: float | None = None, size: int = 0
    ) -> None:
        if (turn := self._turns.pop(request, None)) is None:
            return
        clock, at, meta = turn.clock, now(), request.meta
        clock.pace = self._hosts.slots.pace(clock.name)
        first_try = not (meta.get("retry_times") or meta.get("is_robotstxt_request"))
        self._clocks.end(clock, at, outcome, sent=turn.sent, first_try=first_try, retry_after=pause)
        if self._bandwidth.rate:
            self._bandwidth.settle(turn.bytes_charged, size + len(request.body))
        if waiters := self._turn_ended.pop(clock, None):
            waiters.set()
        self._hosts.changed(clock, lasting=clock.paused > at or clock.aside is not None)
        self._hosts.tidy(at)

    async def _wait_for_turn(self, clock: HostClock, request: Request, ticket: Ticket | None) -> float:
        job, reserved = self._hosts.job, False
        must_own = bool(job and (ticket or request.meta.get(OWNED)))
        while True:
            at = now()
            wait = max(clock.due, self._clocks.address_due(clock)) - at
            too_long = wait > 0 and self._clocks.is_too_long(clock, at)
            if job and must_own:
                stale = ticket and ticket.frontier is not job.frontier
                if too_long or stale or not job.may_send(clock.name) or is_closing(self._crawler):
                    if ticket:
                        ticket.withdrawn = True
                    raise Withdrawn
            if too_long:
                raise FetchError(Reason.SET_ASIDE, clock.aside or "")
            if clock.active >= clock.connections:
                await self._turn_ended.setdefault(clock, asyncio.Event()).wait()
            elif wait > 0:
                if not self._crawler.crawling and not job:
                    raise Withdrawn
                await asyncio.sleep(min(wait, RECHECK))
            elif job and job.store.shared and not reserved:
                reserved = True
                await job.crew.wait_for_shared_turn(clock)
            else:
                return at


def retry_after(response: Response) -> float | None:
    """The seconds that Retry-After asks for. A date is read against the server's own clock."""
    value, date = (response.headers.get(name) or b"" for name in (b"Retry-After", b"Date"))
    try:
        seconds = float(value)
    except ValueError:
        if (until := _timestamp(value)) is None:
            return None
        seconds = until - (_timestamp(date) or time.time())
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else None


def _timestamp(date: bytes) -> float | None:
    try:
        moment = parsedate_to_datetime(date.decode("latin-1"))
    except (ValueError, OverflowError):
        return None
    return moment.timestamp() if moment.tzinfo else moment.timestamp() - time.timezone


class _Bandwidth:
    """Larbin's limit: nothing is sent while we are overdrawn, and debt carries over.

    A response's size is known only afterwards, so each request is charged the recent average.
    """

    HEADERS = 600

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._paid_until = 0.0
        self._average = min(50_000.0, rate / 4)
        self._line = asyncio.Lock()

    async def wait(self, crawler: Crawler) -> float:
        async with self._line:
            while (debt := self._paid_until - now()) > 0 and not is_closing(crawler):
                await asyncio.sleep(min(debt, RECHECK / 10))
            self._paid_until = max(self._paid_until, now() - RECHECK) + self._average / self.rate
            return self._average

    def settle(self, charged: float, size: int) -> None:
        size += self.HEADERS
        self._paid_until += (size - charged) / self.rate
        self._average += (size - self._average) / 4
