"""Tell whether a page is a copy: of its canonical URL, or of its own URL with other parameters.

A page leaves facts in its host's memory once it is acknowledged: what its URL gave, and what came from under
each *stem*, which is what is left of its URL when a parameter is taken away. Later pages are held against
those. Outlines cost little, and rule out nearly all. Only a gist can show that two pages agree.
"""

from collections.abc import Callable, Sequence

from larbinpack.extract.gist import Gist
from larbinpack.features.patterns.address import Address
from larbinpack.features.patterns.memory import Memory

MOST_NAMES = 8


class Likeness:
    def __init__(
        self, address: Address, outline: int, memory: Memory, canonicalize: Callable[[str], str]
    ) -> None:
        self._memory, self.url, self.outline = memory, canonicalize(address.url), outline
        names = address.names[:MOST_NAMES]
        choices = [[name] for name in names] + [address.names] * (len(names) > 1)
        self._stems = [(some, canonicalize(address.without(some))) for some in choices]
        self.gist: Gist | None = None
        self.written = 0  # the digest of the page's fields
        self.agreed: list[str] = []  # parameters that made no difference,
        self.differed: list[str] = []  # and those that did
        self.is_bare = False  # it is the same as its URL without them
        self._alike = [(some, stem) for some, stem in self._stems if memory.has("under", stem, outline)]
        for some, stem in self._stems:
            if len(some) == 1 and (some, stem) not in self._alike:
                self.differed += some * (is_outlined(memory, stem) or memory.has("varied", stem, *some))

    def may_be_view(self) -> bool:
        """Whether another URL on its path has given a page of the same outline."""
        return bool(self._alike) or self._memory.has("under", self.url, self.outline)

    def has_outline_of(self, url: str) -> bool:
        return self._memory.has("gave", url, self.outline)

    def bare_twin(self) -> str | None:
        return next((stem for _, stem in self._alike if self.has_outline_of(stem)), None)

    def compare(self, gist: Gist) -> None:
        self.gist, memory = gist, self._memory
        for some, stem in self._alike:
            if memory.has("under", stem, gist.whole):
                self.agreed += [name for name in some if name not in self.agreed]
                self.is_bare |= memory.has("gave", stem, gist.whole)
            elif len(some) == 1 and (was_looked_at(memory, stem) or memory.has("looked under", stem, *some)):
                self.differed += some

    def is_view(self) -> bool:
        return bool(self.agreed or (self.gist and self._memory.has("under", self.url, self.gist.whole)))

    def remember(self) -> None:
        add, gist = self._memory.add, self.gist
        add("outlined", self.url)
        for digest in (self.outline, *((*gist, self.written) if gist else ())):
            add("gave", self.url, digest)
        for digest in (self.outline, gist.whole) if gist else (self.outline,):
            for stem in (self.url, *(stem for _, stem in self._stems)):
                add("under", stem, digest)
        for some, stem in self._stems:
            add("varied", stem, *some)
            if gist:
                add("looked under", stem, *some)
        if gist:
            add("looked", self.url)


def is_outlined(memory: Memory, url: str) -> bool:
    return memory.has("outlined", url)


def was_looked_at(memory: Memory, url: str) -> bool:
    return memory.has("looked", url)


def has_given(memory: Memory, url: str, digests: Sequence[object]) -> bool:
    return any(memory.has("gave", url, digest) for digest in digests)


def has_variant(memory: Memory, stem: str, names: Sequence[str]) -> bool:
    """Whether a URL was fetched that is ``stem`` with some values for these parameters."""
    return memory.has("varied", stem, *sorted(names))
