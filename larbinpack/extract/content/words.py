"""Cut many phrases into words at once. A word is a number, made of its length and its first seven bytes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint64]
Indexes = NDArray[np.intp]

_OTHER, _CAPITAL, _SMALL = range(3)
_KINDS = bytes(
    _SMALL if byte > 127 or chr(byte).islower() else _CAPITAL if chr(byte).isupper() else _OTHER
    for byte in range(256)
)
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(8)], np.uint64)


class Words(NamedTuple):
    codes: Codes
    phrases: Indexes  # which one each is in, in order


def words_in(phrases: bytes, most_letters: int) -> Words:
    """NUL separates the phrases. A capital after a small letter begins a new word."""
    joined = b"\0" + phrases + b" " * 8
    kinds = np.frombuffer(joined.translate(_KINDS), np.uint8)
    before, here = kinds[:-1], kinds[1:]
    edges = ((here != before) & ((before != _CAPITAL) | (here == _OTHER))).nonzero()[0] + 1
    is_start = kinds[edges[:-1]] != _OTHER
    starts, ends = edges[:-1][is_start], edges[1:][is_start]
    windows: Codes = np.ndarray(len(joined) - 7, "<u8", joined.lower(), strides=(1,))
    separators = (np.frombuffer(joined, np.uint8) == 0).nonzero()[0]
    lengths = np.minimum(ends - starts, most_letters)
    codes = windows[starts] & _MASKS.take(lengths, mode="clip") | lengths.astype(np.uint64) << 56
    return Words(codes, separators.searchsorted(starts) - 1)


def known(words: Words, vocabulary: Codes) -> tuple[Indexes, Indexes]:
    """Return the places of the words that a sorted vocabulary has, and the phrase that each is in."""
    places = vocabulary.searchsorted(words.codes)
    is_known = vocabulary.take(places, mode="clip") == words.codes
    return places[is_known], words.phrases[is_known]
