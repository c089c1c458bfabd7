"""Files of one record a line, which a kill can leave with half a record at the end."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import orjson

from larbinpack.errors import JobError

BLOCK = 1 << 20
_ZEROS = bytes(64)


def check_writable(path: Path) -> None:
    """Raise a JobError if ``path`` cannot be written. Nothing is created."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))  # noqa: PTH110
    if nearest is path and path.is_dir():
        raise JobError(f"cannot write {path}: it is a folder")
    if nearest is not path and not nearest.is_dir():
        raise JobError(f"cannot write {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise JobError(f"cannot write {path}: permission denied")


def repair_end(path: Path, *, torn: bool, start: int = 0, quoted: bool = False) -> None:
    """Make a file end with a whole record, so that more can be appended.

    With ``torn``, an unfinished last record is cut off; without, it is somebody's last line and is
    ended. ``quoted`` is for CSV, where a line may end inside quotes; ``start`` is where a record starts.
    """
    if not path.is_file() or not (size := path.stat().st_size):
        return
    if torn and (sound := sound_length(path, start or size)) < size:
        os.truncate(path, size := sound)
    with path.open("r+b") as file:
        end = (
            _end_of_rows(file, start if start <= size else 0)
            if quoted and torn
            else _end_of_lines(file, size)
        )
        if end < size:
            file.seek(end)
            if torn and (quoted or not _is_json(file.read())):
                file.truncate(end)
            else:
                file.seek(size)
                file.write(b"\n")


def sound_length(path: Path, start: int) -> int:
    """A file's length without the zeros that a power cut can leave, at its end or after ``start``."""
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        for at in range(start, end, BLOCK):
            if (found := _read(file, at, BLOCK + len(_ZEROS)).find(_ZEROS)) >= 0:
                end = at + found
                break
        while end and (block := _read(file, max(0, end - BLOCK), min(end, BLOCK))).endswith(b"\0"):
            end -= len(block) - len(block.rstrip(b"\0"))
        return end


def _read(file: IO[bytes], at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)


def _end_of_lines(file: IO[bytes], size: int) -> int:
    for at in range(size, 0, -BLOCK):
        start = max(0, at - BLOCK)
        if (found := _read(file, start, at - start).rfind(b"\n")) >= 0:
            return start + found + 1
    return 0


def _end_of_rows(file: IO[bytes], start: int) -> int:
    """A row ends at a line break with an even number of quotes before it."""
    end, at, quotes = start, start, 0
    while block := _read(file, at, BLOCK):
        quotes += block.count(b'"')
        before, limit = quotes, len(block)
        while (found := block.rfind(b"\n", 0, limit)) >= 0:
            before -= block.count(b'"', found, limit)
            if before % 2 == 0:
                end = at + found + 1
                break
            limit = found
        at += len(block)
    return end


def _is_json(line: bytes) -> bool:
    try:
        return isinstance(orjson.loads(line), dict)
    except orjson.JSONDecodeError:
        return False


async def sync(paths: Iterable[Path]) -> None:
    """Return once the files, and their names in their folders, would survive a power cut."""
    if files := list(paths):
        await asyncio.to_thread(_sync, files)


def _sync(files: list[Path]) -> None:
    folders = {file.absolute().parent for file in files} if os.name == "posix" else set()
    for path in (*files, *folders):
        with suppress(FileNotFoundError):  # a hook has moved it
            if path.is_file() or path.is_dir():  # not a pipe or a device
                descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
                try:
                    os.fsync(descriptor)
                    if path not in folders:
                        _uncache(descriptor)
                finally:
                    os.close(descriptor)


def _uncache(descriptor: int) -> None:
    """We will not read an output again, and it would push all else out of the page cache."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError):  # it is only advice
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
