"""Have Scrapy's files and images pipelines give a resumed job the results that an unbroken one would get."""

from __future__ import annotations

import sys
import time
from functools import partial
from typing import Any

from scrapy.crawler import Crawler
from twisted.internet.defer import Deferred, maybeDeferred

from larbinpack.job.job import Job
from larbinpack.stores.tables import ROUND_BEGAN


def forget_unacknowledged_files(crawler: Crawler, job: Job) -> None:
    """A killed run may have stored a file and not its item. As "uptodate", it would pass for an old one."""
    began = None if job.had_finished else job.store.value(ROUND_BEGAN)
    if began is None:
        return job.tables.put_value(ROUND_BEGAN, time.time())
    files = sys.modules.get("scrapy.pipelines.files")  # it is slow to import
    for pipeline in getattr(crawler.engine.scraper.itemproc, "middlewares", ()):
        if files and isinstance(pipeline, files.FilesPipeline):
            pipeline.store.stat_file = partial(_stat_if_older, pipeline.store.stat_file, began)
    return None


def _stat_if_older(stat_file: Any, began: float, *args: Any, **kwargs: Any) -> Deferred[Any]:
    def if_older(stat: Any) -> Any:
        return {} if stat and (stat.get("last_modified") or 0) >= int(began) else stat

    return maybeDeferred(stat_file, *args, **kwargs).addCallback(if_older)
