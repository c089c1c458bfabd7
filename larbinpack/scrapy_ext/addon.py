"""The add-on: it changes a project's settings, and makes ``larbin`` one of its spiders."""

from __future__ import annotations

import difflib
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings, default_settings

from larbinpack.errors import JobError
from larbinpack.options import ARGUMENTS, Options
from larbinpack.scrapy_ext import defaults, hooks
from larbinpack.scrapy_ext.arguments import adds_up, gather
from larbinpack.scrapy_ext.own_feeds import take_own_feeds
from larbinpack.scrapy_ext.settings import check_typed_settings, is_larbin
from larbinpack.scrapy_ext.startup import TRIAL_COMMANDS
from larbinpack.values import header_lines

SPIDER_MODULE = "larbinpack.scrapy_ext.spider"
FOR_A_TRIAL = dict.fromkeys(["JOBDIR", "LARBIN_FRONTIER", "LARBIN_KEEP_OPEN", "LARBIN_FAILURES"])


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
        try:
            self._configure(settings, hooks.running_command())
        except JobError as error:
            hooks.refuse_to_start(error)

    def _configure(self, settings: BaseSettings, command: str | None) -> None:
        if command in TRIAL_COMMANDS:
            settings.setdict(FOR_A_TRIAL, "cmdline")
        settings.setdict(defaults.FOR_EVERY_SPIDER, "addon")
        for name, older in defaults.OLDER_SETTINGS.items():
            if not hasattr(default_settings, name):
                settings.setdict(older, "addon")
        if has_links := is_larbin(self._crawler.spider):
            _adopt_arguments(self._crawler.spider, settings)
            settings.setdict(defaults.FOR_THE_LARBIN_SPIDER, "addon")
            defaults.install_handler(settings)
            defaults.read_all_proxy_variables(settings)
            defaults.skip_idle_work(settings, owns_logging=command is not None)
            defaults.name_feed_modes(settings)
            if settings.getbool("COOKIES_ENABLED"):
                hooks.keep_cookies_offline()
        take_own_feeds(settings, has_links=has_links)
        check_typed_settings(settings)
        compares_fields = bool(Options.from_settings(settings).dedup_fields)
        defaults.install_components(settings, with_pipeline=has_links or compares_fields)
        defaults.fit_to_open_files(settings)


def _adopt_arguments(spider: Any, settings: BaseSettings) -> None:
    """``-a scope=web``, or ``scope = "web"`` in a subclass, is shorthand for LARBIN_SCOPE."""
    is_subclass, feeds = type(spider).__module__ != SPIDER_MODULE, str(settings.getdict("FEEDS"))
    for name in spider.larbin_arguments.keys() - {*ARGUMENTS, "name", "start_urls"}:
        nearest = difflib.get_close_matches(name.lower(), ARGUMENTS, n=1, cutoff=0.75)
        is_meant = f"%({name})" in feeds or hasattr(type(spider), name) or (is_subclass and not nearest)
        if not (is_meant or name.startswith("_")):  # Scrapyd passes _job and _version
            advice = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(ARGUMENTS)}"
            raise JobError(f"{name} is not an argument of the larbin spider; {advice}")
    for name, value in gather(hooks.typed_arguments()).items():
        if adds_up(name):
            setattr(spider, name, value)
    for name, setting in ARGUMENTS.items():
        if (value := getattr(spider, name, None)) is not None and not callable(value):
            if name == "header":  # beside those of the settings, which may hold a login
                value = _with_headers(value, settings[setting])
            settings.set(setting, value, "cmdline" if name in spider.larbin_arguments else "spider")
    if not settings["LARBIN_SEEDS"] and spider.start_urls:
        settings.set("LARBIN_SEEDS", spider.start_urls, "cmdline")


def _with_headers(given: Any, others: Any) -> Any:
    try:
        return dict(header_lines(others or ()) + header_lines(given))
    except (TypeError, ValueError) as error:
        raise JobError(f"LARBIN_HEADERS is wrong: {error}") from None
