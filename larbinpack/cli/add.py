"""``scrapy larbin add``"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import add_job_arguments, is_running, keys_of, open_job, settings_of, spider_of
from larbinpack.crawling.seeds.sources import parse_seed
from larbinpack.errors import JobError
from larbinpack.monitor.inputs import ONLY_LARBIN, read_inputs
from larbinpack.monitor.inquiry import Inquiry
from larbinpack.monitor.wording import counted, printable
from larbinpack.stores.tables import RULES
from larbinpack.urls.parse import without_credentials

SLICE = 2000  # the crawl's commit waits for each


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "Each URL becomes a seed, so its links are followed within the job's scope.")
    parser.add_argument("urls", nargs="+", metavar="URL", help="a URL or host name, or - for lines on stdin")
    parser.add_argument("--priority", type=int, default=0, help="above 0, it goes in the priority queue")
    parser.add_argument("--depth", type=int, default=0, help="the depth that it starts at (default: 0)")
    parser.add_argument("--tag", help="the tag of its page, and of all that it leads to")
    parser.add_argument("--force", action="store_true", help="fetch it even if it has been seen")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    settings = settings_of(command, opts)
    with open_job(settings, opts.spider, writable=True, may_be_new=True) as store:
        spider = spider_of(store)
        if spider not in (None, "larbin") and not store.value(RULES):
            raise JobError(f"the job in {store.place} belongs to the spider {spider!r}, and {ONLY_LARBIN}")
        try:
            defaults = {name: getattr(opts, name) for name in ("priority", "depth", "tag", "force")}
            inputs = read_inputs(_entries(opts.urls), defaults)
        except (TypeError, ValueError) as error:
            raise JobError(printable(str(error))) from None
        if any(without_credentials(given.url) != given.url for given in inputs):
            raise JobError(
                "a job stores no password: give such a URL to the crawl as a seed; nothing was added"
            )
        inquiry = Inquiry(store, keys_of(store, settings))
        seeds = (parse_seed(given.url) for given in inputs if not given.force)
        seen = sum(inquiry.has_seen(seed.url) for seed in seeds if seed)
        for at in range(0, len(inputs), SLICE):  # a seen URL too becomes a seed, which may widen the scope
            store.push_input([given.line() for given in inputs[at : at + SLICE]])
        said = [f"Added {counted(len(inputs) - seen, 'URL')} to the job in {store.place}."]
        if seen:
            said.append(f"It has already seen {seen:,}: to fetch those again, use --force.")
        if seen < len(inputs) and not is_running(store):
            said.append("It is not running; its next run takes the input.")
        print(*said)


def _entries(arguments: list[str]) -> Iterator[bytes]:
    for argument in arguments:
        yield from sys.stdin.buffer if argument == "-" else [os.fsencode(argument)]
