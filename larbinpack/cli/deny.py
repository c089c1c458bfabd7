"""``scrapy larbin deny``"""

from __future__ import annotations

import argparse

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import add_job_arguments, open_job, settings_of
from larbinpack.monitor import steering
from larbinpack.monitor.steps import finish
from larbinpack.monitor.wording import counted, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(
        parser, "It holds within a second, and in every later run. The job keeps what it drops."
    )
    parser.add_argument("pattern", metavar="PATTERN", help="a regular expression, searched for in each URL")
    parser.add_argument("--undo", action="store_true", help="lift it, and take up what it dropped")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    shown = printable(opts.pattern)
    with open_job(settings_of(command, opts), opts.spider, writable=True) as store:
        if opts.undo:
            steering.undo_denial(store, opts.pattern)
            print(f"{shown} is no longer denied. What was dropped is queued again, now or by the next run.")
        else:
            count = finish(steering.deny(store, opts.pattern))
            print(f"Dropped {counted(count, 'queued URL')}. The job in {store.place} now denies {shown}")
