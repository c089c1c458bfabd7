"""``larbinpack ...``: the same subcommands as ``scrapy larbin``, with no project's settings."""

from __future__ import annotations

import sys

from scrapy.cmdline import execute
from scrapy.settings import Settings

from larbinpack.cli.command import Command


class Standalone(Command):
    program = "larbinpack"
    python_module = ("larbinpack",)
    default_settings = {"BOT_NAME": "larbinpack", "ADDONS": {"larbinpack.Addon": 100}}


def main() -> None:
    # Scrapy names a command after its module.
    execute(["larbinpack", "main", *sys.argv[1:]], Settings({"COMMANDS_MODULE": __name__}))
