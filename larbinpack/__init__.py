"""Fast, polite and crash-safe crawling for Scrapy. In settings.py: ``ADDONS = {"larbinpack.Addon": 100}``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from larbinpack.api.functions import acrawl as acrawl
    from larbinpack.api.functions import crawl as crawl
    from larbinpack.crawling.page import Page as Page
    from larbinpack.errors import FetchError as FetchError
    from larbinpack.errors import JobError as JobError
    from larbinpack.errors import Reason as Reason
    from larbinpack.job.link import NewLink as NewLink
    from larbinpack.scrapy_ext.addon import Addon as Addon
    from larbinpack.scrapy_ext.dupefilter import BitTableDupeFilter as BitTableDupeFilter
    from larbinpack.scrapy_ext.fast_links import FastLinkExtractor as FastLinkExtractor
    from larbinpack.scrapy_ext.fast_links import follow_links as follow_links
    from larbinpack.scrapy_ext.middlewares import PolitenessMiddleware as PolitenessMiddleware
    from larbinpack.scrapy_ext.middlewares import RobotsMiddleware as RobotsMiddleware
    from larbinpack.scrapy_ext.pipeline import HashDupPipeline as HashDupPipeline
    from larbinpack.scrapy_ext.scheduler import FourQueueScheduler as FourQueueScheduler
    from larbinpack.scrapy_ext.spider import LarbinSpider as LarbinSpider
    from larbinpack.summary import Summary as Summary

__version__ = "0.3.0"

# Each is imported when it is first used: every scrapy command, and every reader process, imports this.
_MODULES = {
    "Addon": "scrapy_ext.addon",
    "BitTableDupeFilter": "scrapy_ext.dupefilter",
    "FastLinkExtractor": "scrapy_ext.fast_links",
    "FetchError": "errors",
    "FourQueueScheduler": "scrapy_ext.scheduler",
    "HashDupPipeline": "scrapy_ext.pipeline",
    "JobError": "errors",
    "LarbinSpider": "scrapy_ext.spider",
    "NewLink": "job.link",
    "Page": "crawling.page",
    "PolitenessMiddleware": "scrapy_ext.middlewares",
    "Reason": "errors",
    "RobotsMiddleware": "scrapy_ext.middlewares",
    "Summary": "summary",
    "acrawl": "api.functions",
    "crawl": "api.functions",
    "follow_links": "scrapy_ext.fast_links",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'larbinpack' has no attribute {name!r}")
    return getattr(import_module(f"larbinpack.{_MODULES[name]}"), name)
