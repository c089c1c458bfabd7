"""Tell whether a page is a copy: of its canonical URL, or of its own URL with other parameters.

A page that was looked at leaves facts in its host's memory once it is acknowledged: what its URL gave, and
what came from under each URL that is left when a parameter is taken away. Later pages are held against those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from larbinpack.extract.gist import Gist
from larbinpack.features.patterns.address import Address
from larbinpack.features.patterns.memory import Memory

MOST_NAMES = 8


class Likeness:
    def __init__(
        self, address: Address, gist: Gist, written: int, memory: Memory, canonicalize: Callable[[str], str]
    ) -> None:
        """``written`` is the digest of the page's fields."""
        self._memory, self._url, self.whole = memory, canonicalize(address.url), gist.whole
        self.digests = [f"{gist.text:x}", f"{written:x}"]
        names = address.names[:MOST_NAMES]
        choices = [[name] for name in names] + [address.names] * (len(names) > 1)
        self._stems = [(some, canonicalize(address.without(some))) for some in choices]
        self.agreed: list[str] = []  # parameters that made no difference,
        self.differed: list[str] = []  # and those that did
        self.is_bare = False  # it is the same as its URL without them
        for some, stem in self._stems:
            if memory.has("under", stem, self.whole):
                self.agreed += [name for name in some if name not in self.agreed]
                self.is_bare |= memory.has("gave", stem, self.whole)
            elif len(some) == 1 and (was_looked_at(memory, stem) or memory.has("varied", stem, *some)):
                self.differed += some

    @property
    def is_view(self) -> bool:
        """Whether another URL on its path has given the same."""
        return bool(self.agreed) or self._memory.has("under", self._url, self.whole)

    def remember(self) -> None:
        add = self._memory.add
        add("looked", self._url)
        for digest in (self.whole, *self.digests):
            add("gave", self._url, digest)
        add("under", self._url, self.whole)
        for some, stem in self._stems:
            add("under", stem, self.whole)
            add("varied", stem, *some)


def was_looked_at(memory: Memory, url: str) -> bool:
    return memory.has("looked", url)


def has_given(memory: Memory, url: str, digests: list[str]) -> bool:
    return any(memory.has("gave", url, digest) for digest in digests)


def has_variant(memory: Memory, stem: str, names: Sequence[str]) -> bool:
    """Whether a URL was fetched that is ``stem`` with some values for these parameters."""
    return memory.has("varied", stem, *sorted(names))
