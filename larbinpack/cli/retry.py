"""``scrapy larbin retry``"""

from __future__ import annotations

import argparse

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import (
    add_job_arguments,
    add_selection_arguments,
    is_running,
    open_job,
    selection_in,
    settings_of,
)
from larbinpack.crawling.requeue import link_in_line
from larbinpack.monitor import steering
from larbinpack.monitor.steps import finish
from larbinpack.monitor.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "Each URL keeps its depth, seed, tag and referrer, and none is queued twice.")
    add_selection_arguments(parser)


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    selection = selection_in(opts, "failed")
    with open_job(settings_of(command, opts), opts.spider, writable=True) as store:
        count = finish(steering.retry(store, selection))
        then = " It is not running: run the crawl again." if count and not is_running(store) else ""
        if not count and any(map(link_in_line, store.read_input(100))):
            then = " Others wait to be tried." + " It is not running: run the crawl again." * (
                not is_running(store)
            )
        print(f"Queued {counted(count, 'failed URL')} again in the job in {store.place}.{then}")
