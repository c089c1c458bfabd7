"""``scrapy larbin resume``"""

from __future__ import annotations

import argparse

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import add_job_arguments, is_running, open_job, settings_of
from larbinpack.stores.tables import IS_PAUSED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "This starts no crawl: one that has stopped goes on by its own command.")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    with open_job(settings_of(command, opts), opts.spider, writable=True) as store:
        store.set_values({IS_PAUSED: False})
        then = "" if is_running(store) else " It is not running: run the crawl again."
        print(f"The job in {store.place} is not paused.{then}")
