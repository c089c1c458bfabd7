"""What a crawler's components share about its hosts: their clocks and their addresses."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast
from urllib.request import getproxies

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.reactor import is_reactor_installed

from larbinpack.components.dns import Resolver
from larbinpack.components.private.slots import Slots
from larbinpack.errors import JobError
from larbinpack.frontier.clock import Clocks, HostClock, Pace
from larbinpack.frontier.shard import home_of
from larbinpack.options import Options

if TYPE_CHECKING:
    from larbinpack.components.job import Job

T = TypeVar("T")
TIDY_EVERY = 2.0
_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """The time of day, which can be stored, but counted on a clock that nobody can set."""
    return _EPOCH + time.monotonic()


def shared_by(crawler: Crawler) -> dict[object, Any]:
    return cast("dict[object, Any]", vars(crawler).setdefault("larbinpack", {}))


def one_per_crawler(crawler: Crawler, kind: Callable[[Crawler], T]) -> T:
    shared = shared_by(crawler)
    if kind not in shared:
        shared[kind] = kind(crawler)
    return cast("T", shared[kind])


def options_of(crawler: Crawler) -> Options:
    return one_per_crawler(crawler, _read_options)


def _read_options(crawler: Crawler) -> Options:
    return Options.from_settings(crawler.settings)


def has_own_components(crawler: Crawler, setting: str) -> bool:
    """Whether a list of components holds any that are neither Scrapy's nor ours."""
    return any(
        order is not None and not getattr(name, "__module__", name).startswith(("scrapy.", "larbinpack."))
        for name, order in crawler.settings.getwithbase(setting).items()
    )


class Hosts:
    def __init__(self, crawler: Crawler) -> None:
        options, settings = options_of(crawler), crawler.settings
        # CrawlerProcess installs its reactor only after the add-ons are loaded.
        has_asyncio = (
            is_asyncio_available()
            if is_reactor_installed()
            else "asyncio" in str(settings["TWISTED_REACTOR"])
        )
        if settings.getbool("TWISTED_REACTOR_ENABLED") and not has_asyncio:
            raise JobError(
                "larbinpack needs Scrapy's default asyncio reactor: remove the TWISTED_REACTOR setting"
            )
        self.slots = Slots(crawler)
        self.clocks = Clocks(self._pace_of, options.ip_delay, options.max_wait)
        self.resolver = Resolver(settings)
        self.job: Job | None = None  # set when our scheduler is in use
        self._keeps_slots = settings.getbool("AUTOTHROTTLE_ENABLED")
        self._tidy_at = 0.0
        # A lookup would give away what a proxy hides, and any middleware may set one: when in doubt,
        # the first request that is sent settles it.
        proxies = settings.getbool("HTTPPROXY_ENABLED") and getproxies().keys() & {"http", "https"}
        in_doubt = proxies or has_own_components(crawler, "DOWNLOADER_MIDDLEWARES")
        self._direct: bool | None = None if in_doubt else True
        crawler.signals.connect(self.resolver.close, signals.engine_stopped)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def may_look_up_early(self, request: Request) -> bool:
        return bool(self._direct) and not request.meta.get("proxy")

    async def locate(self, clock: HostClock, host: str | None) -> None:
        """Give the clock the address that a request goes to. ``host`` is None behind a proxy."""
        self._direct = host is not None and self._direct is not False
        answer = host and (self.resolver.cached(host) or await self.resolver.lookup(host))
        clock.address = answer.addresses[0] if answer and answer.addresses else ""

    def changed(self, clock: HostClock, *, lasting: bool = False) -> None:
        """Tell the scheduler that a clock has moved; with ``lasting``, in a way worth storing."""
        if self.job and (lane := self.job.frontier.lanes.get(clock.name)):
            self.job.frontier.touch(lane)
            if lasting:
                self.job.frontier.save_clock(lane)
            self.job.wake()

    def slow_down(self, clock: HostClock, crawl_delay: float) -> None:
        clock.crawl_delay = crawl_delay
        self.clocks.review(clock, now())
        self.changed(clock, lasting=True)

    def tidy(self, at: float) -> None:
        if at >= self._tidy_at:
            self._tidy_at = at + TIDY_EVERY
            in_use = self.job.frontier.lanes if self.job else {}
            for name in self.clocks.forget_idle(at, in_use.__contains__):
                if not self._keeps_slots:
                    self.slots.forget(name)

    def _pace_of(self, name: str) -> Pace:
        return self.slots.pace(name) if name == home_of(name) else Pace(0, 1 << 30)
