"""Cut many phrases into words at once. A word is a number, made of its first letters.

So "commentList" and "comments" share a word.
"""

from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint64]
Indexes = NDArray[np.intp]

_LETTERS = 6
_OF_TEXT = np.uint64(1 << 63)  # "menu" says one thing as a class, and another in a sentence
_OTHER, _CAPITAL, _SMALL = range(3)
_KINDS = bytes(
    _SMALL if byte > 127 or chr(byte).islower() else _CAPITAL if chr(byte).isupper() else _OTHER
    for byte in range(256)
)
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(_LETTERS + 1)], np.uint64)


class Words(NamedTuple):
    codes: Codes
    phrases: Indexes  # which one each is in, in order


def words_in(names: list[str], texts: list[str]) -> Words:
    """The names are the first phrases. In them, a capital after a small letter begins a new word."""
    # NUL separates the phrases: no parsed page holds one.
    of_names, of_texts = ("\0".join(["", *phrases]).encode(errors="replace") for phrases in (names, texts))
    joined = of_names + of_texts.lower() + b" " * 8
    kinds = np.frombuffer(joined.translate(_KINDS), np.uint8)
    before, here = kinds[:-1], kinds[1:]
    edges = ((here != before) & ((before != _CAPITAL) | (here == _OTHER))).nonzero()[0] + 1
    firsts = kinds.take(edges).nonzero()[0]
    starts, ends = edges.take(firsts), edges.take(firsts + 1)
    windows: Codes = np.ndarray(len(joined) - 7, "<u8", joined.lower(), strides=(1,))
    codes = windows[starts] & _MASKS.take(ends - starts, mode="clip")
    codes[starts.searchsorted(len(of_names)) :] |= _OF_TEXT
    separators = (np.frombuffer(joined, np.uint8) == 0).nonzero()[0]
    sizes = np.diff(starts.searchsorted(separators), append=len(starts))
    return Words(codes, np.arange(len(sizes)).repeat(sizes))


class Vocabulary:
    """Each word has a slot of its own in a table, which is three times faster than a search.

    The table grows with the square of their number: 4,000 words take 4 MB.
    """

    def __init__(self, codes: Codes) -> None:
        self._codes = codes
        sizes = count(len(codes) ** 2 // 8 + 1)  # one in about fifty of these will do
        self._size = next(size for size in sizes if np.diff(np.sort(codes % size)).all())
        self._places = np.zeros(self._size, np.uint16)
        self._places[codes % self._size] = np.arange(len(codes))

    def known(self, words: Words) -> tuple[Indexes, Indexes]:
        """Return the places of the words that it has, and the phrase that each is in."""
        places = self._places.take((words.codes % self._size).astype(np.intp))
        found = (self._codes.take(places) == words.codes).nonzero()[0]
        return places.take(found).astype(np.intp), words.phrases.take(found)
