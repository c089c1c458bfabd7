"""Attach progress and the status server to a crawl that is about to start."""

from scrapy.crawler import Crawler

from larbinpack.monitor.monitor import Monitor
from larbinpack.monitor.progress import Progress
from larbinpack.monitor.workers import WorkerStatuses
from larbinpack.run import Run


def install_monitor(crawler: Crawler, run: Run, *, owns_terminal: bool) -> list[object]:
    """Returns the parts, which the caller must keep."""
    monitor = Monitor(crawler, run)
    workers = WorkerStatuses(crawler, run, monitor)
    parts: list[object] = [workers, Progress(crawler, run, monitor, owns_terminal=owns_terminal)]
    if run.options.status_port is not None:
        from larbinpack.monitor.server import StatusServer

        parts.append(StatusServer(crawler, run, monitor, workers))
    return parts
