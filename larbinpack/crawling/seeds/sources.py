"""Read seeds as people keep them: on the command line, in a list, or in a spreadsheet's table."""

import csv
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import frostwork
from w3lib.encoding import resolve_encoding

from larbinpack.crawling.seeds.table import (
    Layout,
    clean,
    find_layout,
    is_bare_host,
    is_comment,
    is_url,
    looks_like_seed,
    whole_line,
)
from larbinpack.errors import JobError
from larbinpack.options import Options
from larbinpack.urls.parse import normalize, without_credentials

HEAD_LINES = 500
LONGEST_LINE = 1 << 17
_FILE_NAME = re.compile(r"[./~].*|[^:]*\.(txt|csv|tsv|gz|lst|list|xlsx?|ods|json|jsonl)", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    text: str  # as written, credentials and all
    id: str | None = None


class Seed(NamedTuple):
    url: str
    is_guess: bool  # no scheme was given


def parse_seed(text: str) -> Seed | None:
    if is_url(text):
        url = normalize(text)
        return Seed(url, False) if url else None
    url = normalize(f"https://{text}") if is_bare_host(text) else None
    return Seed(url, True) if url else None


class Source:
    """One value of ``seeds``. Making one checks it; ``rows`` streams it."""

    def __init__(self, value: str, url_column: str | None = None, id_column: str | None = None) -> None:
        self._value = value = value.strip()
        self.is_stdin = value == "-"
        path = os.path.expanduser(value)  # noqa: PTH111
        is_folder = os.path.isdir(path)  # noqa: PTH112
        is_file = os.path.exists(path) and not (is_folder and looks_like_seed(value))  # noqa: PTH110
        names_file = _FILE_NAME.fullmatch(value) and not ("/" in value and is_bare_host(value))
        self._path = Path(path) if is_file or names_file else None
        self.name = "standard input" if self.is_stdin else value if self._path else "the seeds"
        self._unread: Iterator[str] | None = None
        if self.is_stdin or self._path:
            lines = self._lines()
            head = list(islice(lines, HEAD_LINES))
            self._layout = find_layout(self.name, head, url_column, id_column)
            self._unread = chain(head, lines)
            first: Iterator[Row] = self._rows_of(iter(head), self._layout)
        elif id_column or url_column:
            raise JobError("id_column and url_column need a file of seeds")
        else:
            first = self.rows()
        rows = list(first)
        if not any(parse_seed(row.text) for row in rows):
            example = f": {without_credentials(rows[0].text)[:80]!r} is neither" if rows else ""
            raise JobError(f"there is no http(s) URL or host name in {self.name}{example}")

    @property
    def may_block(self) -> bool:
        return self.is_stdin or bool(self._path and not self._path.is_file())

    def rows(self) -> Iterator[Row]:
        if not (self.is_stdin or self._path):
            return (Row(number, text) for number, text in enumerate(split_inline(self._value), 1))
        lines, self._unread = self._unread or (iter(()) if self.may_block else self._lines()), None
        return self._rows_of(lines, self._layout)

    def _lines(self) -> Iterator[str]:
        try:
            with open(
                self._path or sys.stdin.fileno(), "rb", buffering=1 << 16, closefd=not self.is_stdin
            ) as file:
                buffered: Any = file
                data = (
                    io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 16)
                    if buffered.peek()[:2] == b"\x1f\x8b"
                    else buffered
                )
                start = data.peek()
                if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
                    raise JobError(f"{self.name} is a workbook or a zip file: save the sheet as CSV")
                encoding = resolve_encoding(frostwork.detect_encoding(start.rpartition(b"\n")[0] or start))
                text = io.TextIOWrapper(data, encoding, "replace")
                while line := text.readline(LONGEST_LINE):
                    if len(line) == LONGEST_LINE:
                        raise JobError(f"{self.name} has a line of over {LONGEST_LINE:,} characters")
                    yield line.removeprefix("\ufeff")
        except (OSError, EOFError, zlib.error) as error:
            raise JobError(
                f"cannot read the seeds in {self.name}: {getattr(error, 'strerror', None) or error}"
            ) from None

    def _rows_of(self, lines: Iterator[str], layout: Layout) -> Iterator[Row]:
        if layout.delimiter is None:
            for number, line in enumerate(lines, 1):
                if number > layout.header_line and (text := whole_line(line)):
                    yield Row(number, text, None if layout.id_column is None else text)
            return
        reader, last = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True), 0
        try:
            for cells in reader:
                number, last, row = last + 1, reader.line_num, list(map(clean, cells))
                if last > layout.header_line and any(row) and not is_comment(row):
                    if last > number and len(row) <= layout.url_column + 1 and "\n" in row[-1]:
                        raise csv.Error("a quote is never closed")
                    row_id = None if layout.id_column is None else _cell(row, layout.id_column)
                    yield Row(number, _cell(row, layout.url_column), row_id)
        except csv.Error as error:
            raise JobError(f"{self.name}, line {number}: {error}") from None


def sources_in(options: Options) -> list[Source]:
    values = [value for value in options.seeds if value.strip()]
    if len(urls := [value for value in values if "://" in value]) > 1:  # one list, not many
        values = ["\n".join(urls), *(value for value in values if "://" not in value)]
    return [Source(value, options.url_column, options.id_column) for value in values]


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def split_inline(value: str) -> Iterator[str]:
    """Blanks separate seeds, and so does a comma unless it reads as part of a URL's path or query."""
    for word in value.split():
        current, *pieces = word.strip(",").split(",")
        for piece in pieces:
            has_path = (
                "/" in current.partition("//")[2].rstrip("/")
                if "//" in current
                else "/" in current.rstrip("/")
            )
            if is_url(piece) or not (has_path or "?" in current):
                yield current
                current = piece
            else:
                current += "," + piece
        if current:
            yield current
