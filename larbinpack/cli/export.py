"""``scrapy larbin export``"""

from __future__ import annotations

import argparse
import csv
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import orjson
from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import (
    add_job_arguments,
    add_selection_arguments,
    open_job,
    selection_in,
    settings_of,
)
from larbinpack.errors import JobError
from larbinpack.job.side_queues import selects
from larbinpack.monitor import listing
from larbinpack.monitor.listing import Listed
from larbinpack.monitor.wording import counted
from larbinpack.outputs.exporters import as_text
from larbinpack.plumbing import replacing

STATES = {
    "left": listing.left,
    "failed": listing.failed,
    "skipped": listing.skipped,
    "queued": listing.queued,
    "fetched": listing.fetched,
    "held": listing.held,
}
FORMATS = ("csv", "jsonl", "jl", "jsonlines")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, f"The columns are {', '.join(Listed._fields)}.")
    parser.add_argument(
        "--state", required=True, choices=STATES, help="held is what a rule, a denial or a budget keeps back"
    )
    add_selection_arguments(parser)
    outputs = parser.add_mutually_exclusive_group()
    outputs.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="a .csv or .jsonl file, new or an earlier export (default: JSON Lines on stdout; -:csv is CSV)",
    )
    outputs.add_argument("-O", "--overwrite-output", metavar="FILE", help="the same, whatever FILE holds")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    (name, kind), selection = _target(opts.overwrite_output or opts.output), selection_in(opts, opts.state)
    with open_job(settings_of(command, opts), opts.spider) as store:
        rows: Iterable[Listed] = filter(None, STATES[opts.state](store))
        if any(selection.values()):
            rows = (row for row in rows if selects(selection, row.reason or "", row.status))
        with _opened(name, may_replace=bool(opts.overwrite_output)) as file:
            count = _write_csv(rows, file) if kind == "csv" else _write_lines(rows, file)
    if name != "-":
        print(f"Wrote {counted(count, f'{opts.state} URL')} to {name}.", file=sys.stderr)


def _target(output: str) -> tuple[str, str]:
    name, colon, kind = output.rpartition(":")
    if not (colon and kind in FORMATS):
        name, kind = output, "jsonl" if output == "-" else Path(output).suffix[1:].lower()
    if kind not in FORMATS:
        raise JobError(f"cannot tell the format of {output}: name a .csv or .jsonl file")
    return name, kind


@contextmanager
def _opened(name: str, *, may_replace: bool) -> Iterator[TextIO]:
    """A file gets its name only once it is whole."""
    path = Path(name)
    try:
        if name == "-" or (path.exists() and not path.is_file()):
            place = sys.stdout.fileno() if name == "-" else name
            with open(place, "w", encoding="utf-8", newline="", closefd=name != "-") as file:
                yield file
            return
        if path.exists() and not (may_replace or _is_an_export(path)):
            raise JobError(f"{name} holds something else: name another file, or use -O to replace it")
        with replacing(path.resolve()) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise JobError(f"cannot write {name}: {error.strerror}") from None


def _is_an_export(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.readline(1 << 20).strip()
    try:
        return tuple(orjson.loads(first)) == Listed._fields
    except (ValueError, TypeError):
        return first in (b"", ",".join(Listed._fields).encode())


def _write_csv(rows: Iterable[Listed], file: TextIO) -> int:
    count, write = 0, csv.writer(file).writerow
    write(Listed._fields)
    for row in rows:
        count += 1
        write([as_text(cell) if type(cell) is str and not cell[:1].isalpha() else cell for cell in row])
    return count


def _write_lines(rows: Iterable[Listed], file: TextIO) -> int:
    count = 0
    for row in rows:
        count += 1
        file.buffer.write(orjson.dumps(row._asdict(), option=orjson.OPT_APPEND_NEWLINE))
    return count
