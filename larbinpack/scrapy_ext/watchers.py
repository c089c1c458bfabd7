"""Whether anything of the project must see the larbin spider's requests, responses or pages.

If nothing does, no Request or Response is built. Whatever is not known here to be idle counts as watching.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydispatch import dispatcher
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter

from larbinpack.outputs.feed_spec import feeds_in
from larbinpack.scrapy_ext.settings import has_own, has_proxy, is_the_projects

HANDLER = "larbinpack.scrapy_ext.handler.DownloadHandler"
# The direct way sends the same headers and counts the same stats, and the core redirects and retries.
_SAME_EITHER_WAY = {
    "DefaultHeaders",
    "UserAgent",
    "HttpCompression",
    "DownloaderStats",
    "Robots",
    "Politeness",
}
_IDLE = {
    "DownloadTimeout",
    "HttpAuth",
    "HttpProxy",
    "MetaRefresh",
    "Offsite",
    "Redirect",
    "Retry",
    "UriUserInfo",
}
BY_KEY = ("FEED_EXPORTERS", "FEED_STORAGES", "DOWNLOAD_HANDLERS")
_DOWNLOAD_SIGNALS = (
    signals.request_scheduled,
    signals.request_reached_downloader,
    signals.headers_received,
    signals.bytes_received,
    signals.response_downloaded,
    signals.request_left_downloader,
    signals.response_received,
)
_IDLE_RECEIVERS = ("scrapy.extensions.corestats", "scrapy.downloadermiddlewares.offsite", "larbinpack.")
_BLIND_TO_HTML = {
    "scrapy.extensions.closespider",
    "scrapy.extensions.corestats",
    "larbinpack.monitor.activity",
    "larbinpack.scrapy_ext.feeds",
}


def has_our_handler(crawler: Crawler) -> bool:
    return all(
        crawler.settings.getdict("DOWNLOAD_HANDLERS").get(scheme) == HANDLER for scheme in ("http", "https")
    )


def watches_downloads(crawler: Crawler) -> bool:
    settings, downloader = crawler.settings, crawler.engine.downloader
    if is_the_projects(type(downloader)) or has_own(settings, "DOWNLOADER_MIDDLEWARES"):
        return True
    names = {type(each).__name__.removesuffix("Middleware") for each in downloader.middleware.middlewares}
    return bool(
        not _SAME_EITHER_WAY - {"Robots", "HttpCompression"} <= names <= _SAME_EITHER_WAY | _IDLE
        or not has_our_handler(crawler)
        or has_proxy(settings)
        or settings["HTTPAUTH_USER"]
        or any(
            getattr(crawler.spider, name, None)
            for name in ("download_timeout", "http_user", "allowed_domains")
        )
        or is_the_projects(type(crawler.logformatter))
        or has_listeners(crawler, *_DOWNLOAD_SIGNALS)
    )


def has_listeners(crawler: Crawler, *of_signals: object) -> bool:
    return any(not each.__module__.startswith(_IDLE_RECEIVERS) for each in receivers(crawler, *of_signals))


def watches_responses(crawler: Crawler) -> bool:
    listening = receivers(crawler, signals.item_scraped, signals.item_dropped, signals.item_error)
    spider: Any = crawler.spider
    hooks = (spider.loaded, spider.parse, type(crawler.logformatter))
    return has_own(crawler.settings, "SPIDER_MIDDLEWARES") or any(map(is_the_projects, (*hooks, *listening)))


def reads_html(crawler: Crawler) -> bool:
    settings, pipelines = crawler.settings, crawler.settings.getwithbase("ITEM_PIPELINES")
    return bool(
        watches_responses(crawler)
        or is_the_projects(settings["ITEM_PROCESSOR"])
        or is_the_projects(type(crawler.get_extension(FeedExporter)))
        or pipelines.keys() - {"larbinpack.HashDupPipeline"}
        or any(each.__module__ not in _BLIND_TO_HTML for each in receivers(crawler, signals.item_scraped))
        or not all(feed.is_plain_json_lines for feed in feeds_in(settings).values())
    )


def runs_project_code(crawler: Crawler) -> bool:
    lists = ("DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES", "ITEM_PIPELINES", "EXTENSIONS")
    by_key = (each for name in BY_KEY for each in crawler.settings.getwithbase(name).values() if each)
    is_listed = any(has_own(crawler.settings, name) for name in lists)
    return is_listed or any(map(is_the_projects, (type(crawler.spider), *by_key)))


def receivers(crawler: Crawler, *of_signals: object) -> Iterator[Any]:
    for signal in of_signals:
        yield from dispatcher.liveReceivers(dispatcher.getAllReceivers(crawler, signal))
