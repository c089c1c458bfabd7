"""Larbin's mirror: ``dNNNNN/HOST[%3APORT]/PATH``.

Nothing in a URL is unescaped, so no name can lead out of the folder. Where two things want one name,
the later gets a mark that starts with ``#``, which no URL's path or query contains. No file is moved.
"""

from __future__ import annotations

from pathlib import Path, PurePath
from string import punctuation
from urllib.parse import quote

from larbinpack.job.job import Job
from larbinpack.outputs.base import Capture, Output, writable_folder
from larbinpack.outputs.names import legal, mark_of
from larbinpack.stores.tables import MIRROR_NAMES
from larbinpack.urls.parse import host_of, split

LONGEST_NAME, LONGEST_PATH, LONGEST_SUFFIX = 220, 600, 10  # macOS allows 255 and 1,024, marks included
KEPT = punctuation.replace("/", "").replace("#", "")


class Mirror(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._root = writable_folder(job.options.mirror_dir or "")

    async def write_page(self, page: Capture) -> None:
        *folders, name = names = names_for(page.url)
        key = "/".join(names).lower()  # as some disks see it
        (owner,) = await self.job.tables.get(MIRROR_NAMES, [key])
        if not owner:
            self.job.tables.put(MIRROR_NAMES, key, owner := page.url)
        folder = self._make_folder(folders)
        if owner != page.url or (folder / name).is_dir():
            name = _marked(name, page.url)
        page.copy_to(folder / name)
        self.wrote(folder / name)

    async def write_asset(self, asset: Capture) -> None:
        await self.write_page(asset)

    def _make_folder(self, names: list[str]) -> Path:
        if (folder := self._root.joinpath(*names)).is_dir():
            return folder
        folder = self._root
        for name in names:
            folder /= f"{name}#" if (folder / name).is_file() else name
            self.wrote(folder)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def names_for(url: str) -> list[str]:
    """The folders and the file that a URL has if nothing else is in the way."""
    origin, target = split(url)
    path, mark, query = target.partition("?")
    *folders, file = path.split("/")
    names = [*map(_name, filter(None, folders)), _name((file or "index.html") + mark + query)]
    if len("/".join(names)) > LONGEST_PATH:
        names = [_marked(names[-1], url)]
    return [_bucket(origin), _name(origin.partition("//")[2]), *names]


def _bucket(origin: str) -> str:
    code = 0
    for byte in host_of(origin).encode():
        code = (code * 37 + byte) & 0xFFFFFFFF
    return f"d{code % 1000:05}"


def _name(text: str) -> str:
    name = legal(quote(text, safe=KEPT))
    return _marked(name, text) if len(name) > LONGEST_NAME else name


def _marked(name: str, whole: str) -> str:
    suffix = PurePath(name).suffix
    suffix = suffix if len(suffix) <= LONGEST_SUFFIX else ""
    return f"{name.removesuffix(suffix)[:LONGEST_NAME]}#{mark_of(whole)}{suffix}"
