"""``scrapy larbin ...``. Every scrapy command imports this, so it imports a subcommand only to use it."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module
from typing import Any

from scrapy.cmdline import ScrapyArgumentParser
from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

from larbinpack.errors import JobError
from larbinpack.monitor.wording import printable
from larbinpack.stores.base import Outage

NAMING = "Name the job as for the crawl, with -s JOBDIR=job or -s REDIS_URL=redis://host."

# Each module has add_arguments(parser) and run(command, opts).
SUBCOMMANDS = {
    "status": ("cli.status", "Show how a job stands, whether or not it is running"),
    "add": ("cli.add", "Add URLs to a job, for the running crawl or the next one"),
    "why": ("cli.why", "Say what became of a URL, or why it was not crawled"),
    "workers": ("cli.workers", "Run several Redis workers on this machine"),
    "clear": ("cli.clear", "Delete a job from Redis"),
    "replay": ("cli.replay", "Run a spider over stored pages instead of the web"),
}


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "<subcommand> [options]"

    def short_desc(self) -> str:
        return "Look into a larbinpack job, add to it, or run its workers"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        # Scrapy's own options may come anywhere. Its parser takes them, and leaves the rest for ours.
        parser.add_argument("-h", "--help", action="store_true", help=argparse.SUPPRESS)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        name = args[0] if args else None
        parser = _Parser(
            prog="scrapy larbin",
            description=self.short_desc() + ".",
            epilog=NAMING,
        )
        subparsers = parser.add_subparsers(metavar="SUBCOMMAND", required=True)
        try:
            for each, (_, purpose) in SUBCOMMANDS.items():
                subparsers.add_parser(each, help=purpose, description=purpose + ".")
            if name not in SUBCOMMANDS:
                parser.parse_args(["--help"] if opts.help or not args else args)
                return
            module, own = import_module(f"larbinpack.{SUBCOMMANDS[name][0]}"), subparsers.choices[name]
            module.add_arguments(own)
            own.add_argument("-s", metavar="NAME=VALUE", dest="set", help="a setting (may be repeated)")
            module.run(self, own.parse_intermixed_args(["--help"] if opts.help else args[1:], opts))
        except (JobError, Outage, UsageError) as error:
            print(f"larbinpack: {error}", file=sys.stderr)
            self.exitcode = 1


class _Parser(ScrapyArgumentParser):
    def error(self, message: str) -> Any:
        raise JobError(f"{printable(message)}; see {self.prog} --help")
