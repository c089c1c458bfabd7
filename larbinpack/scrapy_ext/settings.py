"""Read Scrapy's settings into the terms of the core."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.request import getproxies

from scrapy import Spider
from scrapy.http import Headers
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from larbinpack.errors import JobError
from larbinpack.net import tls
from larbinpack.net.client import ClientSettings
from larbinpack.net.dns import Resolver
from larbinpack.options import Options, ScrapyOptions
from larbinpack.values import flag, number

SPARE_FILES = 48
SOCKETS_ON_WINDOWS = 512  # all that select() can watch there, and Scrapy's event loop uses it
MOST_IDLE_CONNECTIONS = 512  # each holds about 50 KB for TLS
_TYPED = {
    **dict.fromkeys(["DOWNLOAD_DELAY", "DOWNLOAD_DELAY_JITTER", "DOWNLOAD_TIMEOUT"], number(float)),
    **dict.fromkeys(["CONCURRENT_REQUESTS", "DEPTH_LIMIT", "DOWNLOAD_MAXSIZE", "RETRY_TIMES"], number(int)),
    **dict.fromkeys(["CLOSESPIDER_ITEMCOUNT", "CLOSESPIDER_PAGECOUNT", "REDIRECT_MAX_TIMES"], number(int)),
    **dict.fromkeys(["CLOSESPIDER_TIMEOUT", "DNS_TIMEOUT"], number(float)),
    "CONCURRENT_REQUESTS_PER_DOMAIN": number(int, 1),
    "ROBOTSTXT_OBEY": flag,
}


def check_typed_settings(settings: BaseSettings) -> None:
    """Those that people type most on a command line, where Scrapy would answer with a traceback."""
    for name, parse in _TYPED.items():
        try:
            if isinstance(settings[name], str) or settings[name] == 0:
                settings.set(name, parse(settings[name] or 0), settings.getpriority(name) or 0)
        except ValueError as error:
            raise JobError(f"{name} is wrong: {error}") from None


def has_our_scheduler(settings: BaseSettings) -> bool:
    return bool(getattr(load_object(settings["SCHEDULER"]), "runs_larbin_job", False))


def is_larbin(spider: Spider | None) -> bool:
    return hasattr(spider, "larbin_arguments")


def is_the_projects(component: Any) -> bool:
    """Whether a class, a function or its path is neither Scrapy's nor ours."""
    return not str(getattr(component, "__module__", component)).startswith(("scrapy.", "larbinpack."))


def has_own(settings: BaseSettings, components: str) -> bool:
    return any(
        is_the_projects(name) for name, order in settings.getwithbase(components).items() if order is not None
    )


def has_proxy(settings: BaseSettings) -> bool:
    return settings.getbool("HTTPPROXY_ENABLED") and bool(getproxies().keys() & {"http", "https", "all"})


def read_options(settings: BaseSettings, spider: Spider | None) -> Options:
    user_agent = getattr(spider, "user_agent", None) or settings["USER_AGENT"] or ""
    headers = Headers({"User-Agent": user_agent or None} | settings.getdict("DEFAULT_REQUEST_HEADERS"))
    policy = settings["REFERRER_POLICY"] if settings.getbool("REFERER_ENABLED") else "no-referrer"
    scrapy = ScrapyOptions(
        spider=getattr(spider, "name", ""),
        is_larbin=is_larbin(spider),
        jobdir=os.fspath(settings["JOBDIR"] or ""),
        has_our_scheduler=has_our_scheduler(settings),
        concurrency=settings.getint("CONCURRENT_REQUESTS"),
        may_use_proxy=has_proxy(settings) or has_own(settings, "DOWNLOADER_MIDDLEWARES"),
        obeys_robots=settings.getbool("ROBOTSTXT_OBEY") and _has_our_robots(settings),
        user_agent=user_agent,
        robots_user_agent=settings["ROBOTSTXT_USER_AGENT"] or user_agent,
        headers={name: values for name, values in headers.items() if values},
        compresses=settings.getbool("COMPRESSION_ENABLED"),
        referrer_policy=getattr(load_object(policy), "name", "") if "." in str(policy) else policy,
        depth_limit=settings.getint("DEPTH_LIMIT"),
        max_url_length=settings.getint("URLLENGTH_LIMIT"),
        max_size=settings.getint("DOWNLOAD_MAXSIZE"),
        retry_times=settings.getint("RETRY_TIMES") if settings.getbool("RETRY_ENABLED") else 0,
        retry_statuses=frozenset(map(int, settings.getlist("RETRY_HTTP_CODES"))),
        max_redirects=settings.getint("REDIRECT_MAX_TIMES") if settings.getbool("REDIRECT_ENABLED") else 0,
        redirect_priority=settings.getint("REDIRECT_PRIORITY_ADJUST"),
        follows_refresh=settings.getbool("METAREFRESH_ENABLED"),
    )
    return Options.from_settings(settings, scrapy)


def _has_our_robots(settings: BaseSettings) -> bool:
    listed = (name for name, order in settings.getdict("DOWNLOADER_MIDDLEWARES").items() if order is not None)
    return any(getattr(load_object(name), "enforces_larbin_robots", False) for name in listed)


def resolver_for(settings: BaseSettings) -> Resolver:
    timeout, capacity = settings.getfloat("DNS_TIMEOUT"), settings.getint("DNSCACHE_SIZE")
    return Resolver(timeout, capacity, caches=settings.getbool("DNSCACHE_ENABLED"))


def client_settings(settings: BaseSettings) -> ClientSettings:
    return ClientSettings(
        tls=partial(
            tls.context,
            verifies=settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"),
            ciphers=settings["DOWNLOADER_CLIENT_TLS_CIPHERS"],
            min_version=settings["DOWNLOAD_TLS_MIN_VERSION"],
            max_version=settings["DOWNLOAD_TLS_MAX_VERSION"],
        ),
        timeout=settings.getfloat("DOWNLOAD_TIMEOUT"),
        max_size=settings.getint("DOWNLOAD_MAXSIZE"),
        warn_size=settings.getint("DOWNLOAD_WARNSIZE"),
        keeps_partial=not settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS"),
        keeps_gzip=bool(settings["LARBIN_WARC_DIR"]),
        # Downloads may take half of the sockets.
        most_idle=settings.getint("CONCURRENT_CONNECTIONS_PER_HANDLER")
        or min(sockets_allowed() // 4, MOST_IDLE_CONNECTIONS),
        keep_alive=settings.getfloat("CONNECTION_KEEPALIVE_TIMEOUT"),
        bind=bind_address(settings["DOWNLOAD_BIND_ADDRESS"]),
    )


def bind_address(value: Any) -> tuple[str, int] | None:
    return None if not value else (value, 0) if isinstance(value, str) else (value[0], value[1])


def sockets_allowed() -> int:
    """How many sockets fit under the open-files limit, which is first raised as far as is useful."""
    try:
        import resource
    except ImportError:
        return SOCKETS_ON_WINDOWS - SPARE_FILES

    for wanted in (65536, 10240):  # macOS allows no more than the second
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return (soft if soft > 0 else 1 << 20) - SPARE_FILES
