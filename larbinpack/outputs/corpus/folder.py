"""A folder with a Markdown file for each page.

The folder holds nothing else of ours, so it can live in git. A file is ours if its front matter opens with
the page's URL, and no other is replaced or removed.
"""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from itemadapter import ItemAdapter

from larbinpack.errors import JobError
from larbinpack.job.job import Job
from larbinpack.outputs.base import Output, writable_folder
from larbinpack.outputs.corpus.paths import other_name, path_of

DRAFT = ".larbinpack-draft-"
LONGEST_WRITE = 60  # seconds
_NOT_IN_FRONT = ("url", "markdown", "text", "change", "moved_to")
# JSON is YAML, but for these.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_is_plain_key = re.compile(
    r"(?!(?:y|n|yes|no|on|off|true|false|null)\Z)[a-z_][\w-]*", re.IGNORECASE
).fullmatch


class Folder(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._root = writable_folder(job.options.corpus_dir or "")
        self._draft = self._root / f"{DRAFT}{job.gaps.token}"
        job.lacks_page.append(self._lacks)
        job.has_new_output |= not (self._root.is_dir() and any(self._root.glob("*/*")))

    async def open(self) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        self._remove_drafts()

    async def close(self) -> None:
        self._remove_drafts()

    def _remove_drafts(self) -> None:
        for draft in self._root.glob(f"{DRAFT}*"):
            with suppress(FileNotFoundError):  # another worker's has just taken its place
                if not self.job.store.has_workers or draft.stat().st_mtime < time.time() - LONGEST_WRITE:
                    draft.unlink()

    def _places(self, url: str) -> tuple[Path, Path]:
        *folders, name = path_of(url)
        return (folder := self._root.joinpath(*folders)) / name, folder / other_name(name, url)

    def _lacks(self, url: str) -> bool:
        return not any(_is_of(path, url) for path in self._places(url))

    async def write_item(self, item: Any, url: str) -> None:
        fields = item if isinstance(item, dict) else ItemAdapter(item).asdict()
        url = fields.get("url") or url
        if fields.get("change") == "gone":
            return self._remove(url)
        (place, other), plain = self._places(url), "http:" + url.partition(":")[2]
        if url != plain and _is_of(place, plain):
            place.replace(self._places(plain)[1])
        elif place.exists() and not self._may_replace(place, url):
            place = other
            if place.exists() and not self._may_replace(place, url):
                raise JobError(f"cannot write {url}: {place} is in the way, and is not ours")
        text = fields.get("markdown") or fields.get("text") or ""
        front = {"url": url} | {name: value for name, value in fields.items() if name not in _NOT_IN_FRONT}
        self._draft.write_bytes(
            f"---\n{''.join(map(_line, front.items()))}---\n\n{text}\n".encode(errors="replace")
        )
        if not place.parent.is_dir():
            place.parent.mkdir(parents=True, exist_ok=True)
            self.wrote(*(each for each in place.parents if self._root in each.parents))
        self._draft.replace(place)
        return self.wrote(place)

    def _may_replace(self, path: Path, url: str) -> bool:
        """A power cut can leave a file of ours empty."""
        was_cut = self.job.is_resumed and not self.job.had_finished and not path.stat().st_size
        return _is_of(path, url) or was_cut

    def _remove(self, url: str) -> None:
        places, plain = self._places(url), "http:" + url.partition(":")[2]
        for path in places:
            if _is_of(path, url):
                path.unlink()
                self.wrote(path)
        if not places[0].exists() and _is_of(second := self._places(plain)[1], plain):
            second.replace(places[0])
        with suppress(OSError):  # at the first that is not empty
            for folder in (each for each in places[0].parents if self._root in each.parents):
                folder.rmdir()


def _line(field: tuple[str, Any]) -> str:
    name, value = field
    key = name if _is_plain_key(name) else orjson.dumps(name).decode()
    line = f"{key}: {orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS).decode()}\n"
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def _is_of(path: Path, url: str) -> bool:
    """Git may have changed its line ends."""
    start = f"---\n{_line(('url', url))}".encode()
    try:
        with path.open("rb") as file:
            return not path.is_symlink() and file.read(len(start) + 2).replace(b"\r\n", b"\n").startswith(
                start
            )
    except OSError:
        return False
