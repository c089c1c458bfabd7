"""What only the status server shows: counts over time, page sizes and the latest URLs."""

from bisect import bisect_left
from collections import defaultdict, deque
from functools import partial
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from larbinpack.errors import FetchError
from larbinpack.job.in_flight import current_flight
from larbinpack.job.job import Job
from larbinpack.job.timing import now
from larbinpack.monitor.listing import Listed
from larbinpack.monitor.monitor import Monitor
from larbinpack.monitor.status import Status
from larbinpack.monitor.wording import printable
from larbinpack.monitor.workers import WorkerStatuses
from larbinpack.net.messages import Fetched

STEPS = {"second": 1, "minute": 60, "hour": 3600}
POINTS = 120
SIZE_BOUNDS = [1000 * kilobytes for kilobytes in (1, 3, 10, 30, 100, 300, 1000, 3000)]
RECENT = 15


class Series:
    """Pages and bytes in each of the latest steps of time."""

    def __init__(self, step: int) -> None:
        self._step = step
        self._bins: dict[int, tuple[float, float]] = {}

    def add(self, since: float, until: float, pages: int, size: int) -> None:
        """Spread the counts over their time, as samples and steps do not keep pace."""
        step, last = self._step, int(until // self._step)
        for number in range(max(int(since // step), last - POINTS), last + 1):
            share = (min(until, (number + 1) * step) - max(since, number * step)) / (until - since)
            before = self._bins.get(number, (0, 0))
            self._bins[number] = before[0] + pages * share, before[1] + size * share
        if len(self._bins) > 3 * POINTS:
            self._bins = {number: each for number, each in self._bins.items() if number > last - 2 * POINTS}

    def until(self, end: float) -> dict[str, list[float]]:
        last = int(end // self._step)
        bins = [self._bins.get(number, (0, 0)) for number in range(last - POINTS + 1, last + 1)]
        return {"pages": [round(pages, 1) for pages, _ in bins], "bytes": [round(size) for _, size in bins]}


class Activity:
    def __init__(self, crawler: Crawler, job: Job, monitor: Monitor, workers: WorkerStatuses) -> None:
        self._workers = workers
        self._lag = 3 if job.store.has_workers else 1  # until every worker's count of a second is in
        self._series = {name: Series(step) for name, step in STEPS.items()}
        self._counted: dict[tuple[str, float], Status] = {}
        self._sizes, self._total_size = [0] * (len(SIZE_BOUNDS) + 1), 0
        self._recent: deque[tuple[float, str, int | str, int | None, Any]] = deque(maxlen=RECENT)
        monitor.on_sample.append(self._sampled)
        # For a page that is open when the crawl ends, and can then ask nothing more.
        self.latest_failures: defaultdict[str, deque[dict[str, Any]]] = defaultdict(
            partial(deque, maxlen=RECENT)
        )
        job.gaps.on_failure.append(self._failed)
        job.gaps.on_failed_try.append(self._try_failed)
        if job.has_links:
            crawler.signals.connect(self._scraped, signals.item_scraped)
        else:
            crawler.signals.connect(self._received, signals.response_received)

    def _scraped(self) -> None:
        if (flight := current_flight.get()) and flight.page is not None and flight.page.fetched:
            self._add(flight.page.fetched, flight.page.get("title"))

    def _received(self, response: Response, request: Request) -> None:
        if "is_robotstxt_request" not in request.meta:
            self._add(response, None)

    def _add(self, response: Response | Fetched, title: Any) -> None:
        size = len(response.body)
        self._sizes[bisect_left(SIZE_BOUNDS, size)] += 1
        self._total_size += size
        self._recent.append((now(), response.url, response.status, size, title))

    def _failed(self, error: FetchError) -> None:
        self._recent.append((now(), error.url, error.reason.value, None, error.detail))
        row = Listed(
            error.url, error.referrer, error.reason, error.status, printable(error.detail), seed=error.seed
        )
        self.latest_failures[error.reason.value].append(row._asdict())

    def _try_failed(self, error: FetchError) -> None:
        self._recent.append(
            (now(), error.url, error.reason.value, None, f"{error.detail}; it will be tried again")
        )

    def _sampled(self, _: Status) -> None:
        for each in self._workers.present():
            before = self._counted.get(key := (each["worker"], each["started"]))
            self._counted[key] = each
            if before and each["at"] > before["at"]:
                pages, size = each["pages"] - before["pages"], each["bytes"] - before["bytes"]
                for series in self._series.values():
                    series.add(before["at"], each["at"], pages, size)

    def figures(self, at: float) -> dict[str, Any]:
        return {
            "series": {name: series.until(at - self._lag) for name, series in self._series.items()},
            "sizes": {"bounds": SIZE_BOUNDS, "counts": self._sizes, "total": self._total_size},
            "recent": [
                {"at": at, "url": printable(url), "outcome": outcome, "bytes": size}
                | {"text": printable(str(text or ""))}
                for at, url, outcome, size, text in reversed(self._recent)
            ],
        }
