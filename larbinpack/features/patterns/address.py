"""A URL, taken apart into what it may have in common with others."""

import re
from collections.abc import Collection

from larbinpack.urls.parse import split

MOST_PARTS = 12
_PAGER = r"(?:p|pg|pn|\w*page(?:d|no|num|_?number)?|\w*offset|start|from|skip|after|before|cursor|continue)"
_is_pager = re.compile(_PAGER, re.IGNORECASE).fullmatch
_PAGE_IN_PATH = re.compile(r"/(?:page|p)[/-]?\d+/?$", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_WITH_DIGIT = re.compile(r"[^/\d]*+\d[^/]*+")


class Address:
    __slots__ = ("form", "names", "origin", "pairs", "parts", "path", "url")

    def __init__(self, url: str) -> None:
        self.url, (self.origin, target) = url, split(url)
        self.path, _, query = (target, "", "") if "#" in target else target.partition("?")
        segments = self.path.split("/")[1:]
        self.form = "/*" * len(segments)  # all that is not a value: /*/*?do&id
        self.parts = [f"/{at}={each}" for at, each in enumerate(segments) if each and not each.isdigit()]
        if "." in segments[-1]:
            self.parts.append(".=" + segments[-1].rpartition(".")[2])
        self.pairs: list[str] = []
        self.names: list[str] = []
        if query:
            self.pairs = [pair for pair in query.split("&" if "&" in query else ";") if pair]
            self.names = sorted(set(map(_name_of, self.pairs)))
            self.form += "?" + "&".join(self.names)
            self.parts += [pair if "=" in pair else f"={pair}" for pair in dict.fromkeys(self.pairs)]
        del self.parts[:-MOST_PARTS]

    @property
    def area(self) -> str:
        """Where on the site it lies: the path of a query, or else the first folder."""
        path = self.path if self.pairs else self.path[: self.path.find("/", 1) + 1]
        return _WITH_DIGIT.sub("*", path) + ("?*" if self.pairs else "*")

    def without(self, names: Collection[str]) -> str:
        kept = [pair for pair in self.pairs if _name_of(pair) not in names]
        return self.origin + self.path + ("?" if kept else "") + ("&" if "&" in self.url else ";").join(kept)

    def is_next_page_of(self, other: "Address") -> bool:
        if not self.pairs:
            start = _PAGE_IN_PATH.sub("", self.path)
            return start != self.path and start == _PAGE_IN_PATH.sub("", other.path).rstrip("/")
        changed = {_name_of(pair) for pair in {*self.pairs} ^ {*other.pairs}}
        return self.path == other.path and all(map(_is_pager, changed))

    def is_step_from(self, other: "Address") -> bool:
        """Whether they differ only in their numbers."""
        return self.form == other.form and _DIGITS.sub("", self.url) == _DIGITS.sub("", other.url)

    def pattern(self, parts: Collection[str]) -> str:
        """In words for a person: only these parts keep their values."""
        segments = enumerate(self.path.split("/")[1:])
        path = "".join(f"/{each}" if f"/{at}={each}" in parts or not each else "/*" for at, each in segments)
        if path.endswith("*") and (suffix := self.path.rpartition(".")[2]) and f".={suffix}" in parts:
            path += f".{suffix}"
        pairs = (pair if pair in parts else f"{_name_of(pair)}=*" for pair in sorted(self.pairs))
        return self.origin + path + ("?" if self.pairs else "") + "&".join(pairs)


def _name_of(pair: str) -> str:
    return pair.partition("=")[0] if "=" in pair else ""
