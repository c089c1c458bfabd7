"""What the subcommands that run a spider have in common."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.commands import ScrapyCommand
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.settings import Settings
from scrapy.utils.conf import feed_process_params_from_cli
from scrapy.utils.misc import load_object

from larbinpack.api.shorthand import ADDON
from larbinpack.errors import JobError
from larbinpack.scrapy_ext.own_feeds import KINDS, declare_endings


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        metavar="FILE",
        help="add to FILE: .jsonl, .csv, .json or .xml; - is JSON Lines on stdout, and -:csv is CSV",
    )
    parser.add_argument("-O", "--overwrite-output", action="append", metavar="FILE", help="replace FILE")


def set_feeds(settings: Settings, added_to: list[str] | None, replaced: list[str] | None = None) -> None:
    def named(outputs: list[str] | None) -> list[str]:
        """A folder's name may have a dot in it, so its format, which is none, is spelled out."""
        names = (f"{output}:" if output.endswith(("/", "\\")) else output for output in outputs or ())
        return ["-:jsonl" if name == "-" else name for name in names]

    if added_to or replaced:
        declare_endings(settings)
        formats = settings.getwithbase("FEED_EXPORTERS")
        for name in (*named(added_to), *named(replaced)):
            if not {Path(name).suffix[1:], name.rpartition(":")[2]} & formats.keys():
                raise JobError(f"cannot tell what to write to {name}: name {KINDS}")
        feeds = feed_process_params_from_cli(settings, named(added_to), overwrite_output=named(replaced))
        settings.set("FEEDS", feeds, "cmdline")


def ensure_addon(settings: Settings) -> None:
    if load_object(ADDON) not in map(load_object, settings.getdict("ADDONS")):
        settings["ADDONS"][ADDON] = 100


def spider_named(process: AsyncCrawlerProcess, name: str) -> type[Spider]:
    if name not in (names := process.spider_loader.list()):
        raise JobError(f"there is no spider named {name}; there are {', '.join(sorted(names))}")
    return process.spider_loader.load(name)


def run_to_end(
    command: ScrapyCommand, process: AsyncCrawlerProcess, crawler: Crawler, arguments: Mapping[str, Any]
) -> None:
    crawling = process.crawl(crawler, **arguments)
    process.start()
    if crawling.done() and not crawling.cancelled():
        crawling.result()
    if process.bootstrap_failed or crawler.stats.get_value("finish_reason_error"):
        command.exitcode = command.exitcode or 1
