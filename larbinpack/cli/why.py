"""``scrapy larbin why``"""

from __future__ import annotations

import argparse

from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import add_job_arguments, keys_of, open_job, settings_of
from larbinpack.monitor.inquiry import Inquiry
from larbinpack.monitor.steps import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(
        parser,
        "The answer is one of: fetched, redirected, duplicate, failed, left, queued, held, added, seen,"
        " skipped (by scope, a pattern, robots.txt or another rule, with the way to undo it) and not found."
        " Nothing is downloaded.",
    )
    parser.add_argument("urls", nargs="+", metavar="URL", help="a URL that you expected in the output")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    settings = settings_of(command, opts)
    with open_job(settings, opts.spider) as store:
        inquiry = Inquiry(store, keys_of(store, settings))
        for text in opts.urls:
            print("\n  ".join(finish(inquiry.answer(text))))
