"""JSON Lines in gzip or Zstandard. Each commit adds a member, and readers take the members as one stream."""

import gzip
from functools import partial
from pathlib import Path
from typing import Any

import deflate

from larbinpack.errors import JobError
from larbinpack.job.job import Job
from larbinpack.net.codings import zstd
from larbinpack.outputs.base import Output
from larbinpack.outputs.corpus.journal import Journal, Lines
from larbinpack.outputs.lines import BLOCK, check_writable

_FORMATS: dict[str, Any] = {
    ".gz": (partial(deflate.gzip_compress, compresslevel=3), gzip.open),
    ".zst": (zstd.compress, zstd.open),
}


class Packed(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._journals, self._lines = dict[Journal, int | None](), Lines()
        for path in map(Path, job.options.packed_feeds):
            check_writable(path)
            journal = Journal(job, path)
            self._journals[journal] = self._checked_length(journal)

    def _checked_length(self, journal: Journal) -> int | None:
        path, length, job = journal.path, journal.stored_length(), self.job
        size = path.stat().st_size if path.exists() else 0
        if length is not None and size < length and (size or not job.had_finished):
            raise JobError(
                f"{path} has {size:,} of the {length:,} bytes that the job wrote to it: restore it"
            )
        if length is not None and not (job.had_finished and size > length):
            return length
        if job.options.replaces_outputs and size and length is None:
            if job.is_resumed:
                raise JobError(f"-O would erase {path}, though the job has run before: use -o to add to it")
            return 0
        if size:  # another crawl has written it, or added to it
            self._check_whole(path)
        return None

    def _check_whole(self, path: Path) -> None:
        try:
            with _FORMATS[path.suffix][1](path) as file:
                while file.read(BLOCK):
                    pass
        except Exception as error:  # each reader has errors of its own
            raise JobError(f"cannot add to {path}, which is damaged ({error}): name another file") from None

    async def open(self) -> None:
        for journal, length in self._journals.items():
            journal.path.parent.mkdir(parents=True, exist_ok=True)
            if not journal.open(length):
                raise JobError(f"{journal.path} is in use by another crawl: give each a file of its own")
            if not journal.length:
                journal.write(_FORMATS[journal.path.suffix][0](b""), self.wrote)
        self.job.tables.before_commit.append(self._write)
        self.job.queue.on_reset.append(self._lines.take)

    async def write_item(self, item: Any, url: str) -> None:
        self._lines.add(item)

    def _write(self) -> None:
        if data := self._lines.take():
            for journal in self._journals:
                journal.write(_FORMATS[journal.path.suffix][0](data), self.wrote)

    async def close(self) -> None:
        if not self.job.store.durable:  # or else they are not acknowledged, and come again
            self._write()
        for journal in self._journals:
            journal.close()
