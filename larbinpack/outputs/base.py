"""What every output is given, and how."""

from __future__ import annotations

import io
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from larbinpack.job.job import Job
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched
from larbinpack.outputs.lines import check_writable, sync


@dataclass(slots=True)
class Capture:
    """An answer that is to be stored, with its body in RAM or in a file."""

    url: str
    fetched: Fetched
    link: Link | None  # None for a project's own request
    file: Path | None

    @classmethod
    def of(cls, fetched: Fetched, link: Link | None) -> Capture | None:
        """None if there is nothing to store: it is not from the web, or a hook has taken its file."""
        is_there = fetched.url.startswith("http") and (not fetched.file or fetched.file.exists())
        return cls(fetched.url, fetched, link, fetched.file) if is_there else None

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file else len(self.fetched.body)

    def open(self) -> io.BufferedIOBase:
        return self.file.open("rb") if self.file else io.BytesIO(self.fetched.body)

    def copy_to(self, path: Path) -> None:
        if self.file:
            shutil.copyfile(self.file, path)
        else:
            path.write_bytes(self.fetched.body)


class Output:
    """The constructor checks what it can and changes nothing. Any exception later on stops the crawl."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._unsynced: set[Path] = set()

    @property
    def is_busy(self) -> bool:
        """Whether the crawl should stay open for it."""
        return False

    async def open(self) -> None:
        """Before the first item."""

    async def write_item(self, item: Any, url: str) -> None:
        """An item has passed the pipelines. ``url`` is that of its response, if it has one."""

    async def write_page(self, page: Capture) -> None:
        """A response has given its first item."""

    async def write_duplicate(self, page: Capture) -> None:
        """A page was dropped for its content."""

    async def write_left_out(self, page: Capture) -> None:
        """A page gives no item, as it is noindex or a copy. An archive keeps it as it does an asset."""
        await self.write_asset(page)

    async def write_asset(self, asset: Capture) -> None:
        """Something that a page needs in order to be shown has come. It gives no item."""

    def wrote(self, *paths: Path) -> None:
        """Have the next flush sync these files and folders."""
        if self.job.store.durable:
            self._unsynced.update(paths)

    async def flush(self) -> None:
        """Return once all that was written before the call would survive a kill or a power cut."""
        paths, self._unsynced = self._unsynced, set()
        await sync(paths)

    async def close(self) -> None:
        """After the last flush, or after a failure."""


def writable_folder(name: str) -> Path:
    check_writable(Path(name, "new file"))
    return Path(name)


def try_lock(file: IO[bytes]) -> bool:
    """Keep other crawls from a file until it is closed or this process dies."""
    from filelock import lock_descriptor  # it takes long to import

    return lock_descriptor(file.fileno(), blocking=False)
