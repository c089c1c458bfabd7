"""``scrapy larbin add``"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import add_job_arguments, open_job, runs_of, settings_of, spider_of
from larbinpack.errors import JobError
from larbinpack.monitor.inputs import ONLY_LARBIN, read_inputs
from larbinpack.monitor.status import is_live
from larbinpack.monitor.wording import counted, printable
from larbinpack.stores.tables import RULES

SLICE = 2000  # the crawl's commit waits for each


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "Each URL becomes a seed, so its links are followed within the job's scope.")
    parser.add_argument("urls", nargs="+", metavar="URL", help="a URL or host name, or - for lines on stdin")
    parser.add_argument("--priority", type=int, default=0, help="above 0, it goes in the priority queue")
    parser.add_argument("--depth", type=int, default=0, help="the depth that it starts at (default: 0)")
    parser.add_argument("--tag", help="the tag of its page, and of all that it leads to")
    parser.add_argument("--force", action="store_true", help="fetch it even if it has been seen")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    with open_job(settings_of(command, opts), opts.spider, to_add=True) as store:
        spider = spider_of(store)
        if spider not in (None, "larbin") and not store.value(RULES):
            raise JobError(f"the job in {store.place} belongs to the spider {spider!r}, and {ONLY_LARBIN}")
        try:
            defaults = {name: getattr(opts, name) for name in ("priority", "depth", "tag", "force")}
            lines = [given.line() for given in read_inputs(_entries(opts.urls), defaults)]
        except (TypeError, ValueError) as error:
            raise JobError(printable(str(error))) from None
        for at in range(0, len(lines), SLICE):
            store.push_input(lines[at : at + SLICE])
        is_running = any(map(is_live, runs_of(store)))
        then = "" if is_running else " It is not running; its next run takes the input."
        print(f"Added {counted(len(lines), 'URL')} to the job in {store.place}.{then}")


def _entries(arguments: list[str]) -> Iterator[bytes]:
    for argument in arguments:
        yield from sys.stdin.buffer if argument == "-" else [os.fsencode(argument)]
