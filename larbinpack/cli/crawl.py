"""``larbinpack crawl``: a thin front on the larbin spider."""

from __future__ import annotations

import argparse
import logging
import sys
import warnings
from pathlib import Path

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.exceptions import ScrapyDeprecationWarning
from scrapy.settings import SETTINGS_PRIORITIES, Settings

from larbinpack.api.shorthand import settings_for
from larbinpack.cli.command import Command
from larbinpack.cli.flags import add_flags, arguments_in, checked
from larbinpack.cli.running import add_output_arguments, ensure_addon, run_to_end, set_feeds, spider_named
from larbinpack.errors import JobError
from larbinpack.stores.sqlite import FILE_NAME
from larbinpack.values import number

OTHER_SOURCES = ("LARBIN_SEEDS", "LARBIN_KEEP_OPEN", "LARBIN_SINCE")  # of URLs
QUIET = {
    "LOG_LEVEL": "WARNING",
    "LOG_LEVELS": {"scrapy": "WARNING"},
    "LOG_FORMAT": "%(levelname)s: %(message)s",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s URL... [-o FILE] [options]"
    parser.epilog = (
        f"Example: {parser.prog} https://example.com --fields url,title,markdown -o pages.jsonl --job job."
        " With --job, Ctrl-C or a kill loses nothing, and the same command goes on."
    )
    add = parser.add_argument
    add("urls", nargs="*", metavar="URL", help="a URL or host name, a file of them, or - for stdin")
    add_output_arguments(parser)
    add("--job", metavar="DIR", help="keep the job in this folder, or at this redis:// URL, to resume it")
    add(
        "--delay",
        type=checked(number(float)),
        metavar="SECONDS",
        help="between requests to one host (default: 1)",
    )
    add("--depth", type=checked(number(int)), metavar="N", help="go at most N links from a seed")
    add("-v", "--verbose", action="count", default=0, help="show the whole log; twice, also each request")
    add_flags(parser)


def run(command: Command, opts: argparse.Namespace) -> None:
    settings = command.settings
    assert settings is not None
    opts.seeds = [*opts.urls, *(opts.seeds or ())]
    arguments = arguments_in(opts)
    settings.setdict(settings_for(opts.job, opts.delay, opts.depth), "cmdline")
    is_shared = settings["LARBIN_FRONTIER"] == "redis"
    if not (opts.seeds or opts.since or is_shared or any(settings[name] for name in OTHER_SOURCES)):
        if not (jobdir := settings["JOBDIR"]):
            raise JobError(f"name a URL to crawl, or a file of them; see {command.program} crawl --help")
        if not Path(jobdir, FILE_NAME).exists():
            raise JobError(f"{jobdir} holds no job to go on with: name a URL to start one")
    if opts.depth == 0:
        arguments["scope"] = "seeds"
    set_feeds(settings, opts.output, opts.overwrite_output)
    ensure_addon(settings)
    if opts.job and not (settings.getdict("FEEDS") or opts.audit or opts.seed_report or opts.set):
        print("WARNING: There is no -o, so this job keeps no page, and fetches none twice.", file=sys.stderr)
    process = _process_for(settings, opts.verbose)
    run_to_end(command, process, process.create_crawler(spider_named(process, "larbin")), arguments)


def _process_for(settings: Settings, verbosity: int) -> AsyncCrawlerProcess:
    """Unless a log is asked for, show only warnings and what larbinpack itself has to say."""
    is_typed = settings.getpriority("LOG_LEVEL") == SETTINGS_PRIORITIES["cmdline"]
    if verbosity or is_typed or settings["LOG_FILE"] or not settings.getbool("LOG_ENABLED"):
        if not is_typed:
            settings.set("LOG_LEVEL", "DEBUG" if verbosity > 1 else "INFO", "cmdline")
        return AsyncCrawlerProcess(settings)
    settings.setdict(QUIET, "cmdline")
    warnings.simplefilter("ignore", ScrapyDeprecationWarning)
    process, news = AsyncCrawlerProcess(settings), logging.StreamHandler()
    news.addFilter(lambda record: record.name == "larbinpack" and record.levelno == logging.INFO)
    logging.root.addHandler(news)
    return process
