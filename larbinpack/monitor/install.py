"""Attach progress and the status server to a crawl that is about to start."""

from scrapy.crawler import Crawler

from larbinpack.monitor.monitor import Monitor
from larbinpack.monitor.progress import Progress
from larbinpack.monitor.workers import WorkerStatuses
from larbinpack.run import Run


def install_monitor(crawler: Crawler, run: Run, *, owns_terminal: bool) -> list[object]:
    """Returns the parts, which the caller must keep."""
    job = run.job
    monitor = Monitor(crawler, job, run.network.connectivity)
    workers = WorkerStatuses(crawler, job, monitor)
    parts: list[object] = [workers, Progress(crawler, job, monitor, owns_terminal=owns_terminal)]
    if job.options.status_port is not None:
        from larbinpack.monitor.server import StatusServer

        parts.append(StatusServer(crawler, job, monitor, workers, run.links.seeder if run.links else None))
    return parts
