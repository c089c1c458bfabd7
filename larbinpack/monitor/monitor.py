"""Take a crawl's status once a second, store it with the job, and pass it on. No page pays for this."""

from __future__ import annotations

import asyncio
import math
import os
import socket
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from filelock import BaseFileLock
from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.errors import Reason
from larbinpack.fetch.connectivity import Connectivity
from larbinpack.frontier.shard import LONGEST_SILENCE, Queue
from larbinpack.job.job import Job
from larbinpack.job.summing import INCOMPLETE
from larbinpack.job.timing import now
from larbinpack.monitor.destinations import destinations
from larbinpack.monitor.health import Health
from larbinpack.monitor.hosts import Survey, survey
from larbinpack.monitor.status import State, Status, Table, combine, mark_live, outcomes, queued, with_losses
from larbinpack.monitor.wording import printable
from larbinpack.stores.tables import STATUS
from larbinpack.summary import Summary

INTERVAL = 1.0
RATE_SAMPLES = 10
MOST_OWN_FIGURES = 50
GOOD_STATUSES = (200, 204, 206, 301, 302, 303, 304, 307, 308)
TOTALS = {
    "pages": "pages",
    "items": "item_scraped_count",
    "bytes": "downloader/response_bytes",
    "duplicates": f"larbin/error/{Reason.DUPLICATE}",
    "unchanged": "larbin/refresh/unchanged",
}
REFRESH = "larbin/refresh/"
RUNS_KEPT = 10
FAILED_TRIES = ("larbin/failed_tries/", "retry/reason_count/")
LIMITS = {"CLOSESPIDER_ITEMCOUNT": "item_scraped_count", "CLOSESPIDER_PAGECOUNT": "response_received_count"}


class Monitor:
    status: Status  # the latest, once the spider is open

    def __init__(self, crawler: Crawler, job: Job, connectivity: Connectivity) -> None:
        self._crawler, self._job, self._supervisor = crawler, job, job.supervisor
        self.token = job.gaps.token
        self.on_sample: list[Callable[[Status], None]] = []
        self.on_end: list[Callable[[Status], None]] = []  # when nothing else is left to be logged
        self._earlier: deque[tuple[float, Counter[str]]] = deque(maxlen=RATE_SAMPLES)
        self.samples = 0
        self._health = Health(job, connectivity)
        self._outputs: list[str] = []
        self._left: list[int] | None = None
        self._reason: str | None = None
        self._live_mark: BaseFileLock | None = None
        self._job.on_end.append(self._count_left)
        crawler.signals.connect(self._opened, signals.spider_opened)
        crawler.signals.connect(self._name_outputs, signals.engine_started)
        crawler.signals.connect(self._closed, signals.spider_closed)
        crawler.signals.connect(self._stopped, signals.engine_stopped)

    def _opened(self) -> None:
        store, self._started = self._job.store, now()
        if store.has_folder:
            with suppress(OSError):  # then `status` misjudges the job, which is no reason to stop it
                self._live_mark = mark_live(self._crawler.settings["JOBDIR"])
        self._name_outputs()
        self._fold_old_runs()
        self.sample()
        self._job.gaps.other_figures = lambda: self.status | self._totals(self._counts())
        self._timer = self._supervisor.spawn(self._keep_sampling())

    def _name_outputs(self) -> None:
        self._outputs = destinations(self._crawler, self._job.options)

    async def _keep_sampling(self) -> None:
        # Not at each commit: there is none while the store is away, and that is worth showing.
        while True:
            await asyncio.sleep(INTERVAL)
            self.sample()

    def _fold_old_runs(self) -> None:
        """Into one row, so that a job does not grow with the number of its runs."""
        store, tables = self._job.store, self._job.tables
        rows = {token: row for token, row in store.rows(STATUS) if "started" in row}
        if store.has_workers:  # others may be live
            rows = {token: row for token, row in rows.items() if row["at"] < now() - LONGEST_SILENCE * 10}
        if len(old := sorted(rows, key=lambda token: rows[token]["at"])[:-RUNS_KEPT]) > 1:
            for token in old:
                tables.delete(STATUS, token)
            whole = combine(with_losses({token: rows[token] for token in old}, ()))
            tables.put(STATUS, old[0], whole | {"retried": {}})  # its failures are without those

    async def _count_left(self) -> None:
        self._left = await self._job.tables.call(self._job.store.lengths)

    def _closed(self, reason: str) -> None:
        if hasattr(self, "_timer"):
            self._timer.cancel()
            self._reason = reason
            self.sample()  # the job's last commit is still to come

    def _stopped(self) -> None:
        if self._live_mark:
            self._live_mark.release()
        if self._reason:
            for listener in self.on_end:
                listener(self.status)

    def sample(self) -> None:
        self.status = self._read()
        self.samples += 1
        for listener in self.on_sample:
            listener(self.status)

    def _read(self) -> Status:
        frontier, spider, at = self._job.queue.frontier, self._crawler.spider, now()
        counts = self._counts()
        self._earlier.append((at, counts))
        hosts, by_shard = survey(frontier, at), [shard.lengths for shard in frontier.shards.values()]
        lengths = self._left or list(map(sum, zip([0 for _ in Queue], *by_shard, strict=True)))
        verdict = self._verdict()
        done, seconds_left = self._toward_limit(counts, at)
        # The hook is the project's code, and may be slow.
        wants_own_figures = self._reason or self._job.options.status_port is not None
        status: Status = Status(
            spider=getattr(spider, "name", ""),
            worker=f"{socket.gethostname()}:{os.getpid()}",
            state="running",
            detail="",
            started=self._started,
            at=at,
            is_paused=self._crawler.engine.paused,
            verdict=printable(verdict.headline),
            is_complete=verdict.is_complete,
            is_at_limit="at_limit" in verdict.skipped and not verdict.left,
            **self._totals(counts),  # type: ignore[typeddict-item]
            **deepcopy(self._job.gaps.tally),
            failed_tries={
                name.split("/", 2)[2]: n for name, n in counts.items() if name.startswith(FAILED_TRIES)
            },
            rate=round(self._rate_of("pages"), 2),
            queues={queue.name.lower(): lengths[queue] for queue in Queue},
            hosts=hosts.hosts,
            blocked_hosts=hosts.blocked_hosts,
            busiest=hosts.busiest,
            blocked=hosts.blocked,
            tables={
                name: Table(keys=counts[f"{area}/table_keys"], fill=counts[f"{area}/table_fill"])
                for name, area in (("urls", "dupefilter"), ("content", "hashdup"))
            },
            done=done,
            seconds_left=seconds_left,
            outputs=self._outputs,
            output_stats=_own_figures(spider) if wants_own_figures else {},
        )
        state, detail = self._state(status, hosts, counts)
        status.update({"state": state, "detail": printable(detail)})
        return status

    def _totals(self, counts: Counter[str]) -> dict[str, Any]:
        """They are stored as they stand at each commit, or a kill would have some counted twice."""
        refresh = {name.removeprefix(REFRESH): n for name, n in counts.items() if name.startswith(REFRESH)}
        return {name: counts[stat] for name, stat in TOTALS.items()} | {"refresh": refresh}

    def _counts(self) -> Counter[str]:
        counts: Counter[str] = Counter(self._crawler.stats.get_stats())
        counts.update(self._supervisor.counts)  # these reach the stats only with the next commit
        if self._job.has_links:
            counts["pages"] = counts["item_scraped_count"]
        else:
            counts["pages"] = counts["response_received_count"] - counts["robotstxt/response_count"]
        return counts

    def _rate_of(self, name: str) -> float:
        (then, before), (at, counts) = self._earlier[0], self._earlier[-1]
        return max(0, counts[name] - before[name]) / max(at - then, INTERVAL)

    def _state(self, status: Status, hosts: Survey, counts: Counter[str]) -> tuple[State, str]:
        supervisor, at = self._supervisor, status["at"]
        if self._reason:
            return "ended", supervisor.failure or self._reason + (
                " with errors" if supervisor.exit_code not in (0, INCOMPLETE) else ""
            )
        answers = sum(counts[f"downloader/response_status_count/{code}"] for code in GOOD_STATUSES)
        good, bad = outcomes(status)
        self._health.count(
            good, bad + sum(status["failed_tries"].values()), answers + counts["scheduler/queue/held"], at
        )
        return self._health.judge(hosts, at, has_work=bool(queued(status)), is_paused=status["is_paused"])

    def _verdict(self) -> Summary:
        verdict = self._job.summary
        if not self._reason:
            return Summary(False, "")
        if not verdict:
            return Summary(
                False, f"The crawl is not complete: it stopped ({self._supervisor.failure or self._reason})."
            )
        if verdict.is_complete and self._supervisor.exit_code == 1:
            return Summary(False, "The crawl has failed, for the reason that is in its log.")
        return verdict

    def _toward_limit(self, counts: Counter[str], at: float) -> tuple[float | None, float | None]:
        """How much of the nearest limit is used up, and how long the rest should take."""
        settings = self._crawler.settings
        limits = [
            (settings.getfloat(name), counts[stat], self._rate_of(stat)) for name, stat in LIMITS.items()
        ]
        limits_set = [
            (min(1.0, used / limit), max(0.0, limit - used) / rate if rate else math.inf)
            for limit, used, rate in (
                *limits,
                (settings.getfloat("CLOSESPIDER_TIMEOUT"), at - self._started, 1),
            )
            if limit > 0
        ]
        if not limits_set:
            return None, None
        done, seconds = min(limits_set, key=lambda limit: limit[1])
        return done, None if seconds == math.inf else seconds


def _own_figures(spider: Any) -> dict[str, Any]:
    """What the spider's ``output_stats`` says, as numbers and short texts."""

    def plain(value: Any) -> Any:
        return value if type(value) in (int, float) and abs(value) < 1 << 53 else printable(str(value))

    try:
        figures = spider.output_stats() if hasattr(spider, "output_stats") else None
        pairs = (
            list(figures.items()) if isinstance(figures, Mapping) else [("output", figures)] * bool(figures)
        )
        return {printable(str(name)): plain(value) for name, value in pairs[:MOST_OWN_FIGURES]}
    except Exception as error:
        return {"output_stats failed": printable(repr(error))}
