"""A file that holds each item once, whatever is killed when.

An item's line waits in RAM until its page is acknowledged, and is written just before the commit that stores
that. The same commit stores the file's length, and whatever lies beyond it is cut off when the job goes on.
"""

import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson
from itemadapter import ItemAdapter
from scrapy.utils.serialize import ScrapyJSONEncoder

from larbinpack.errors import JobError
from larbinpack.job.in_flight import when_acknowledged
from larbinpack.job.job import Job
from larbinpack.outputs.base import try_lock
from larbinpack.stores.base import Batch
from larbinpack.stores.tables import FILE_LENGTHS

_as_scrapy_does = ScrapyJSONEncoder().default


class Lines:
    """Those that are acknowledged, and not yet written."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def add(self, item: Any) -> None:
        fields = item if isinstance(item, dict) else ItemAdapter(item).asdict()
        line = orjson.dumps(fields, _as_scrapy_does, orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS)
        when_acknowledged(lambda is_done: self._lines.append(line) if is_done else None)

    def take(self) -> bytes:
        lines, self._lines = self._lines, []
        return b"".join(lines)


class Journal:
    def __init__(self, job: Job, path: Path) -> None:
        self._job, self.path = job, path
        # A JOBDIR may be moved with its outputs. Workers on several machines may each have a file of one
        # name.
        self._key = (
            f"{socket.gethostname()} {path.absolute()}" if job.store.has_workers else os.path.relpath(path)
        )

    def stored_length(self) -> int | None:
        return self._job.store.row(FILE_LENGTHS, self._key)

    def open(self, length: int | None) -> bool:
        """Cut it to ``length``, if that is known. False if another crawl has it."""
        self._file = self.path.open("ab")
        if not try_lock(self._file):
            self._file.close()
            return False
        if length is not None and length < self._file.tell():
            self._file.truncate(length)
        self.length = self._file.seek(0, os.SEEK_END)
        self._job.store.commit(Batch(rows={FILE_LENGTHS.name: {self._key: b"%d" % self.length}}))
        return True

    def write(self, data: bytes, wrote: Callable[[Path], None]) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise JobError(f"cannot write {self.path}: {error.strerror}") from None
        self.length += len(data)
        self._job.tables.put(FILE_LENGTHS, self._key, self.length)
        wrote(self.path)

    def close(self) -> None:
        self._file.close()

    def remove(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)
        self._job.tables.delete(FILE_LENGTHS, self._key)
