"""Make the local files of a stored job's feeds ready to be appended to."""

import csv
import io
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from larbinpack.outputs.feed_spec import Feed, path_of
from larbinpack.outputs.lines import repair_end

logger = logging.getLogger("larbinpack")

LONGEST_TAIL = 256 << 20


@dataclass
class Ledger:
    """What a job remembers of its feeds."""

    offsets: dict[str, int] = field(default_factory=dict)  # in each file of lines, where a late record starts
    starts: dict[str, int] = field(default_factory=dict)  # how long each other file was before the job
    latest: dict[str, tuple[int, str]] = field(default_factory=dict)  # each feed's batch number and file
    lengths: dict[str, int] = field(default_factory=dict)  # of each file of lines, as far as it was synced
    spooled: int = 0  # bytes
    first_round: int = 0  # of the spider's start requests, since which no feed has begun empty

    def knows(self, path: Path) -> bool:
        return str(path) in self.offsets or str(path) in self.starts


class FeedFiles:
    def __init__(self, ledger: Ledger, *, resumed: bool, was_killed: bool) -> None:
        self._ledger, self._resumed, self._was_killed = ledger, resumed, was_killed

    def repair_latest(self, feed: Feed, uri: str) -> set[str]:
        """Repair what a killed run was writing. Returns the pages it wrote last, which may come again."""
        path = Path(self._ledger.latest.get(feed.template, (0, path_of(uri)))[1])
        start = self._ledger.offsets.get(str(path))
        if self._resumed:
            repair_end(path, torn=True, start=start or 0, quoted=feed.is_csv)
        if (
            start is None
            or not self._was_killed
            or not path.is_file()
            or not 0 < path.stat().st_size - start < LONGEST_TAIL
        ):
            return set()
        with suppress(ValueError, LookupError, TypeError):  # the feed has no url field
            if feed.is_csv:
                column = next(csv_rows(feed, path, 0)).index("url")
                return {row[column] for row in csv_rows(feed, path, start)}
            with path.open("rb") as file:
                file.seek(start)
                return {orjson.loads(line)["url"] for line in file}
        return set()

    def next_batch(self, feed: Feed, uri_of: Callable[[int], str]) -> int:
        """A resumed job leaves the files of its earlier batches as they are."""
        if latest := self._ledger.latest.get(feed.template):
            return latest[0] + Path(latest[1]).exists()
        number = 1  # a Redis worker has no ledger, only its files
        while self._resumed and (path := path_of(uri_of(number))).exists():
            repair_end(path, torn=True, quoted=feed.is_csv)
            number += 1
        return number

    def take(self, feed: Feed, path: Path) -> dict[str, Any]:
        """Get a file ready, and return the feed options that append to it."""
        ledger, name = self._ledger, str(path)
        if not path.is_file():
            if ledger.offsets.get(name):
                logger.warning("%s is gone, and what the job wrote to it is not fetched again", path)
        elif feed.mode == "overwrite" and not ledger.knows(path):
            os.truncate(path, 0)
        elif feed.has_lines:
            repair_end(path, torn=False)
        elif name in ledger.starts:
            os.truncate(path, min(ledger.starts[name], path.stat().st_size))  # the spool has the rest
        size = path.stat().st_size if path.is_file() else 0
        marks = ledger.offsets if feed.has_lines else ledger.starts
        marks[name] = min(marks.get(name, size), size)

        ledger.lengths.pop(name, None)
        options: dict[str, Any] = {"mode": "append", "overwrite": False}
        if size and feed.has_lines and feed.is_csv:
            kwargs = feed.options["item_export_kwargs"]
            options["item_export_kwargs"] = kwargs | {"include_headers_line": False}
            options["fields"] = feed.options["fields"] or (header_of(feed, path) if feed.has_header else None)
        return options


def header_of(feed: Feed, path: Path) -> list[str]:
    return next(csv_rows(feed, path, 0), []) if path.is_file() else []


def csv_rows(feed: Feed, path: Path, start: int) -> Iterator[list[str]]:
    csv.field_size_limit(1 << 30)
    with path.open("rb") as file:
        file.seek(start)
        text = io.TextIOWrapper(file, feed.encoding, "replace", newline="")
        yield from csv.reader(text, delimiter=feed.options["item_export_kwargs"].get("delimiter", ","))
