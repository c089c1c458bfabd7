"""Progress while a crawl runs, and the summary at its end."""

from __future__ import annotations

import logging
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from larbinpack.job.job import Job
from larbinpack.monitor import wording
from larbinpack.monitor.monitor import Monitor
from larbinpack.monitor.status import Status

if TYPE_CHECKING:
    from larbinpack.monitor.terminal import LiveLine

logger = logging.getLogger("larbinpack")

LINE_INTERVAL = 10.0


class Progress:
    def __init__(self, crawler: Crawler, job: Job, monitor: Monitor, *, owns_terminal: bool) -> None:
        settings, shown = crawler.settings, job.options.progress
        self._job = job
        self._line: LiveLine | None = None
        if shown and owns_terminal and _has_terminal(crawler):
            from larbinpack.monitor.terminal import LiveLine

            self._line = LiveLine()
        self._logs = not self._line or bool(settings["LOG_FILE"])
        is_chosen = settings.getpriority("LOGSTATS_INTERVAL")
        interval = settings.getfloat("LOGSTATS_INTERVAL") if is_chosen else LINE_INTERVAL
        self._interval = interval if shown and self._logs else 0
        self._logged_at: float | None = None
        self._insists = bool(shown and owns_terminal and job.has_links)
        monitor.on_sample.append(self._show)
        monitor.on_end.append(self._sum_up)

    def _show(self, status: Status) -> None:
        if status["state"] == "ended":
            if self._line:
                self._line.close()
            return
        if self._line:
            self._line.show(status)
        self._logged_at = self._logged_at or status["at"]
        if 0 < self._interval <= status["at"] - self._logged_at:
            self._logged_at = status["at"]
            logger.info("Progress: %s", ", ".join(wording.progress(status)))

    def _sum_up(self, status: Status) -> None:
        summary = wording.summary(status, self._job.summary, is_stored=self._job.store.durable)
        level = logging.INFO if status["is_complete"] else logging.WARNING
        if self._logs:
            logger.log(level, "%s", summary)
            if self._insists and level < logging.WARNING:
                _say_despite_the_level(summary)
        if self._line:
            with suppress(OSError):
                print(f"\n{summary}", file=sys.stderr)


def _say_despite_the_level(summary: str) -> None:
    """``-L WARNING`` is how people ask for a quiet crawl, and they still want to know how it went."""
    record = logger.makeRecord(logger.name, logging.INFO, __file__, 0, "%s", (summary,), None)
    is_shown = any(each.level <= logging.INFO and each.filter(record) for each in logging.root.handlers)
    if not is_shown and (handler := get_scrapy_root_handler()) and handler.level == logging.WARNING:
        handler.handle(record)


def _has_terminal(crawler: Crawler) -> bool:
    """Whether there is a terminal that is not showing a feed."""
    feeds = map(str, crawler.settings.getdict("FEEDS"))
    return (
        sys.stderr is not None
        and sys.stderr.isatty()
        and os.environ.get("TERM") not in ("dumb", "unknown")
        and not any(feed.startswith(("stdout:", "/dev/std")) for feed in feeds)
    )
