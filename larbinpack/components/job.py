"""The job: a crawl's store, its frontier, and all that waits for the next commit."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextvars import Context
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import orjson
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from larbinpack.components.crew import Crew, RedisCrew
from larbinpack.components.hosts import Hosts, now, one_per_crawler, options_of, shared_by
from larbinpack.components.keys import Keys
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.private import engine
from larbinpack.errors import FetchError, JobError
from larbinpack.frontier.queues import Frontier
from larbinpack.frontier.shard import Offer, Saved, Shard
from larbinpack.options import Options
from larbinpack.seen.classic import ClassicTable
from larbinpack.seen.table import BitTable, Logs, SeenTable
from larbinpack.stores.base import Args, Batch, Outage, Store, T
from larbinpack.stores.sqlite import FILE_NAME, SqliteStore

logger = logging.getLogger("larbinpack")

FIRST_STAGE = 1_000_000
SENT_CACHE = 200_000
OUTAGE_GRACE = 5.0  # how long a crawl that is closing waits for its store


class Output(Protocol):
    async def flush(self) -> None:
        """Return once all that was written before the call would survive a kill. May raise JobError."""


def runs_larbin_job(settings: BaseSettings) -> bool:
    """Whether the scheduler is ours, or a subclass of it."""
    return bool(getattr(load_object(settings["SCHEDULER"]), "runs_larbin_job", False))


def seen_table(options: Options, shards: int, name: str, logs: Logs) -> SeenTable:
    if (options.seen if name == "urls" else options.dedup) == "classic":
        return ClassicTable(name, logs)
    return BitTable(name, logs, FIRST_STAGE // shards)


class Job:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self.options = crawler, options_of(crawler)
        self.hosts = Hosts.of(crawler)
        # Beside another scheduler, the job only keeps the seen tables, and commits at the end.
        self.is_scheduled = runs_larbin_job(crawler.settings)
        self.store = self._open_store()
        self.frontier = Frontier(self.hosts.clocks, self.options.ram_urls)
        self.crew = RedisCrew(self) if self.store.shared else Crew(self)
        try:
            self.resumed = self._check_identity()
            if not self.store.shared:
                self.take_up(0, self.store.load(0))
        except (JobError, Outage) as error:
            self.store.close()
            raise JobError(str(error)) from None
        self.batch, self.committing = Batch(), Batch()
        self.outputs: list[Output] = []
        self.before_commit: list[Callable[[], None]] = []
        self.on_failure: list[Callable[[FetchError], None]] = []
        self.on_end: list[Callable[[], Awaitable[None]]] = []  # once the crawl has stopped and is committed
        self.on_reset: list[Callable[[], None]] = []
        self.counts: defaultdict[str, int] = defaultdict(int)  # added to the stats at each commit
        self.activity = 0  # rises with every request that is queued, mailed or acknowledged
        self.failure: str | None = None
        self.exits_with_error = False
        self.outage: str | None = None
        self.tests_seen = True  # False when the project has a dupefilter of its own
        self.keeps_history = self.store.durable and self.options.history
        self._sent: set[tuple[int, int | None]] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._committed: list[asyncio.Future[None]] = []

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    @classmethod
    def abandon(cls, crawler: Crawler) -> None:
        """Let go of the store of a crawl that is not going to start."""
        if job := shared_by(crawler).get(cls):
            job.store.close()

    def _open_store(self) -> Store:
        options, settings, spider = self.options, self.crawler.settings, self.crawler.spidercls
        if options.frontier == "redis":
            from larbinpack.stores.redis import RedisStore

            if not self.is_scheduled:
                raise JobError("LARBIN_FRONTIER = 'redis' needs larbinpack's scheduler: remove SCHEDULER")
            if "classic" in (options.seen, options.dedup):
                raise JobError("the classic tables cannot be divided between Redis workers")
            name = getattr(self.crawler.spider or spider, "name", "")
            return RedisStore(settings, options.job or name, name)
        jobdir = os.fspath(settings["JOBDIR"] or "")
        if jobdir and self.is_scheduled and Path(jobdir, "requests.queue").exists():
            raise JobError(
                f"JOBDIR {jobdir} belongs to Scrapy's own scheduler:"
                " finish that job without larbinpack, or name a new JOBDIR"
            )
        if jobdir and not Path(jobdir, FILE_NAME).exists() and Path(jobdir, f"{FILE_NAME}-wal").exists():
            raise JobError(
                f"JOBDIR {jobdir} is damaged ({FILE_NAME} is missing): restore it, or start a new job"
            )
        return SqliteStore.for_crawl(jobdir)

    def _check_identity(self) -> bool:
        """Say whether the job has run before. Its tables mean nothing to another spider or hash."""
        identity = {
            "the spider": getattr(self.crawler.spider or self.crawler.spidercls, "name", ""),
            "LARBIN_SEEN": self.options.seen,
        }
        stored = self.store.fact("identity")
        for name, value in (stored or {}).items():
            if identity[name] != value:
                raise JobError(
                    f"the job in {self.store.place} was started with {name} {value!r}, not {identity[name]!r}"
                )
        self.crew.check()
        self.identity = identity
        return stored is not None

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.crawler, self.options, trims_urls=isinstance(self.crawler.spider, LinkSpider))

    def take_up(self, number: int, saved: Saved) -> Shard:
        def table(name: str, logs: Logs) -> SeenTable:
            return seen_table(self.options, self.store.shards, name, logs)

        shard = self.frontier.shards[number] = Shard(number, saved, table, now())
        return shard

    # Requests

    def shard_for(self, lane: str) -> Shard | None:
        """The shard that a lane belongs to, if this process owns it."""
        return self.frontier.shards.get(self.store.shard_of(lane))

    def may_send(self, lane: str) -> bool:
        return not self.outage and self.store.may_send(self.store.shard_of(lane))

    def has_seen(self, lane: str, key: int) -> bool:
        """True is certain. False may only mean that another worker knows."""
        shard = self.shard_for(lane)
        return key in shard.urls if shard else (key, None) in self._sent

    def mark_seen(self, lane: str, key: int) -> None:
        if shard := self.shard_for(lane):
            shard.urls.add(key)

    def offer(self, offer: Offer) -> bool:
        """Queue a request unless it is known to be seen."""
        number = self.store.shard_of(offer.lane)
        if (shard := self.frontier.shards.get(number)) is None:
            return self._mail(number, offer)
        if (record := shard.admit(offer)) is None:
            return False
        self.frontier.add(shard, offer.lane, record, offer.priority, offer.urgent)
        self.counts["scheduler/enqueued"] += 1
        self.activity += 1
        return True

    def _mail(self, shard: int, offer: Offer) -> bool:
        if offer.key is None:
            offer = offer._replace(key=int.from_bytes(os.urandom(16), signed=True))  # mail may come twice
        elif not (offer.passes or offer.force):
            if (offer.key, offer.level) in self._sent:
                return False
            if len(self._sent) >= SENT_CACHE:
                self._sent.clear()
            self._sent.add((offer.key, offer.level))
        self.batch.mail.setdefault(shard, []).append(offer)
        self.activity += 1
        return True

    def reset(self) -> None:
        """Forget all that is not committed. Requests under way will not be acknowledged."""
        self.frontier = Frontier(self.hosts.clocks, self.options.ram_urls)
        self.batch, self.committing = Batch(), Batch()
        self._sent.clear()
        self.activity += 1
        for listener in self.on_reset:
            listener()

    # Notes: small facts by table and key, stored with the next commit

    def note(self, table: str, key: str, value: Any) -> None:
        self.batch.notes.setdefault(table, {})[key] = orjson.dumps(value)

    async def recall(self, table: str, keys: Sequence[str]) -> list[Any]:
        fresh = self._fresh_notes(table, keys)
        stored = await self.ask(self.store.recall, table, keys)
        fresh |= self._fresh_notes(table, keys)
        values = (fresh.get(key, value) for key, value in zip(keys, stored, strict=True))
        return [value and orjson.loads(value) for value in values]

    def _fresh_notes(self, table: str, keys: Iterable[str]) -> dict[str, bytes]:
        tables = [batch.notes[table] for batch in (self.committing, self.batch) if table in batch.notes]
        return {key: notes[key] for notes in tables for key in keys if key in notes}

    def failed(self, error: FetchError) -> None:
        """Record that a URL gave no page."""
        self.counts[f"larbin/error/{error.reason}"] += 1
        for listener in self.on_failure:
            listener(error)

    async def committed(self) -> None:
        """Return when all that has happened so far is in the store."""
        self._committed.append(waiter := asyncio.get_running_loop().create_future())
        await waiter

    def take_waiters(self) -> list[asyncio.Future[None]]:
        waiters, self._committed = self._committed, []
        return waiters

    # Running

    async def ask(self, method: Callable[[*Args], T], *args: *Args, store: Store | None = None) -> T:
        """Call the store, waiting out any outage. The crawl is paused meanwhile."""
        closing_since = None
        while True:
            try:
                answer = await (store or self.store).call(method, *args)
            except Outage as error:
                if not self.outage:
                    logger.warning("The crawl is paused: %s. Nothing is lost.", error)
                self.outage = str(error)
                if engine.is_closing(self.crawler):
                    closing_since = closing_since or time.monotonic()
                    if time.monotonic() > closing_since + OUTAGE_GRACE:
                        raise JobError(str(error)) from None
                await asyncio.sleep(0.5)
            else:
                if self.outage:
                    logger.warning("%s is back, and the crawl goes on.", self.store.place)
                    self.outage = None
                return answer

    def wake(self) -> None:
        engine.wake(self.crawler)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something in the background, for no request in particular. An exception stops the crawl."""
        task = asyncio.get_running_loop().create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()

    def fail(self, error: BaseException) -> None:
        """Stop the crawl, and commit nothing more: what was not acknowledged stays queued."""
        if self.failure:
            return
        self.failure = str(error) if isinstance(error, JobError | OSError) else repr(error)
        logger.error(
            "Stopping: %s", self.failure, exc_info=None if isinstance(error, JobError | OSError) else error
        )
        self.exits_with_error = True
        self.stop_fast("job_error", error=True)

    def stop_fast(self, reason: str, *, error: bool = False) -> None:
        closing = self.crawler.engine.close_spider_async(reason=reason, mode="fast", error=error)
        self._stopping = asyncio.get_running_loop().create_task(closing, context=Context())
