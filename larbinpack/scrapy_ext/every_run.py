"""A start request with ``larbin_every_run``, such as a login, and the requests that complete it.

They wait in RAM, so no password is stored. They skip the seen test, and nothing leaves the job's queue
until they are done. A step leads to another by a redirect or a retry, or by a callback that gives no item:
through the only request that it yields, or through a form. After a form, only another goes on.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from scrapy import Request, signals
from scrapy.crawler import Crawler

from larbinpack.errors import JobError
from larbinpack.job.job import Job
from larbinpack.scrapy_ext.starts import START_IS_OVER
from larbinpack.scrapy_ext.unstorable import Unstorable, Work, current_work
from larbinpack.stores.tables import HAS_EVERY_RUN
from larbinpack.urls.parse import without_credentials

MOST_STEPS = 30
FIRST_MOMENT = 1.0  # for start() to yield one, in a job that has not recorded whether it does


@dataclass(slots=True)
class _Step:
    request: Request
    number: int
    is_past_form: bool
    yielded: list[Request] = field(default_factory=list)
    has_items: bool = False


class EveryRun:
    def __init__(
        self,
        crawler: Crawler,
        job: Job,
        unstorable: Unstorable,
        slot_of: Callable[[Request], str],
        enqueue: Callable[[Request], bool],
    ) -> None:
        self._job, self._unstorable, self._slot_of, self._enqueue = job, unstorable, slot_of, enqueue
        self._steps: dict[Work, _Step] = {}
        self._awaits_start = job.is_resumed and not job.has_links
        if self._awaits_start and not job.store.value(HAS_EVERY_RUN):
            asyncio.get_running_loop().call_later(FIRST_MOMENT, self.start_is_over)
        job.queue.on_reset.append(self._steps.clear)
        if job.store.durable and not job.has_links:
            crawler.signals.connect(self._scraped, signals.item_scraped)
            crawler.signals.connect(self.start_is_over, START_IS_OVER)

    @property
    def holds_queue(self) -> bool:
        return self._awaits_start or (bool(self._steps) and self._job.is_resumed)

    def start_is_over(self) -> None:
        self._awaits_start = False
        self._job.supervisor.engine.wake()

    def takes(self, request: Request, *, is_start: bool) -> bool:
        """What a step yields is held until its callback has ended, since only then is it known what it is."""
        if is_start and request.meta.get("larbin_every_run") and self._job.store.durable:
            self._job.tables.put_value(HAS_EVERY_RUN, True)
            self._awaits_start = False
            self._add(_Step(request, 1, request.method != "GET"))
            return True
        if step := self._steps.get(current_work.get()):  # type: ignore[arg-type]
            step.yielded.append(request)
        return step is not None

    def _add(self, step: _Step) -> None:
        work = self._unstorable.add(step.request, self._slot_of(step.request), None)
        work.when_answered = partial(self._answered, work)
        self._steps[work] = step

    def _scraped(self) -> None:
        if step := self._steps.get(current_work.get()):  # type: ignore[arg-type]
            step.has_items = True

    def _answered(self, work: Work) -> None:
        if not (step := self._steps.pop(work, None)):
            return
        if work.failure and not step.yielded and self._job.is_resumed:
            url = without_credentials(step.request.url)
            self._job.supervisor.fail(JobError(f"{url}, which every run needs, has failed ({work.failure})"))
        for request in step.yielded:
            if step.number < MOST_STEPS and (request is work.successor or _goes_on(step, request)):
                self._add(_Step(request, step.number + 1, step.is_past_form or request.method != "GET"))
            else:
                self._enqueue(request)
        self._job.supervisor.engine.wake()


def _goes_on(step: _Step, request: Request) -> bool:
    is_alone, is_form = len(step.yielded) == 1, request.method != "GET"
    if step.has_items:
        return False
    return is_alone and (is_form or request.dont_filter) if step.is_past_form else is_alone or is_form
