"""Keep a crawl's background work going, pause it while its store is away, and stop it on an error.

The first failure and the first exit code are the ones that count. After a failure nothing more is committed.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, Protocol

from larbinpack.errors import JobError
from larbinpack.stores.base import Args, Outage, Store, T

logger = logging.getLogger("larbinpack")

OUTAGE_GRACE = 5.0  # how long a crawl that is closing waits for its store


class Engine(Protocol):
    """What asks the crawl for its next request, and closes it."""

    def is_closing(self) -> bool: ...

    def is_interrupted(self) -> bool:
        """Whether it was told to stop from outside, as by Ctrl-C."""

    def is_idle(self) -> bool: ...

    def wake(self) -> None:
        """Ask for requests again, soon."""

    def hold_open(self, is_held: bool) -> None:
        """While held, the engine does not close its pipelines."""

    def stop(self, reason: str) -> None:
        """Close, dropping the downloads that are under way."""


class Stats(Protocol):
    def get_value(self, key: str, default: Any = None) -> Any: ...

    def set_value(self, key: str, value: Any) -> None: ...

    def inc_value(self, key: str, count: int = 1) -> None: ...


class Supervisor:
    def __init__(self, engine: Engine, stats: Stats) -> None:
        self.engine, self.stats = engine, stats
        self.counts: defaultdict[str, int] = defaultdict(int)  # added to the stats at each commit
        self.on_stop: list[Callable[[], None]] = []
        self.failure: str | None = None
        self.outage: str | None = None  # of the store
        self.exit_code = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def call(self, store: Store, method: Callable[[*Args], T], *args: *Args) -> T:
        """Call a store, waiting out any outage. The crawl is paused meanwhile."""
        closing_since = None
        while True:
            try:
                answer = await store.call(method, *args)
            except Outage as error:
                if not self.outage:
                    logger.warning("The crawl is paused: %s. Nothing is lost.", error)
                self.outage = str(error)
                if self.engine.is_closing():
                    closing_since = closing_since or time.monotonic()
                    if time.monotonic() > closing_since + OUTAGE_GRACE:
                        raise JobError(str(error)) from None
                await asyncio.sleep(0.5)
            else:
                if self.outage:
                    logger.warning("%s is back, and the crawl goes on.", store.place)
                    self.outage = None
                return answer

    def spawn(self, work: Coroutine[Any, Any, None], context: Context | None = None) -> asyncio.Task[None]:
        """Run something in the background, for no request in particular. An exception stops the crawl."""
        task = asyncio.get_running_loop().create_task(work, context=Context() if context is None else context)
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
        if not self.failure:
            is_expected = isinstance(error, JobError | OSError)
            self.failure = str(error) if is_expected else repr(error)
            logger.error("Stopping: %s", self.failure, exc_info=None if is_expected else error)
            self.exit_with(1)
            self.stop("job_error")

    def exit_with(self, code: int) -> None:
        self.exit_code = self.exit_code or code

    def stop(self, reason: str) -> None:
        for listener in self.on_stop:
            listener()
        self.engine.stop(reason)
