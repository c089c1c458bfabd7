"""The add-on: it changes a project's settings, and checks the crawl before anything is opened."""

from __future__ import annotations

import difflib
import logging
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.misc import load_object

from larbinpack.components.feeds import Feeds
from larbinpack.components.handler import sockets_allowed
from larbinpack.components.hosts import options_of
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.outcomes import Outcomes
from larbinpack.components.private.command import exit_with, running_command
from larbinpack.console.install import install_console
from larbinpack.errors import JobError
from larbinpack.options import ARGUMENTS, Options, flag, number
from larbinpack.outputs.install import install_outputs
from larbinpack.outputs.reports import install_reports
from larbinpack.stores.base import Outage

logger = logging.getLogger("larbinpack")

SPIDER_MODULE = "larbinpack.spider.larbin"
STOCK_ROBOTS = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
# These try out a spider, and must not touch its job.
TRIAL_COMMANDS = {"check", "fetch", "parse", "shell", "view"}

FOR_EVERY_SPIDER: dict[str, Any] = {
    "SCHEDULER": "larbinpack.FourQueueScheduler",
    "ROBOTSTXT_OBEY": True,
    "DOWNLOAD_DELAY": 1.0,
    "DOWNLOAD_DELAY_JITTER": 0.0,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "CONNECTION_KEEPALIVE_TIMEOUT": 15.0,
    "DNSCACHE_SIZE": 20_000,
    "DNS_TIMEOUT": 10.0,
    "RESPONSE_MAX_ACTIVE_SIZE": 50_000_000,
}
FOR_THE_LARBIN_SPIDER: dict[str, Any] = {
    "CONCURRENT_REQUESTS": 256,
    "COOKIES_ENABLED": False,
    "DOWNLOAD_MAXSIZE": 16 << 20,
    "DOWNLOAD_TIMEOUT": 30,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "FEED_EXPORT_ENCODING": "utf-8",
    "LOG_LEVEL": "INFO",
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "RETRY_GIVE_UP_LOG_LEVEL": "DEBUG",
    "USER_AGENT": "larbinpack/0.1 (larbin)",
}
IMPORTED_FOR_NOTHING = {
    "EXTENSIONS": {
        "REMOTE_CONTROL_ENABLED": "scrapy.extensions.remote_control.RemoteControl",
        "TELNETCONSOLE_ENABLED": "scrapy.extensions.telnet.TelnetConsole",
    },
}
# Ours make way for any that the project names itself.
EXPORTERS = {
    **dict.fromkeys(["jsonlines", "jsonl", "jl"], "larbinpack.components.page.JsonLinesExporter"),
    "csv": "larbinpack.components.page.CsvExporter",
}
HANDLERS = dict.fromkeys(["http", "https"], "larbinpack.components.handler.DownloadHandler")
# Only Scrapy's Twisted handler honours these.
TWISTED_ONLY = (
    "DOWNLOADER_CLIENTCONTEXTFACTORY",
    "DOWNLOADER_CLIENT_TLS_METHOD",
    "DNS_RESOLVER",
    "TWISTED_DNS_RESOLVER",
)
SCRAPY_SETTINGS_WE_READ = {
    **dict.fromkeys(
        ["DOWNLOAD_DELAY", "DOWNLOAD_DELAY_JITTER", "DOWNLOAD_TIMEOUT", "DNS_TIMEOUT"], number(float)
    ),
    **dict.fromkeys(["CONCURRENT_REQUESTS", "DEPTH_LIMIT", "DOWNLOAD_MAXSIZE", "RETRY_TIMES"], number(int)),
    **dict.fromkeys(["CLOSESPIDER_ITEMCOUNT", "CLOSESPIDER_PAGECOUNT", "REDIRECT_MAX_TIMES"], number(int)),
    "CLOSESPIDER_TIMEOUT": number(float),
    "CONCURRENT_REQUESTS_PER_DOMAIN": number(int, 1),
    "ROBOTSTXT_OBEY": flag,
}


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
            if command in TRIAL_COMMANDS:
                settings.setdict(
                    {"JOBDIR": None, "LARBIN_FRONTIER": "local", "LARBIN_KEEP_OPEN": False}, "cmdline"
                )
            self._configure(settings)
            self._check(settings)
        except (JobError, Outage) as error:
            if job := vars(self._crawler).get("larbinpack", {}).get(Job):
                job.store.close()
            if command:
                exit_with(f"larbinpack: {error}")
            raise JobError(str(error)) from None

    def _configure(self, settings: BaseSettings) -> None:
        spider = self._crawler.spider
        settings.setdict(FOR_EVERY_SPIDER, "addon")
        if isinstance(spider, LinkSpider):
            _adopt_arguments(spider, settings)
            settings.setdict(FOR_THE_LARBIN_SPIDER, "addon")
            _skip_idle_work(settings)
        _check_scrapy_settings(settings)
        options = Options.from_settings(settings)

        if getattr(load_object(settings["SCHEDULER"]), "runs_larbin_job", False):
            settings.set("DUPEFILTER_CLASS", "larbinpack.BitTableDupeFilter", "addon")
        if _add_component(
            settings, "DOWNLOADER_MIDDLEWARES", "larbinpack.RobotsMiddleware", 100, replacing=STOCK_ROBOTS
        ):
            settings.set_in_component_priority_dict("DOWNLOADER_MIDDLEWARES", load_object(STOCK_ROBOTS), None)
        _add_component(settings, "DOWNLOADER_MIDDLEWARES", "larbinpack.PolitenessMiddleware", 950)
        if isinstance(spider, LinkSpider) or options.dedup_fields:
            _add_component(settings, "ITEM_PIPELINES", "larbinpack.HashDupPipeline", 50)
        _add_defaults(settings, "FEED_EXPORTERS", EXPORTERS)
        if twisted_only := [name for name in TWISTED_ONLY if _is_changed(settings, name)]:
            logger.info("Keeping Scrapy's download handler, since %s is set", twisted_only[0])
        else:
            _add_defaults(settings, "DOWNLOAD_HANDLERS", HANDLERS)
        for name in ("SCHEDULER", "DUPEFILTER_CLASS"):
            if _is_changed(settings, name) and "larbinpack" not in str(settings[name]):
                logger.warning(
                    "Keeping the project's %s, so larbinpack cannot promise that a kill loses nothing", name
                )

        most = max(1, sockets_allowed() // 2)
        if not 0 < settings.getint("CONCURRENT_REQUESTS") <= most:
            logger.info("Lowering CONCURRENT_REQUESTS to %d, to fit the limit on open files", most)
            settings.set("CONCURRENT_REQUESTS", most, "cmdline")

    def _check(self, settings: BaseSettings) -> None:
        crawler, spider = self._crawler, self._crawler.spider
        options_of(crawler)
        if isinstance(spider, LinkSpider):
            spider.prepare()
        if spider and getattr(load_object(settings["SCHEDULER"]), "runs_larbin_job", False):
            Feeds.of(crawler)
            Outcomes.of(crawler)
            if running_command() not in TRIAL_COMMANDS:
                install_outputs(crawler)
                install_reports(crawler)
                install_console(crawler)


def _skip_idle_work(settings: BaseSettings) -> None:
    """Scrapy imports components that are switched off, and makes log records that nobody will see."""
    for name, switches in IMPORTED_FOR_NOTHING.items():
        off = {path: None for switch, path in switches.items() if not settings.getbool(switch)}
        settings.set(name, off | settings.getdict(name), settings.getpriority(name) or 0)
    if running_command() and settings["LOG_LEVEL"] not in ("DEBUG", logging.DEBUG):
        levels = dict.fromkeys(["scrapy.core.engine", "scrapy.core.scraper"], "INFO")
        settings.set(
            "LOG_LEVELS", levels | settings.getdict("LOG_LEVELS"), settings.getpriority("LOG_LEVELS") or 0
        )


def _adopt_arguments(spider: LinkSpider, settings: BaseSettings) -> None:
    """``-a scope=web``, or ``scope = "web"`` in a subclass, is shorthand for LARBIN_SCOPE."""
    for name in spider.arguments.keys() - ARGUMENTS.keys():
        nearest = difflib.get_close_matches(name.lower(), ARGUMENTS, n=1, cutoff=0.75)
        # Others may be meant for a subclass, or for the name of a feed.
        is_stray = type(spider).__module__ == SPIDER_MODULE and f"%({name})" not in str(
            settings.getdict("FEEDS")
        )
        if (nearest and not hasattr(type(spider), name)) or (is_stray and name not in ("name", "start_urls")):
            advice = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(ARGUMENTS)}"
            raise JobError(f"{name} is not an argument of the larbin spider; {advice}")
    for name, setting in ARGUMENTS.items():
        if (value := getattr(spider, name, None)) is not None and not callable(value):
            settings.set(setting, value, "cmdline" if name in spider.arguments else "spider")


def _check_scrapy_settings(settings: BaseSettings) -> None:
    for name, parse in SCRAPY_SETTINGS_WE_READ.items():
        value = settings[name]
        try:
            if isinstance(value, str):
                settings.set(name, parse(value), settings.getpriority(name) or 0)
            elif name == "CONCURRENT_REQUESTS_PER_DOMAIN":
                parse(int(value))
        except ValueError as error:
            raise JobError(f"{name} is wrong: {error}") from None


def _is_changed(settings: BaseSettings, name: str) -> bool:
    is_own = (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]
    return is_own and settings[name] != getattr(default_settings, name)


def _add_component(
    settings: BaseSettings, name: str, path: str, order: int, replacing: str | None = None
) -> bool:
    """Add a component, unless the project lists it, a subclass, or a subclass of what it replaces."""
    ours, stock = load_object(path), load_object(replacing) if replacing else None
    listed = {
        load_object(key): value
        for key, value in settings.getdict(name).items()
        if value is not None or "larbinpack" in str(key) or key == replacing
    }
    if any(isinstance(kind, type) and issubclass(kind, ours) for kind in listed):
        return True
    if stock and any(
        isinstance(kind, type) and issubclass(kind, stock) and (kind is not stock or order is None)
        for kind, order in listed.items()
    ):
        return False
    settings.set(
        name, settings.getdict(name) | {path: listed.get(stock) or order}, settings.getpriority(name) or 0
    )
    return True


def _add_defaults(settings: BaseSettings, name: str, ours: dict[str, str]) -> None:
    base, stock = settings.getdict(f"{name}_BASE"), getattr(default_settings, f"{name}_BASE")
    unchanged = {key: value for key, value in ours.items() if base.get(key) == stock[key]}
    settings.set(name, unchanged | settings.getdict(name), settings.getpriority(name) or 0)
