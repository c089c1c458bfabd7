"""Attach progress and the status server to a crawl that is about to start."""

from scrapy.crawler import Crawler

from larbinpack.components.hosts import one_per_crawler, options_of
from larbinpack.console.progress import Progress
from larbinpack.console.team import Team


def install_console(crawler: Crawler) -> None:
    one_per_crawler(crawler, Progress)
    Team.of(crawler)
    if options_of(crawler).status_port is not None:
        from larbinpack.console.server import StatusServer

        one_per_crawler(crawler, StatusServer)
