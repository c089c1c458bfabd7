"""Work out from its first lines how a file of seeds is laid out: a plain list, or a table."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from larbinpack.errors import JobError

_NAME = r"(?:[^\W_][\w-]*\.)+(?:[^\W\d_]{2,}|xn--[\w-]+)\.?|\d{1,3}(?:\.\d{1,3}){3}|\[[\da-f:.]+\]|localhost"
is_bare_host = re.compile(rf"(?:{_NAME})(?::\d+)?(?:[/?#]\S*)?", re.IGNORECASE).fullmatch
is_url = re.compile(
    r"https?://(?:[^\s/]*@)?[^\s/?#,;|\"]+(?:[/?#](?:(?!\shttps?://).)*)?", re.IGNORECASE
).fullmatch
_URL_HEADER = re.compile(
    r"(?<![a-z])(url|uri|web ?site|web|www|domain|host(name)?|site|link|home ?page|seed)s?(?![a-z])"
)
_PADDING = " \t\r\n\xa0\u200b\ufeff"


class Layout(NamedTuple):
    delimiter: str | None  # None for a plain list
    url_column: int = 0
    id_column: int | None = None
    header_line: int = 0  # rows start after it


def clean(cell: str) -> str:
    return cell.strip(_PADDING)


def whole_line(line: str) -> str:
    """A line of a plain list, without its comment and any quotes."""
    line = clean(line)
    if "#" in line:
        line = clean(re.split(r"(?:^|\s)#", line, maxsplit=1)[0])
    return clean(line[1:-1]) if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" else line


def looks_like_seed(cell: str) -> bool:
    return bool(is_url(cell) or is_bare_host(cell))


def is_comment(row: list[str]) -> bool:
    """In a table, ``#`` may also start a column's name, an id or a spreadsheet's error (#N/A)."""
    return row[0].startswith("#") and not (len(row) > 1 and re.fullmatch(r"#[A-Z/\d]*[!?]?", row[0]))


Rows = list[tuple[int, list[str]]]  # each with the number of its last line


def find_layout(name: str, head: list[str], url_column: str | None, id_column: str | None) -> Layout:
    tables = {delimiter: _rows(head, delimiter) for delimiter in "\t;,|"}
    delimiter = max(tables, key=lambda each: _score(tables[each]))
    rows: Rows = tables[delimiter]
    lines = [(number, [text]) for number, line in enumerate(head, 1) if (text := whole_line(line))]
    if not _with_seeds(rows + lines):
        return Layout(None)  # the caller says that there are no seeds
    is_table = _is_table(name, rows, lines, delimiter)
    if not is_table:
        rows = lines
    header_line, header = _header(rows, {clean(c).lower() for c in (url_column, id_column) if c})
    data = [row for number, row in rows if number > header_line]
    column = _column(name, url_column, header, data) if url_column else _url_column(name, header, data)
    ids = _column(name, id_column, header, data) if id_column else None
    return Layout(delimiter if is_table else None, column, ids, header_line)


def _rows(head: list[str], delimiter: str) -> Rows:
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, list(map(clean, row))) for row in reader]
    except csv.Error:
        return []
    return [(number, row) for number, row in rows if any(row) and not is_comment(row)]


def _with_seeds(rows: Rows) -> list[list[str]]:
    return [row for _, row in rows if any(map(looks_like_seed, row))]


def _score(rows: Rows) -> tuple[int, int]:
    """How many rows split into cells, one of them a seed; then how many split at all."""
    return sum(len(row) > 1 for row in _with_seeds(rows)), sum(len(row) > 1 for _, row in rows)


def _is_table(name: str, rows: Rows, lines: Rows, delimiter: str) -> bool:
    split_rows = [row for row in _with_seeds(rows) if len(row) > 1]
    if not split_rows or 2 * len(split_rows) < len(_with_seeds(rows)):
        return False
    if delimiter == "\t" or 2 * len(_with_seeds(lines)) < len(split_rows) or len(_header(rows, set())[1]) > 1:
        return True
    # Each line also reads as one URL with a comma in it.
    is_regular = len({len(row) for row in _with_seeds(rows)}) == 1
    return is_regular and (
        ".csv" in name.lower() or all(row[0].endswith("/") or not row[1] for row in split_rows)
    )


def _header(rows: Rows, named: set[str]) -> tuple[int, list[str]]:
    """The header's line and lower-case names. With no header, the line is that of the title, if any."""
    first = next((at for at, (_, row) in enumerate(rows) if any(map(looks_like_seed, row))), len(rows))
    above = [(number, [cell.lower() for cell in row]) for number, row in rows[:first]]
    width = len(rows[first][1]) if first < len(rows) else 1
    wide = [(n, row) for n, row in above if sum(map(bool, row)) > min(width - 1, 1) and row[0][:4] != "sep="]
    for number, row in wide:
        if named & set(row) - set("0123456789"):
            return number, row
    for number, row in reversed(wide) if width == 1 else wide:
        if any(_URL_HEADER.search(cell) and len(cell.split()) <= 3 for cell in row):
            return number, row
    if width == 1:
        return 0, []
    if wide and not any(cell.isdigit() for cell in wide[0][1]):
        return wide[0]
    titles = [number for number, row in above if sum(map(bool, row)) == 1 and not row[0].isdigit()]
    return max(titles, default=0), []


def _column(name: str, wanted: str, header: list[str], data: list[list[str]]) -> int:
    if (wanted := clean(wanted).lower()) in header:
        if header.count(wanted) > 1:
            raise JobError(f"{name} has two columns named {wanted!r}: give the number of the one to use")
        return header.index(wanted)
    if wanted.isdecimal() and 1 <= int(wanted) <= max(map(len, [header, *data])):
        return int(wanted) - 1
    known = (
        f"its columns are {', '.join(filter(None, header))}"
        if header
        else "it has no header, so give a number"
    )
    raise JobError(f"{name} has no column {wanted!r}: {known}")


def _url_column(name: str, header: list[str], data: list[list[str]]) -> int:
    counts = Counter(at for row in data for at, cell in enumerate(row) if looks_like_seed(cell))
    likely = sorted(at for at, count in counts.items() if 2 * count >= max(counts.values()))
    titled = [at for at in counts if at < len(header) and _URL_HEADER.search(header[at])]
    if len(titled) == 1:
        return titled[0]
    if len(likely) > 1:
        names = " and ".join(header[at] if at < len(header) and header[at] else str(at + 1) for at in likely)
        raise JobError(f"{name} has URLs in the columns {names}: choose one with -a url_column=")
    return likely[0] if likely else 0
