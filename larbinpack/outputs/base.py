"""What every output is given, and how."""

from __future__ import annotations

import fcntl
import io
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from scrapy.http import Response

from larbinpack.components.client.download import FILE
from larbinpack.components.job import Job
from larbinpack.components.lines import check_writable
from larbinpack.errors import JobError
from larbinpack.urls.parse import normalize


@dataclass(slots=True)
class Fetched:
    """A response, with its body in RAM or in a file."""

    url: str  # without credentials
    response: Response
    file: Path | None

    @classmethod
    def of(cls, response: Response) -> Fetched | None:
        """None if there is nothing to store: it is not from the web, or a hook has taken its file."""
        file = Path(response.meta[FILE]) if not response.body and FILE in response.meta else None
        url = normalize(response.url)
        return cls(url, response, file) if url and (not file or file.exists()) else None

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file else len(self.response.body)

    def open(self) -> io.BufferedIOBase:
        return self.file.open("rb") if self.file else io.BytesIO(self.response.body)

    def copy_to(self, path: Path) -> None:
        if self.file:
            shutil.copyfile(self.file, path)
        else:
            path.write_bytes(self.response.body)


class Output:
    """The constructor checks what it can and changes nothing. Any exception later on stops the crawl."""

    def __init__(self, job: Job) -> None:
        self.job = job

    async def open(self) -> None:
        """Before the first item."""

    async def write_item(self, item: Any, url: str) -> None:
        """An item has passed the pipelines. ``url`` is that of its response, if it has one."""

    async def write_page(self, page: Fetched) -> None:
        """A response has given its first item."""

    async def write_duplicate(self, page: Fetched) -> None:
        """A page was dropped for its content."""

    async def flush(self) -> None:
        """Return once all that was written before the call would survive a kill."""

    async def close(self) -> None:
        """After the last flush, or after a failure."""


def writable_folder(name: str) -> Path:
    check_writable(Path(name, "new file"))
    return Path(name)


def try_lock(file: IO[bytes]) -> bool:
    """Keep other crawls from a file until it is closed or this process dies."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def missing_extra(what: str, extra: str) -> JobError:
    return JobError(f"{what} needs an extra: pip install 'larbinpack[{extra}]'")
