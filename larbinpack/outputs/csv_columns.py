"""Give a CSV file more columns while it is being written."""

import csv
import os
import shutil
from pathlib import Path
from typing import IO

from larbinpack.outputs.feed_files import csv_rows
from larbinpack.outputs.feed_spec import Feed
from larbinpack.plumbing import replacing


def widen(feed: Feed, path: Path, columns: list[str], open_file: IO[bytes] | None) -> None:
    """Write the file anew, whole or not at all, and have ``open_file`` go on at the end of the new one."""
    kwargs = feed.options["item_export_kwargs"]
    with replacing(path) as draft, draft.open("w", newline="", encoding=feed.encoding) as file:
        writer = csv.writer(
            file, **{name: kwargs[name] for name in ("delimiter", "lineterminator") if name in kwargs}
        )
        for number, row in enumerate(csv_rows(feed, path, 0)):
            writer.writerow(row + [""] * (len(columns) - len(row)) if number else columns)
        file.flush()
        os.fsync(file.fileno())
        shutil.copymode(path, draft)
        if open_file:  # Windows replaces no file that is open
            _point(open_file, Path(os.devnull))
    if open_file:
        _point(open_file, path)
        open_file.seek(0, os.SEEK_END)


def _point(open_file: IO[bytes], path: Path) -> None:
    with path.open("ab") as new:
        os.dup2(new.fileno(), open_file.fileno(), inheritable=False)
