"""How much a page says that its host has not said before.

What it only repeats from its own URL is not new, and neither is a year or the time of day. Links are left
out: they count by where they lead.
"""

from __future__ import annotations

import re
from enum import IntEnum
from urllib.parse import unquote_plus

from larbinpack.extract.gist import MOST_PASSAGES, Passages
from larbinpack.features.patterns.memory import Memory
from larbinpack.urls.parse import split

SENTENCE = 60  # characters
MOST_READ = 40  # passages of a page that is plainly new
_PASSING = re.compile(r"\b\d\d?:\d\d(?::\d\d)?|\b[\d.]{1,12} ?(?:ms|s|secs?|seconds)\b|\b1\d{9,12}\b")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_is_year = re.compile(r"(?:19|2[01])\d\d").fullmatch


class Novelty(IntEnum):
    NONE = 0
    SOME = 1  # such as one figure
    MUCH = 2  # a sentence, a word, a picture, or several figures


def novelty_of(passages: Passages, url: str, memory: Memory) -> Novelty:
    """From now on, all that it says is known."""
    own, figures, is_new = set(_tokens(unquote_plus(split(url)[1]))), 0, False
    is_much = len(passages.texts) >= MOST_PASSAGES
    for source in passages.media:
        is_much |= memory.add("shows", _PASSING.sub("", source))
    for number, passage in enumerate(each for each in passages.texts if memory.add("has", each)):
        if is_much and number >= MOST_READ:
            continue
        tokens = [each for each in _tokens(passage) if each not in own and not _is_year(each)]
        if tokens and memory.add("says", *tokens):
            words = [each for each in tokens if not each[0].isdigit()]
            is_new, figures = True, figures + len(tokens) - len(words)
            is_much |= len(passage) >= SENTENCE or any([memory.add("word", word) for word in words])  # noqa: C419
    return Novelty.MUCH if is_much or figures >= 3 else Novelty(is_new)


def _tokens(text: str) -> list[str]:
    return [token.lstrip("0") or "0" for token in _TOKEN.findall(_PASSING.sub("", text.lower()))]
