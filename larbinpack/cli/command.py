"""``scrapy larbin ...``. Every scrapy command imports this, so it imports nothing of ours until it runs."""

from __future__ import annotations

import argparse
import os
import sys
import traceback
from importlib import import_module
from typing import NoReturn

from scrapy.cmdline import ScrapyArgumentParser
from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

# Each is a module of this package, with add_arguments(parser) and run(command, opts).
SUBCOMMANDS = {
    "crawl": "Crawl from URLs, and write the pages to a file",
    "status": "Show how a job stands, whether or not it is running",
    "add": "Add URLs to a job, for the running crawl or the next one",
    "why": "Say what became of a URL, or why it was not crawled",
    "export": "List a job's failed, queued, fetched or held URLs",
    "retry": "Queue failed URLs again",
    "deny": "Drop the URLs that match a pattern, now and from now on",
    "pause": "Have a job send no requests",
    "resume": "Lift a pause",
    "workers": "Run several Redis workers on this machine",
    "clear": "Delete a job from Redis",
    "key": "Make a key to sign requests with, or print its public part",
    "replay": "Run a spider over stored pages instead of the web",
}
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class Command(ScrapyCommand):
    requires_crawler_process = False
    program = "scrapy larbin"
    python_module: tuple[str, ...] = ("scrapy", "larbin")  # the same, after `python -m`

    def __init__(self) -> None:
        """Scrapy makes each command before it reads its arguments. Nothing else of ours runs so early."""
        super().__init__()
        frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "execute")
        settings = next((frame.f_locals.get("settings") for frame in frames), None)
        if settings and "larbinpack" in str(settings.getdict("ADDONS")):
            from larbinpack.scrapy_ext.own_feeds import declare_endings

            declare_endings(settings)

    def syntax(self) -> str:
        return "<subcommand> [options]"

    def short_desc(self) -> str:
        return "Crawl with larbinpack, look into a job, or steer it"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        # Scrapy's own options may come anywhere. Its parser takes them, and leaves the rest for ours.
        parser.prog, parser.usage = self.program, f"{self.program} {self.syntax()}"
        parser.allow_abbrev = False
        parser.add_argument("-h", "--help", action="store_true", help=argparse.SUPPRESS)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        from larbinpack.errors import JobError
        from larbinpack.stores.base import Outage

        try:
            self._run_subcommand(args, opts)
            sys.stdout.flush()
        except (JobError, Outage, UsageError) as error:
            print(f"larbinpack: {error}", file=sys.stderr)
            self.exitcode = 1
        except KeyboardInterrupt:
            self.exitcode = INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it at exit
            self.exitcode = PIPE_CLOSED

    def _run_subcommand(self, args: list[str], opts: argparse.Namespace) -> None:
        from larbinpack import __version__

        example = f"Example: {self.program} crawl https://example.com -o pages.jsonl"
        parser = _Parser(prog=self.program, description=self.short_desc() + ".", epilog=example)
        parser.add_argument("--version", action="version", version=f"larbinpack {__version__}")
        subparsers = parser.add_subparsers(metavar="SUBCOMMAND", required=True)
        for name, purpose in SUBCOMMANDS.items():
            subparsers.add_parser(name, help=purpose, description=purpose + ".", allow_abbrev=False)
        if not args or args[0] not in SUBCOMMANDS:
            parser.parse_args(["--help"] if opts.help or not args else args)
            return
        module, own = import_module(f"larbinpack.cli.{args[0]}"), subparsers.choices[args[0]]
        module.add_arguments(own)
        own.add_argument("-s", metavar="NAME=VALUE", dest="set", help="a setting (may be repeated)")
        module.run(self, own.parse_intermixed_args(["--help"] if opts.help else args[1:], opts))


class _Parser(ScrapyArgumentParser):
    def error(self, message: str) -> NoReturn:
        from larbinpack.monitor.wording import printable

        raise UsageError(f"{printable(message)}; see {self.prog} --help")
