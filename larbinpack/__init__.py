"""Fast, polite and crash-safe crawling for Scrapy. In settings.py: ``ADDONS = {"larbinpack.Addon": 100}``."""

from larbinpack.addon import Addon
from larbinpack.components.dupefilter import BitTableDupeFilter
from larbinpack.components.page import Page
from larbinpack.components.pipeline import HashDupPipeline
from larbinpack.components.politeness import PolitenessMiddleware
from larbinpack.components.robots import RobotsMiddleware
from larbinpack.components.scheduler import FourQueueScheduler
from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.spider.fast_links import FastLinkExtractor, follow_links
from larbinpack.spider.larbin import LarbinSpider
from larbinpack.spider.link import NewLink

__all__ = [
    "Addon",
    "BitTableDupeFilter",
    "FastLinkExtractor",
    "FetchError",
    "FourQueueScheduler",
    "HashDupPipeline",
    "JobError",
    "LarbinSpider",
    "NewLink",
    "Page",
    "PolitenessMiddleware",
    "Reason",
    "RobotsMiddleware",
    "follow_links",
]
