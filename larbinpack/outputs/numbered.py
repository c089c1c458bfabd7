"""Larbin's numbered files: ``d00000/f00000`` to ``f01999``, with an ``index`` in each folder."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO
from uuid import uuid4

from larbinpack.job.job import Job
from larbinpack.outputs.base import Capture, Output, try_lock, writable_folder
from larbinpack.outputs.lines import repair_end

FILES_PER_FOLDER = 2000
INDEX = "index"
ASSET_SUFFIX = ".asset"


def numbered_folders(root: Path) -> list[Path]:
    return sorted(path for path in root.glob("d?????") if path.name[1:].isdecimal())


def listed_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """The URL and file of each whole line of a folder's index, the latest first."""
    files = {path.stem.partition(".")[0]: path for path in folder.iterdir()}
    for line in reversed((folder / INDEX).read_bytes().split(b"\n")[:-1]):
        number, url = line.decode(errors="replace").split(maxsplit=1)
        name = f"f{int(number):05}"
        yield url, files.get(name, folder / name)


class NumberedFiles(Output):
    """Whoever holds the lock on an index owns its folder, so several crawls can share the root."""

    gap = " "  # between the number and the URL

    def __init__(self, job: Job, root: str) -> None:
        super().__init__(job)
        self._root = writable_folder(root)
        self._index: IO[bytes] | None = None
        self._folder, self._number = self._root, 0

    async def open(self) -> None:
        self._root.mkdir(parents=True, exist_ok=True)

    def _save(self, page: Capture, suffix: str = "") -> None:
        if not self._index or self._number >= FILES_PER_FOLDER:
            self._release()
            self._index = self._claim_folder()
        self._put(page, path := self._folder / f"f{self._number:05}{suffix}")
        self.wrote(path, self._folder / INDEX, self._folder)
        self._index.write(f"{self._number:4}{self.gap}{page.url}\n".encode())
        self._index.flush()  # at once, so that a kill leaves at most one file unlisted
        self._number += 1

    def _put(self, page: Capture, path: Path) -> None:
        page.copy_to(path)

    def _claim_folder(self) -> IO[bytes]:
        last = max((int(path.name[1:]) for path in numbered_folders(self._root)), default=0)
        for folder in (self._root / f"d{number:05}" for number in count(last)):
            folder.mkdir(exist_ok=True)
            index = (folder / INDEX).open("ab")
            if try_lock(index):
                repair_end(folder / INDEX, torn=True)
                self._folder, self._number = folder, (folder / INDEX).read_bytes().count(b"\n")
                if self._number < FILES_PER_FOLDER:
                    break
            index.close()
        for unlisted in folder.glob(f"f{self._number:05}*"):
            unlisted.unlink()
        return index

    def _release(self) -> None:
        index, self._index = self._index, None
        if index:
            index.close()

    async def close(self) -> None:
        self._release()


class SimpleSave(NumberedFiles):
    def __init__(self, job: Job) -> None:
        super().__init__(job, job.options.save_dir or "")

    async def write_page(self, page: Capture) -> None:
        self._save(page)

    async def write_asset(self, asset: Capture) -> None:
        self._save(asset, ASSET_SUFFIX)


class SpecificSearch(NumberedFiles):
    """Keeps the wanted types, which the download handler has streamed to ``incoming-*`` files."""

    gap = "  "

    def __init__(self, job: Job) -> None:
        super().__init__(job, job.options.specific_dir)
        self._suffixes = job.options.specific or {}

    async def open(self) -> None:
        await super().open()
        self._sweep_if_alone()
        self._presence = (self._root / f".writer-{uuid4().hex}").open("xb")
        try_lock(self._presence)
        self._presence.write(b"This file is locked while its crawl writes here.\n")
        self._presence.flush()

    def _sweep_if_alone(self) -> None:
        leftovers = list(self._root.glob("incoming-*"))  # first, so that none is of a crawl that starts now
        for presence in self._root.glob(".writer-*"):
            with suppress(FileNotFoundError), presence.open("rb") as file:
                if presence.stat().st_size:  # an empty one is about to be locked
                    if not try_lock(file):
                        return
                    leftovers.append(presence)
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)

    async def write_page(self, page: Capture) -> None:
        kind = page.fetched.content_type.lower()
        if matches := [prefix for prefix in self._suffixes if kind.startswith(prefix)]:
            self._save(page, self._suffixes[max(matches, key=len)])

    def _put(self, page: Capture, path: Path) -> None:
        if page.file:
            page.file = page.file.replace(path)
            shutil.copymode(path.with_name(INDEX), path)  # a temporary file is private
        else:
            page.copy_to(path)

    async def close(self) -> None:
        self._presence.close()
        Path(self._presence.name).unlink(missing_ok=True)
        self._sweep_if_alone()
        await super().close()
