"""Larbin's four queues as a Scrapy scheduler."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Self

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.exceptions import DontCloseSpider
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet.defer import Deferred

from larbinpack.errors import JobError
from larbinpack.frontier.shard import Offer
from larbinpack.job.in_flight import current_flight
from larbinpack.job.side_queues import host_queue_until
from larbinpack.job.timing import now
from larbinpack.plumbing import clear_if_full
from larbinpack.scrapy_ext import collector, hooks
from larbinpack.scrapy_ext.acknowledging import Acknowledger
from larbinpack.scrapy_ext.dupefilter import BitTableDupeFilter
from larbinpack.scrapy_ext.every_run import EveryRun
from larbinpack.scrapy_ext.feeds import Feeds
from larbinpack.scrapy_ext.media import forget_unacknowledged_files
from larbinpack.scrapy_ext.middlewares import DENIED
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.spider_state import LooseState, SpiderState
from larbinpack.scrapy_ext.starts import StartKeys
from larbinpack.scrapy_ext.unstorable import Unstorable, current_work
from larbinpack.stores.base import Outage
from larbinpack.urls.parse import host_of, split

MOST_PRIORITY = 1 << 50
SEEN_LATELY = 30_000  # most seen links are in menus, and these need no key


class FourQueueScheduler(BaseScheduler):
    """Hands out only requests whose host is due, and keeps each until its outcome is recorded."""

    supports_skip_dupefilter_once = True
    runs_larbin_job = True

    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self._project = crawler, project_of(crawler)
        self._run, self._job, self._counts = self._project.run, self._project.job, self._project.job.counts
        self.df: BaseDupeFilter = build_from_crawler(
            load_object(crawler.settings["DUPEFILTER_CLASS"]), crawler
        )
        # Our own dupefilter's test is made by the shard's owner, who may be another worker.
        self._tests_seen = type(self.df).request_seen is BitTableDupeFilter.request_seen
        self._starts, self._unstorable = StartKeys(self._job), Unstorable(self._run)
        self._taken: list[Request] | None = None  # during a call of a subclass's next_request
        self._seen_lately: set[str] = set()
        self._restarts: set[asyncio.Task[None]] = set()
        self._context = copy_context()
        self._loose_state: LooseState | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        crawler, job = self.crawler, self._job
        self.spider, self._feeds = spider, Feeds(crawler, self._starts.round)
        self._every_run = EveryRun(crawler, job, self._unstorable, self._project.slot_of, self._enqueue)
        self._acknowledger = Acknowledger(crawler, self._unstorable)
        if type(self).next_request is not FourQueueScheduler.next_request:
            self.next_request = partial(self._ask_subclass, self.next_request)  # type: ignore[method-assign]
        if job.store.has_folder:
            job.tables.before_commit.append(SpiderState(job, spider).save)
        if job.store.durable and not job.has_links:
            forget_unacknowledged_files(crawler, job)
        if job.store.has_folder and not job.has_links:
            self._loose_state = LooseState(job, spider)
            job.tables.before_commit.append(self._loose_state.save)
        job.queue.on_reset += [self._seen_lately.clear, self._start_again]
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._stay_open, signals.spider_idle)
        collector.slow_down()
        collector.keep_freed_memory()
        try:
            self._run.begin()
        except (JobError, Outage) as error:
            hooks.refuse_to_start(error)
        return self.df.open()

    def _opened(self) -> None:
        self._context = copy_context()  # in which a pipeline can await a Request

    def close(self, reason: str) -> Deferred[None]:
        async def end() -> None:
            collector.restore()
            if reason in ("finished", DENIED):
                self._starts.finish()
            await self._run.end(reason)
            if closing := self.df.close(reason):
                await closing.asFuture(asyncio.get_running_loop())

        return deferred_from_coro(end())

    def __len__(self) -> int:
        shards = self._job.queue.frontier.shards.values()
        return len(self._unstorable) + sum(sum(shard.lengths) for shard in shards)

    def enqueue_request(self, request: Request) -> bool:
        """Queue a request. False means that it was seen before, and the engine drops it."""
        is_start = bool(request.meta.get("is_start_request")) and not (
            current_flight.get() or current_work.get()
        )
        return self._every_run.takes(request, is_start=is_start) or self._enqueue(request)

    def _enqueue(self, request: Request) -> bool:
        job, flight, home = self._job, current_flight.get(), self._project.slot_of(request)
        cause = flight or current_work.get()
        replaces = cause is not None and cause.successor is request
        key = None
        if request.meta.pop("skip_dupefilter_once", False) or (replaces and self._comes_back(request)):
            pass
        elif request.dont_filter:
            is_start = not cause and request.meta.get("is_start_request")
            if is_start and job.store.durable and not request.meta.get("larbin_every_run"):
                key = self._starts.next_key(self._project.key_of(request))
        elif self._tests_seen:
            key = self._project.key_of(request)
        elif self.df.request_seen(request):
            return self._drop(request)
        if key is not None and (job.queue.has_seen(home, key) or key in self._unstorable.keys):
            return self._drop(request)
        try:
            record = self._project.records.encode(request)
        except JobError as error:
            self._counts["scheduler/unserializable"] += 1
            self._counts["scheduler/enqueued/memory"] += 1
            self._counts["scheduler/enqueued"] += 1
            self._unstorable.add(request, home, key, error)
            return True
        urgent = flight.entry.is_urgent if flight and replaces else request.priority > 0
        priority = max(-MOST_PRIORITY, min(request.priority, MOST_PRIORITY))
        self._counts["scheduler/enqueued/memory" if record[:1] == b"R" else "scheduler/enqueued/disk"] += 1
        host_queue = host_queue_until(home, now() + wait) if (wait := hooks.delay_left(request)) else home
        return job.queue.offer(Offer(host_queue, key, record, priority, urgent))

    def _has_seen(self, url: str) -> bool:
        if url in self._seen_lately:
            return True
        if is_seen := self._job.queue.has_seen(host_of(split(url + "/")[0]), self._job.keys.of_url(url)):
            clear_if_full(self._seen_lately, SEEN_LATELY)
            self._seen_lately.add(url)
        return is_seen

    def _comes_back(self, request: Request) -> bool:
        """Whether a redirect leads into its own chain, as a page does that sets a cookie first."""
        key_of = self._job.keys.of_url
        return key_of(request.url) in map(key_of, request.meta.get("redirect_urls", ()))

    def _drop(self, request: Request) -> bool:
        self.df.log(request, self.spider)
        return False

    def _start_again(self) -> None:
        """The start requests may have been among what was forgotten."""

        async def restart() -> None:
            async for output in await self.crawler.engine.scraper.spidermw.process_start() or ():  # type: ignore[union-attr]
                if isinstance(output, Request):
                    self.crawler.engine.crawl(output)

        if not self._job.supervisor.engine.is_closing():
            self._starts.start_over()
            self._restarts.add(task := self._job.supervisor.spawn(restart(), self._context.copy()))
            task.add_done_callback(self._restarts.discard)

    def next_request(self) -> Request | None:
        """A request whose host is due. On None the engine waits, and is woken when one is."""
        request = self._next_unstorable() or self._next_stored()
        if request and self._taken is not None:
            self._taken.append(request)
        return request

    def _next_unstorable(self) -> Request | None:
        if request := self._unstorable.pop():
            self._counts["scheduler/dequeued/memory"] += 1
            self._counts["scheduler/dequeued"] += 1
        return request

    def _next_stored(self) -> Request | None:
        if self._every_run.holds_queue or (flight := self._context.run(self._run.next_request)) is None:
            return None
        if self._loose_state:
            self._loose_state.begin()
        self._counts[f"scheduler/dequeued/{'memory' if flight.entry.record[:1] == b'R' else 'disk'}"] += 1
        request: Request = flight.target.subject
        flight.has_seen = self._has_seen if self._tests_seen else None
        self._acknowledger.follow(flight, request)
        return request

    def _ask_subclass(self, next_request: Callable[[], Request | None]) -> Request | None:
        """It may hand out a copy of the last request that it took from us, and pass over the others."""
        taken: list[Request] = []
        self._taken = taken
        request = next_request()
        self._taken = None
        if request and taken:
            original = request if request in taken else taken[-1]
            taken.remove(original)
            self._acknowledger.replace(original, request)
        for skipped in taken:
            self._acknowledger.skip(skipped)
        return request

    def has_pending_requests(self) -> bool:
        """False lets the engine close, though requests may be left on hosts that were set aside."""
        return bool(self._restarts or self._unstorable) or self._run.has_work()

    def _stay_open(self) -> None:
        if not self._run.may_end():
            raise DontCloseSpider
