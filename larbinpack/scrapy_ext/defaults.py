"""The settings that the add-on changes. docs/projects.md lists them, and a test keeps that list true."""

from __future__ import annotations

import logging
from typing import Any

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy.utils.misc import load_object

from larbinpack import __version__
from larbinpack.scrapy_ext.settings import has_our_scheduler, has_proxy, sockets_allowed
from larbinpack.scrapy_ext.watchers import HANDLER

logger = logging.getLogger("larbinpack")

FOR_EVERY_SPIDER: dict[str, Any] = {
    "SCHEDULER": "larbinpack.FourQueueScheduler",
    "ROBOTSTXT_OBEY": True,
    "DOWNLOAD_DELAY": 1.0,
    "DOWNLOAD_DELAY_JITTER": 0.0,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "CONNECTION_KEEPALIVE_TIMEOUT": 60.0,
    "DNS_TIMEOUT": 10.0,
    "RESPONSE_MAX_ACTIVE_SIZE": 50_000_000,
}
# For a Scrapy that lacks one of the above, what it has in its place.
OLDER_SETTINGS: dict[str, dict[str, Any]] = {
    "DOWNLOAD_DELAY_JITTER": {"RANDOMIZE_DOWNLOAD_DELAY": False},
    "RESPONSE_MAX_ACTIVE_SIZE": {"SCRAPER_SLOT_MAX_ACTIVE_SIZE": 50_000_000},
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
    "USER_AGENT": f"larbinpack/{__version__}",
}
EXPORTERS = {
    **dict.fromkeys(["jsonlines", "jsonl", "jl"], "larbinpack.outputs.exporters.JsonLinesExporter"),
    "csv": "larbinpack.outputs.exporters.CsvExporter",
}
SPIDER_MIDDLEWARES = {
    "larbinpack.scrapy_ext.starts.LazyStartMiddleware": 1,  # next to the engine
    "larbinpack.scrapy_ext.seen_filter.SeenFilterMiddleware": 1100,  # next to the spider
}
# Only Scrapy's Twisted handler honours these.
TWISTED_ONLY = (
    "DOWNLOADER_CLIENTCONTEXTFACTORY",
    "DOWNLOADER_CLIENT_TLS_METHOD",
    "DNS_RESOLVER",
    "TWISTED_DNS_RESOLVER",
)
STOCK_PROXY = "scrapy.downloadermiddlewares.httpproxy.HttpProxyMiddleware"
PROXY = "larbinpack.scrapy_ext.proxy_variables.HttpProxyMiddleware"
STOCK_ROBOTS = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
# Scrapy imports a component before it learns that it is switched off, and these are slow to import.
SLOW_TO_IMPORT = [
    ("REMOTE_CONTROL_ENABLED", "EXTENSIONS_BASE", "scrapy.extensions.remote_control.RemoteControl"),
    ("TELNETCONSOLE_ENABLED", "EXTENSIONS_BASE", "scrapy.extensions.telnet.TelnetConsole"),
    (
        "COOKIES_ENABLED",
        "DOWNLOADER_MIDDLEWARES_BASE",
        "scrapy.downloadermiddlewares.cookies.CookiesMiddleware",
    ),
]


def install_components(settings: BaseSettings, *, with_pipeline: bool) -> None:
    """Add ours. Whatever the project has of its own stays."""
    if has_our_scheduler(settings):
        settings.set("DUPEFILTER_CLASS", "larbinpack.BitTableDupeFilter", "addon")
        _merge(settings, "SPIDER_MIDDLEWARES", SPIDER_MIDDLEWARES)
    for name, ours in (("SCHEDULER", "FourQueueScheduler"), ("DUPEFILTER_CLASS", "BitTableDupeFilter")):
        if _is_the_projects(settings, name) and not _is_a(settings[name], f"larbinpack.{ours}"):
            logger.warning("Keeping the project's %s, so a kill may lose requests", name)
    _replace_robots(settings)
    _add(settings, "DOWNLOADER_MIDDLEWARES", "larbinpack.PolitenessMiddleware", 950)
    if with_pipeline:
        _add(settings, "ITEM_PIPELINES", "larbinpack.HashDupPipeline", 50)
    _replace_stock(settings, "FEED_EXPORTERS", EXPORTERS)
    _merge(settings, "EXTENSIONS", {"larbinpack.scrapy_ext.startup.Startup": -1000})


def install_handler(settings: BaseSettings) -> None:
    changed = [
        n
        for n in TWISTED_ONLY
        if _is_the_projects(settings, n) and settings[n] != getattr(default_settings, n, None)
    ]
    if changed:
        logger.info("Keeping Scrapy's download handler, since %s is set", changed[0])
    else:
        _replace_stock(settings, "DOWNLOAD_HANDLERS", {"http": HANDLER, "https": HANDLER})


def read_all_proxy_variables(settings: BaseSettings) -> None:
    """Unless the project has done something of its own about Scrapy's middleware."""
    name = "DOWNLOADER_MIDDLEWARES"
    if has_proxy(settings) and not _listed(settings, name, STOCK_PROXY):
        _merge(settings, name, {STOCK_PROXY: None, PROXY: settings[f"{name}_BASE"].get(STOCK_PROXY)})


def name_feed_modes(settings: BaseSettings) -> None:
    """``-o`` adds to a file or to stdout. Unless that is spelled out, Scrapy warns that it may change."""
    if not settings["FEED_MODE"]:
        for uri, options in settings.getdict("FEEDS").items():
            if "://" not in str(uri) and not options.keys() & {"mode", "overwrite"}:
                settings["FEEDS"].set(uri, options | {"mode": "append"}, "cmdline")


def fit_to_open_files(settings: BaseSettings) -> None:
    most = max(1, sockets_allowed() // 2)
    if not 0 < settings.getint("CONCURRENT_REQUESTS") <= most:
        logger.info("Lowering CONCURRENT_REQUESTS to %d, to fit the limit on open files", most)
        settings.set("CONCURRENT_REQUESTS", most, "cmdline")


def skip_idle_work(settings: BaseSettings, *, owns_logging: bool) -> None:
    for switch, name, path in SLOW_TO_IMPORT:
        if not settings.getbool(switch):
            settings[name].pop(path, None)
    if owns_logging and settings["LOG_LEVEL"] not in ("DEBUG", logging.DEBUG):
        # Scrapy makes two records for each page, and only then finds that nobody wants them.
        _merge(settings, "LOG_LEVELS", dict.fromkeys(["scrapy.core.engine", "scrapy.core.scraper"], "INFO"))


def _is_the_projects(settings: BaseSettings, name: str) -> bool:
    return (settings.getpriority(name) or 0) > SETTINGS_PRIORITIES["addon"]


def _is_a(component: Any, path: str) -> bool:
    # Not issubclass: by its metaclass, any scheduler is a subclass of any other.
    return load_object(path) in getattr(load_object(component), "__mro__", ())


def _merge(settings: BaseSettings, name: str, ours: dict[str, Any]) -> None:
    settings.set(name, ours | settings.getdict(name), settings.getpriority(name) or 0)


def _listed(settings: BaseSettings, name: str, path: str) -> dict[Any, int | None]:
    """The project's entries for a class and its subclasses. Others that are switched off need not exist."""
    return {
        key: order
        for key, order in settings.getdict(name).items()
        if (order is not None or key == path or not isinstance(key, str)) and _is_a(key, path)
    }


def _add(settings: BaseSettings, name: str, path: str, order: int) -> None:
    if not _listed(settings, name, path):
        _merge(settings, name, {path: order})


def _replace_robots(settings: BaseSettings) -> None:
    name, stock = "DOWNLOADER_MIDDLEWARES", load_object(STOCK_ROBOTS)
    theirs = _listed(settings, name, STOCK_ROBOTS)
    if all(load_object(key) is stock and order is not None for key, order in theirs.items()):
        _add(settings, name, "larbinpack.RobotsMiddleware", next(filter(None, theirs.values()), 100))
        # By its path too: before 2.15, a class does not cancel the path that the base setting has.
        for key in {*theirs, STOCK_ROBOTS}:
            settings[name].set(key, None, "cmdline")


def _replace_stock(settings: BaseSettings, name: str, ours: dict[str, str]) -> None:
    base, stock = settings.getdict(f"{name}_BASE"), getattr(default_settings, f"{name}_BASE")
    _merge(settings, name, {key: value for key, value in ours.items() if base.get(key) == stock[key]})
