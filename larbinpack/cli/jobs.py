"""Find the job that a command's settings name."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from scrapy import Request, Spider
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.request import RequestFingerprinter

from larbinpack.api.shorthand import settings_for
from larbinpack.errors import JobError, Reason
from larbinpack.monitor.inquiry import options_of
from larbinpack.monitor.status import Status, is_live, is_marked_live, with_losses
from larbinpack.monitor.steering import RETRIABLE, check_reasons
from larbinpack.monitor.workers import live_workers
from larbinpack.options import Options
from larbinpack.seen.keys import Keys
from larbinpack.stores.base import Store
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.stores.tables import FORMAT_VERSION, IDENTITY, RULES, STATUS, Selection
from larbinpack.urls.key import hash128
from larbinpack.values import words

if TYPE_CHECKING:
    from larbinpack.stores.redis import RedisStore

NAMING = "Name the job with --job, or as for the crawl, with -s JOBDIR=job or -s REDIS_URL=redis://host."


def add_job_arguments(parser: argparse.ArgumentParser, explanation: str) -> None:
    parser.epilog = f"{explanation} {NAMING}"
    parser.add_argument("--job", metavar="DIR", help="the job's folder, or its redis:// URL")
    parser.add_argument("--spider", default="larbin", help="whose job it is in Redis (default: larbin)")


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action="extend", default=[])
    add("--reason", type=words(), help="only with this reason, such as timeout (may be repeated)")
    add("--status", type=_statuses, help="only with this HTTP status, such as 503 or 5xx (may be repeated)")


def _statuses(text: str) -> list[int]:
    statuses: list[int] = []
    for word in words()(text.lower()):
        if not re.fullmatch(r"[1-9]([0-9][0-9]|xx)", word):
            raise argparse.ArgumentTypeError("expected a status such as 503 or 5xx")
        statuses += range(int(word.replace("x", "0")), int(word.replace("x", "9")) + 1)
    return statuses


def selection_in(opts: argparse.Namespace, state: str) -> Selection:
    check_reasons(opts.reason, RETRIABLE if state == "failed" else list(Reason))
    return Selection(reasons=opts.reason, statuses=opts.status)


def settings_of(command: ScrapyCommand, opts: argparse.Namespace) -> Settings:
    assert command.settings is not None
    command.settings.setdict(settings_for(opts.job), "cmdline")
    return command.settings


def names_redis(settings: Settings) -> bool:
    """A Redis address alone will do, unless there is a JOBDIR. What is typed outranks settings.py."""
    jobdir = settings.getpriority("JOBDIR") or 0 if settings["JOBDIR"] else -1
    is_chosen = Options.from_settings(settings).frontier == "redis"
    if is_chosen:
        return (settings.getpriority("LARBIN_FRONTIER") or 0) >= jobdir
    return any(
        settings[name] and (settings.getpriority(name) or 0) > jobdir
        for name in ("REDIS_URL", "REDIS_HOST", "REDIS_SENTINELS", "REDIS_STARTUP_NODES")
    )


def redis_store(settings: Settings, spider: str) -> RedisStore:
    from larbinpack.stores.redis import RedisStore

    store = RedisStore(settings, Options.from_settings(settings).job or spider, spider)
    if (actual := spider_of(store) or spider) != spider:  # its name is part of the key for input
        store.close()
        return RedisStore(settings, Options.from_settings(settings).job or spider, actual)
    return store


def spider_of(store: Store) -> str | None:
    return (store.value(IDENTITY) or {}).get("the spider")


@contextmanager
def open_job(
    settings: Settings, spider: str, *, writable: bool = False, may_be_new: bool = False
) -> Iterator[Store]:
    """Input may be left in Redis for a job that has not started yet."""
    store: Store
    if names_redis(settings):
        store = redis_store(settings, spider)
    elif settings["JOBDIR"]:
        store = SqliteStore.existing(os.fspath(settings["JOBDIR"]), writable=writable)
    else:
        raise JobError("name the job with --job DIR, -s JOBDIR=job or -s REDIS_URL=redis://host")
    with closing(store):
        if store.has_workers and not may_be_new and not store.value(FORMAT_VERSION):
            raise no_such_job(store, settings, spider)
        yield store


def no_such_job(store: Store, settings: Settings, spider: str) -> JobError:
    name = Options.from_settings(settings).job or spider
    return JobError(f"{store.place} holds no job named {name!r}: check --spider and LARBIN_JOB")


def keys_of(store: Store, settings: Settings) -> Keys:
    """As the crawl has them."""
    options, kind = options_of(store), load_object(settings["REQUEST_FINGERPRINTER_CLASS"])
    fingerprint = build_from_crawler(kind, Crawler(Spider, settings.copy())).fingerprint
    return Keys(
        options.ignored_params if store.value(RULES) else (),
        is_classic=options.seen == "classic",
        custom=None if kind is RequestFingerprinter else lambda url: hash128(fingerprint(Request(url))),
    )


def is_running(store: Store) -> bool:
    return any(map(is_live, runs_of(store)))


def runs_of(store: Store) -> list[Status]:
    """Every run that the job has had, oldest first."""
    runs: dict[str, Status] = dict(store.rows(STATUS))
    if isinstance(store, SqliteStore):
        latest = sorted(runs, key=lambda token: runs[token]["started"])[-1:]
        return with_losses(runs, latest if is_marked_live(str(store.folder)) else [])
    return with_losses(runs, live_workers(store))
