"""Open the store that the settings name."""

import os
from pathlib import Path
from typing import Any

from larbinpack.errors import JobError
from larbinpack.options import Options
from larbinpack.stores.base import Store
from larbinpack.stores.sqlite import FILE_NAME, SqliteStore


def open_store(options: Options, settings: Any) -> Store:
    """``settings`` are Scrapy's, which say how to reach Redis."""
    jobdir, spider = options.scrapy.jobdir, options.scrapy.spider
    if options.frontier == "redis":
        from larbinpack.stores.redis import RedisStore

        if "classic" in (options.seen, options.dedup):
            raise JobError("the classic tables cannot be divided between Redis workers")
        return RedisStore(settings, options.job or spider, spider, options.shards)
    if jobdir and options.scrapy.has_our_scheduler and Path(jobdir, "requests.queue").exists():
        raise JobError(
            f"JOBDIR {jobdir} belongs to Scrapy's own scheduler:"
            " finish that job without larbinpack, or name a new JOBDIR"
        )
    if jobdir and not Path(jobdir, FILE_NAME).exists() and Path(jobdir, f"{FILE_NAME}-wal").exists():
        raise JobError(f"JOBDIR {jobdir} is damaged ({FILE_NAME} is missing): restore it, or start a new job")
    return SqliteStore.for_crawl(jobdir)


def open_earlier(options: Options, settings: Any) -> Store | None:
    """The job that ``since`` names, to be read."""
    if not (since := options.since):
        return None
    if since.startswith("redis:"):
        from larbinpack.stores.redis import RedisStore

        name = since.removeprefix("redis:")
        if options.frontier != "redis" or name != (options.job or options.scrapy.spider):
            return RedisStore(settings, name, "")
    elif not options.scrapy.jobdir or os.path.realpath(since) != os.path.realpath(options.scrapy.jobdir):
        return SqliteStore.existing(since)
    raise JobError("since must name an earlier job, and this crawl a new JOBDIR or LARBIN_JOB")
