"""Find the job that a command's settings name."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from scrapy.commands import ScrapyCommand
from scrapy.settings import Settings

from larbinpack.api.shorthand import settings_for
from larbinpack.errors import JobError
from larbinpack.monitor.status import Status, is_marked_live, with_losses
from larbinpack.monitor.workers import live_workers
from larbinpack.options import Options
from larbinpack.stores.base import Store
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.stores.tables import FORMAT_VERSION, IDENTITY, STATUS

if TYPE_CHECKING:
    from larbinpack.stores.redis import RedisStore

NAMING = "Name the job with --job, or as for the crawl, with -s JOBDIR=job or -s REDIS_URL=redis://host."


def add_job_arguments(parser: argparse.ArgumentParser, explanation: str) -> None:
    parser.epilog = f"{explanation} {NAMING}"
    parser.add_argument("--job", metavar="DIR", help="the job's folder, or its redis:// URL")
    parser.add_argument("--spider", default="larbin", help="whose job it is in Redis (default: larbin)")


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
        settings[name] and (settings.getpriority(name) or 0) > jobdir for name in ("REDIS_URL", "REDIS_HOST")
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
def open_job(settings: Settings, spider: str, *, to_add: bool = False) -> Iterator[Store]:
    """Input may be left in Redis for a job that has not started yet."""
    store: Store
    if names_redis(settings):
        store = redis_store(settings, spider)
    elif settings["JOBDIR"]:
        store = SqliteStore.existing(os.fspath(settings["JOBDIR"]), writable=to_add)
    else:
        raise JobError("name the job with --job DIR, -s JOBDIR=job or -s REDIS_URL=redis://host")
    with closing(store):
        if store.shared and not to_add and not store.value(FORMAT_VERSION):
            raise no_such_job(store, settings, spider)
        yield store


def no_such_job(store: Store, settings: Settings, spider: str) -> JobError:
    name = Options.from_settings(settings).job or spider
    return JobError(f"{store.place} holds no job named {name!r}: check --spider and LARBIN_JOB")


def runs_of(store: Store) -> list[Status]:
    """Every run that the job has had, oldest first."""
    runs: dict[str, Status] = dict(store.rows(STATUS))
    if isinstance(store, SqliteStore):
        latest = sorted(runs, key=lambda token: runs[token]["started"])[-1:]
        return with_losses(runs, latest if is_marked_live(str(store.folder)) else [])
    return with_losses(runs, live_workers(store))
