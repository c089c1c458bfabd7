"""``scrapy larbin pause``"""

from __future__ import annotations

import argparse

from larbinpack.cli.command import Command
from larbinpack.cli.jobs import add_job_arguments, open_job, settings_of
from larbinpack.stores.tables import IS_PAUSED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(
        parser, "Requests under way finish. A pause holds for every worker, and across restarts."
    )


def run(command: Command, opts: argparse.Namespace) -> None:
    with open_job(settings_of(command, opts), opts.spider, writable=True) as store:
        store.set_values({IS_PAUSED: True})
        print(f"The job in {store.place} is paused. To go on, use: {command.program} resume")
