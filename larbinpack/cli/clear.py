"""``scrapy larbin clear``"""

from __future__ import annotations

import argparse
from contextlib import closing

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import (
    add_job_arguments,
    names_redis,
    no_such_job,
    redis_store,
    settings_of,
)
from larbinpack.errors import JobError
from larbinpack.monitor.wording import counted
from larbinpack.monitor.workers import live_workers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "")
    parser.epilog = (
        "This deletes the job's queue, seen tables and history, so that the next crawl starts afresh."
        " Output files stay. Name the job with --job redis://host (and -s LARBIN_JOB=name)."
    )


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    from larbinpack.stores.roster import LEASE

    if not names_redis(settings := settings_of(command, opts)):
        raise JobError("name a Redis job with --job redis://host; to clear a JOBDIR, delete the folder")
    with closing(redis_store(settings, opts.spider)) as store:
        if live := live_workers(store):
            raise JobError(
                f"the job in {store.place} has {counted(len(live), 'live worker')}: stop the crawl first"
                f" (a killed worker counts for {LEASE:.0f} s)"
            )
        if not (keys := store.clear()):
            raise no_such_job(store, settings, opts.spider)
        print(f"Deleted the job in {store.place} ({counted(keys, 'key')}).")
        if store.read_input(1):
            print("URLs that were pushed to the spider's start_urls key are still there, for the next crawl.")
