"""The add-on: it changes a project's settings, and checks the crawl before anything is opened."""

from __future__ import annotations

import difflib
import logging
from typing import Self

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings

from larbinpack import defaults
from larbinpack.components.feeds import Feeds
from larbinpack.components.hosts import options_of
from larbinpack.components.job import Job, runs_larbin_job
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.outcomes import Outcomes
from larbinpack.components.private.command import exit_with, running_command
from larbinpack.console.install import install_console
from larbinpack.errors import JobError
from larbinpack.options import ARGUMENTS, check_scrapy_settings
from larbinpack.outputs.install import install_outputs
from larbinpack.outputs.reports import install_reports
from larbinpack.stores.base import Outage

logger = logging.getLogger("larbinpack")

SPIDER_MODULE = "larbinpack.spider.larbin"
# These try out a spider, and must not touch its job or its outputs.
TRIAL_COMMANDS = {"check", "fetch", "parse", "shell", "view"}
FOR_A_TRIAL = dict.fromkeys(["JOBDIR", "LARBIN_FRONTIER", "LARBIN_KEEP_OPEN", "LARBIN_FAILURES"])
NEED_OUR_SCHEDULER = (
    "failures",
    "save_dir",
    "mirror_dir",
    "warc_dir",
    "mongo_url",
    "elastic_url",
    "status_port",
)


class Addon:
    """Installs larbinpack's components, and makes ``larbin`` a spider of the project."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        modules = settings.getlist("SPIDER_MODULES")
        if SPIDER_MODULE not in modules:
            # In front, so that a project's own spider named larbin wins.
            priority = settings.getpriority("SPIDER_MODULES") or 0
            settings.set("SPIDER_MODULES", [SPIDER_MODULE, *modules], priority)

    def update_settings(self, settings: BaseSettings) -> None:
        command = running_command()
        try:
            self._configure(settings, command)
            self._prepare(settings, command)
        except (JobError, Outage) as error:
            Job.abandon(self._crawler)
            if command:
                exit_with(f"larbinpack: {error}")
            raise JobError(str(error)) from None

    def _configure(self, settings: BaseSettings, command: str | None) -> None:
        spider = self._crawler.spider
        if command in TRIAL_COMMANDS:
            settings.setdict(FOR_A_TRIAL, "cmdline")
        settings.setdict(defaults.FOR_EVERY_SPIDER, "addon")
        if is_larbin := isinstance(spider, LinkSpider):
            _adopt_arguments(spider, settings)
            settings.setdict(defaults.FOR_THE_LARBIN_SPIDER, "addon")
        check_scrapy_settings(settings)
        compares_fields = bool(options_of(self._crawler).dedup_fields)
        defaults.install_components(settings, with_pipeline=is_larbin or compares_fields)
        defaults.fit_to_open_files(settings)
        if is_larbin:
            defaults.skip_idle_work(settings, owns_logging=command == "crawl")
        if is_larbin and not defaults.HANDLERS.items() <= settings.getdict("DOWNLOAD_HANDLERS").items():
            logger.warning("Without larbinpack's download handler, links may lead to private addresses")

    def _prepare(self, settings: BaseSettings, command: str | None) -> None:
        crawler, spider, options = self._crawler, self._crawler.spider, options_of(self._crawler)
        if isinstance(spider, LinkSpider):
            spider.prepare()
        if not runs_larbin_job(settings):
            wanted = [name for name in NEED_OUR_SCHEDULER if getattr(options, name) is not None]
            if wanted := wanted + ["frontier"] * (options.frontier == "redis"):
                raise JobError(f"LARBIN_{wanted[0].upper()} needs larbinpack's scheduler: remove SCHEDULER")
        elif spider:
            Feeds.of(crawler)
            Outcomes.of(crawler)
            if command not in TRIAL_COMMANDS:
                install_outputs(crawler)
                install_reports(crawler)
                install_console(crawler)


def _adopt_arguments(spider: LinkSpider, settings: BaseSettings) -> None:
    """``-a scope=web``, or ``scope = "web"`` in a subclass, is shorthand for LARBIN_SCOPE."""
    is_subclass, feeds = type(spider).__module__ != SPIDER_MODULE, str(settings.getdict("FEEDS"))
    for name in spider.arguments.keys() - {*ARGUMENTS, "name", "start_urls"}:
        nearest = difflib.get_close_matches(name.lower(), ARGUMENTS, n=1, cutoff=0.75)
        is_meant = f"%({name})" in feeds or hasattr(type(spider), name) or (is_subclass and not nearest)
        if not is_meant:
            advice = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(ARGUMENTS)}"
            raise JobError(f"{name} is not an argument of the larbin spider; {advice}")
    for name, setting in ARGUMENTS.items():
        if (value := getattr(spider, name, None)) is not None and not callable(value):
            settings.set(setting, value, "cmdline" if name in spider.arguments else "spider")
