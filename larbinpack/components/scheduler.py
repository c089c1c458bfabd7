"""Larbin's four queues as a Scrapy scheduler."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Self

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.exceptions import DontCloseSpider
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from larbinpack.components.dispatch import Dispatcher, lane_after_delay
from larbinpack.components.dupefilter import BitTableDupeFilter
from larbinpack.components.feeds import Feeds
from larbinpack.components.hosts import now
from larbinpack.components.job import Job
from larbinpack.components.lifetime import Lifetime
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.outcomes import Outcomes
from larbinpack.components.politeness import PolitenessMiddleware
from larbinpack.components.private import engine
from larbinpack.components.private.signals import speed_up_signals
from larbinpack.components.private.slots import slot_name
from larbinpack.components.records import Records
from larbinpack.components.robots import RobotsMiddleware
from larbinpack.components.tickets import Ticket, current_ticket
from larbinpack.errors import JobError
from larbinpack.frontier.shard import Offer, Queue
from larbinpack.seen.table import BitTable
from larbinpack.urls.key import variant

MOST_PRIORITY = 1 << 50


class FourQueueScheduler(BaseScheduler):
    """Hands out only requests whose host is due, and keeps each until its outcome is recorded."""

    supports_skip_dupefilter_once = True
    runs_larbin_job = True

    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self.job = crawler, Job.of(crawler)
        self.vet: Callable[[Request], Awaitable[None]] | None = None
        self.counts = self.job.counts
        self._feeds = Feeds.of(crawler)
        self._lifetime = Lifetime.of(crawler)
        self._cycle = self._lifetime.cycle
        self.df: BaseDupeFilter = build_from_crawler(
            load_object(crawler.settings["DUPEFILTER_CLASS"]), crawler
        )
        # Our own dupefilter's test is made by the shard's owner, who may be another worker.
        self.job.tests_seen = type(self.df).request_seen is BitTableDupeFilter.request_seen
        self._starts = _StartKeys()
        self._handed_out: Ticket | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = 0.0
        self._restarts = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        crawler, job = self.crawler, self.job
        self.spider = spider
        self.vet = spider.vet if isinstance(spider, LinkSpider) else None
        self._gate = crawler.get_downloader_middleware(PolitenessMiddleware)
        robots = crawler.get_downloader_middleware(RobotsMiddleware)
        self._records = Records(spider, job.store, job.options.ram_urls)
        self._dispatcher = Dispatcher(job, self._records, robots.book if robots else None)
        self._outcomes = Outcomes.of(crawler)
        runner = engine.Runner(crawler, self, job.hosts.slots, is_paced=self._gate is not None)
        if job.store.durable or isinstance(spider, LinkSpider):
            runner.cancel_scraping_on_stop()
        speed_up_signals(crawler)
        crawler.signals.connect(self._stay_open, signals.spider_idle)
        job.on_reset.append(lambda: None if engine.is_closing(crawler) else self._start_again())
        self._outcomes.open()
        self._feeds.attach()
        self._lifetime.begin()
        return self.df.open()

    def close(self, reason: str) -> Deferred[None]:
        async def end() -> None:
            await self._lifetime.end(reason)
            if closing := self.df.close(reason):
                await closing.asFuture(asyncio.get_running_loop())

        if self._alarm:
            self._alarm.cancel()
        return deferred_from_coro(end())

    def __len__(self) -> int:
        return sum(sum(shard.lengths) for shard in self.job.frontier.shards.values())

    # In

    def enqueue_request(self, request: Request) -> bool:
        """Queue a request. False means that it was seen before, and the engine drops it."""
        job, ticket, home = self.job, current_ticket.get(), slot_name(request)
        replaces = ticket if ticket and ticket.successor is request else None
        key = None
        if request.meta.pop("skip_dupefilter_once", False) or (replaces and self._comes_back(request)):
            pass
        elif request.dont_filter:
            is_start = not ticket and request.meta.get("is_start_request")
            if is_start and job.store.durable and not request.meta.get("larbin_every_run"):
                key = self._starts.next_key(job.keys.of_request(request))
        elif job.tests_seen:
            key = job.keys.of_request(request)
        elif self.df.request_seen(request):
            return self._drop(request)
        if key is not None and job.has_seen(home, key):
            return self._drop(request)
        try:
            record = self._records.encode(request)
        except JobError as error:
            job.fail(error)
            return False
        urgent = replaces.entry.queue < Queue.DISK if replaces else request.priority > 0
        priority = max(-MOST_PRIORITY, min(request.priority, MOST_PRIORITY))
        job.counts["scheduler/enqueued/memory" if record[:1] == b"R" else "scheduler/enqueued/disk"] += 1
        return job.offer(Offer(lane_after_delay(home, request), key, record, priority, urgent))

    def _comes_back(self, request: Request) -> bool:
        """Whether a redirect leads into its own chain, as a page does that sets a cookie first."""
        keys = self.job.keys
        chain = request.meta.get("redirect_urls", ())
        return bool(chain) and keys.of_url(request.url) in map(keys.of_url, chain)

    def _drop(self, request: Request) -> bool:
        self.df.log(request, self.spider)
        return False

    def _start_again(self) -> None:
        """The start requests may have been among what was forgotten."""

        async def restart() -> None:
            await engine.start_again(self.crawler)
            self._restarts -= 1

        self._starts = _StartKeys()
        self._restarts += 1
        self.job.spawn(restart())

    # Out

    def next_request(self) -> Request | None:
        """A request whose host is due. On None the engine waits, and is woken when one is."""
        job = self.job
        if self._cycle.is_stalled:
            return None
        try:
            self._handed_out = ticket = self._dispatcher.next_ticket()
        except JobError as error:
            job.fail(error)
            return None
        if job.frontier.hungry:
            self._cycle.nudge()
        if ticket is None:
            self._set_alarm()
            return None
        job.counts["scheduler/dequeued"] += 1
        job.counts[
            "scheduler/dequeued/memory" if ticket.entry.record[:1] == b"R" else "scheduler/dequeued/disk"
        ] += 1
        return ticket.request

    def next_ticket(self) -> Ticket | None:
        if (request := self.next_request()) is None:
            return None
        ticket, self._handed_out = self._handed_out, None
        assert ticket
        ticket.request = request  # a subclass may have replaced it
        return ticket

    def _set_alarm(self) -> None:
        due, at = self.job.frontier.next_due(), now()
        if due is not None and due > at and not at < self._alarm_at <= due:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at = due
            self._alarm = asyncio.get_running_loop().call_later(due - at, self._ring)
        elif due is not None and due <= at and self._dispatcher.has_room:
            self.job.wake()

    def _ring(self) -> None:
        self._alarm_at = 0.0
        self.job.wake()

    def downloaded(self, ticket: Ticket) -> None:
        clock = ticket.lane.clock
        ticket.downloading = False
        self._dispatcher.downloads -= 1
        if self._gate:
            self._gate.end_turn(ticket.request)
        if ticket.expected:  # it never came to the gate
            clock.expected -= 1
            if self._gate or ticket.refusal:
                self.job.hosts.clocks.unbook(clock)
            else:
                clock.last, clock.booked, clock.pace = now(), 0.0, self.job.hosts.slots.pace(clock.name)
        ticket.frontier.touch(ticket.lane)
        self.job.wake()

    def finished(self, ticket: Ticket, outcome: Response | Request | Failure | None) -> None:
        """Acknowledge a request that has an outcome. Any other stays queued."""
        job, frontier = self.job, ticket.frontier
        acknowledged = outcome is not None and frontier is job.frontier
        if acknowledged:
            if isinstance(outcome, Failure):
                self._outcomes.download_failed(ticket.request, outcome)
            frontier.done(ticket.lane, ticket.entry)
            self._records.release(ticket.entry.record)
            job.activity += 1
        elif ticket.withdrawn:
            frontier.put_back(ticket.lane, ticket.entry)
        actions, ticket.at_end = ticket.at_end or (), None
        for action in actions:
            action(acknowledged)

    # The end

    def has_pending_requests(self) -> bool:
        """False lets the engine close, though requests may be left on hosts that were set aside."""
        frontier = self.job.frontier
        return frontier.has_work(now()) or bool(self._cycle.has_work or self._restarts or frontier.hungry)

    def _stay_open(self) -> None:
        job = self.job
        if job.options.keep_open or not job.crew.finished:
            raise DontCloseSpider
        if not job.store.durable and not job.frontier.giving_up and len(self):
            # Nothing will resume this crawl, so what was set aside must fail in the open.
            job.frontier.give_up()
            self._cycle.look_again()
            job.wake()
            raise DontCloseSpider


class _StartKeys:
    """Keys for start requests that skip the dupefilter: the second equal one is another request."""

    def __init__(self) -> None:
        self._met = BitTable("starts", {}, 100_000)
        self._repeats: Counter[int] = Counter()

    def next_key(self, key: int) -> int:
        if not self._met.add(first := variant(key, "start")):
            self._repeats[key] += 1
            return variant(first, self._repeats[key])
        self._met.changes()  # nothing of this table is stored
        return first
