"""What the network sees of a page: a tree of nodes, each with some numbers and some words."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from larbinpack.extract.content.document import PageHead
from larbinpack.extract.content.outline import Flags, Outline
from larbinpack.extract.content.words import Indexes, Words, words_in

Floats = NDArray[np.float32]

_OPENING = 28  # the characters of a run that are read as words
_NAME_LETTERS = 6  # so that "commentList" and "comments" share a word
_SAMPLE = 64  # those whose kinds are counted
_LONG_RUN = 80

# The columns of what is counted in each run, and summed over subtrees. Traits are 0 or 1 for a run.
_SIZE, _LINKED, _PROSE, _RUNS, _LINKS = range(5)
_AMOUNTS, _COUNTS = slice(3), slice(5)
_CHARACTERS = slice(5, 11)
_TRAITS = slice(11, None)
_DIGITS, _IN_TITLE, _H1, _DESCRIBED = 8, 11, 12, -1

_CHARACTER_KINDS = (" ", ",;", ".!?", string.digits, string.ascii_uppercase, ":|/")
_KIND_OF_BYTE = bytes(
    next((n for n, kind in enumerate(_CHARACTER_KINDS, 1) if chr(byte) in kind), 0) for byte in range(256)
)
_ENDINGS = {sign: n for n, signs in enumerate(('.!"”“»。！।', "?？", ":：", "…]›→>"), 1) for sign in signs}
_HEADING_LEVELS = {"h1 ": 1, "h2 ": 2, "h3 ": 3, "h4 ": 3, "h5 ": 3, "h6 ": 3}

_LONGEST_CARD = 120
PRICE = re.compile(r"[$€£¥₹] ?\d|\d ?(€|zł|kr\b|円|元|₽)")


@dataclass
class Tree:
    """An outline in which each only child is merged with its parent. Nodes are in document order."""

    numbers: Floats  # a row for each node
    sizes: Floats  # the bytes of each run
    parents: Indexes
    lasts: Indexes  # the last node of each node's subtree
    leaves: Indexes  # the node of each run
    labels: Indexes  # which of the distinct names each node has
    is_price: Flags  # of each run
    is_described: Flags  # the page's description quotes the run
    name_words: Words  # of each distinct name
    opening_words: Words  # of each run


def tree_of(outline: Outline, head: PageHead) -> Tree:
    entry_parents = np.array(outline.parents)
    starts_node = np.bincount(entry_parents[1:])[entry_parents] > 1
    starts_node[0] = True
    nodes = starts_node.cumsum() - 1
    parents = nodes[entry_parents[starts_node]]
    leaves, lasts = nodes[outline.run_entries], nodes[outline.end_entries[starts_node] - 1]

    starts = [*starts_node.nonzero()[0].tolist(), None]
    names = [" ".join(outline.names[start:end]) for start, end in pairwise(starts)]
    distinct: dict[str, int] = {}
    labels = np.array([distinct.setdefault(name, len(distinct)) for name in names])

    counts = _count(outline, head)
    pictured = [entry for entry, blank in outline.blanks if next(blank.iter_elements("img", True), None)]
    pictures = np.bincount(nodes[pictured], minlength=len(parents))
    numbers = _describe(counts, parents, lasts, leaves, np.bincount(labels)[labels], pictures, head.kind)
    sizes = counts[:, _SIZE].astype(np.float32)
    is_price = (counts[:, _DIGITS] > 0) & (sizes < _LONGEST_CARD)
    is_price[is_price] = [bool(PRICE.search(text)) for text in compress(outline.texts, is_price.tolist())]
    name_words = words_in(_joined(distinct), _NAME_LETTERS)
    opening_words = words_in(_joined([text[:_OPENING] for text in outline.texts]).lower(), _OPENING)
    is_described = counts[:, _DESCRIBED] > 0
    return Tree(
        numbers, sizes, parents, lasts, leaves, labels, is_price, is_described, name_words, opening_words
    )


def _joined(phrases: Iterable[str]) -> bytes:
    return "\0".join(phrases).encode(errors="replace")  # no parsed page holds a NUL


def _count(outline: Outline, head: PageHead) -> NDArray[np.float64]:
    """Make a row for each run. Sizes are in UTF-8, where a Chinese character weighs about as a syllable."""
    texts = outline.texts
    encoded = [text.encode(errors="replace") for text in texts]
    sizes = np.array(list(map(len, encoded)))
    link_shares = np.array(outline.link_shares, float)
    unlinked = sizes * (1 - link_shares)

    kinds = np.frombuffer(b"".join([text[:_SAMPLE] for text in encoded]).translate(_KIND_OF_BYTE), np.uint8)
    sampled, width = np.minimum(sizes, _SAMPLE), len(_CHARACTER_KINDS) + 1
    cells = np.arange(0, len(texts) * width, width).repeat(sampled) + kinds
    characters = np.bincount(cells, minlength=len(texts) * width).reshape(-1, width)

    firsts: dict[str, int] = {}
    first = np.array([firsts.setdefault(text, n) for n, text in enumerate(texts)])
    levels = np.array([_HEADING_LEVELS.get(name[:3], 0) for name in outline.run_names])
    endings = np.array([_ENDINGS.get(text[-1], 0) for text in texts])
    return np.column_stack(
        [
            sizes,
            sizes - unlinked,
            unlinked * (unlinked > _LONG_RUN),
            np.ones(len(texts)),
            outline.link_counts,
            characters[:, 1:] * (sizes / sampled)[:, None],
            [len(text) > 8 and text in head.title for text in texts],
            levels[:, None] == [1, 2, 3],
            endings[:, None] == [1, 2, 3, 4],
            first != np.arange(len(texts)),
            np.bincount(first)[first] > 1,
            outline.is_link,
            [len(text) > 30 and text[:30] in head.description for text in texts],
        ]
    )


def _describe(
    counts: NDArray[np.float64],
    parents: Indexes,
    lasts: Indexes,
    leaves: Indexes,
    namesakes: Indexes,
    pictures: Indexes,
    kind: str,
) -> Floats:
    """Make a row for each node, from the runs inside it and before it."""
    through = np.zeros((len(counts) + 1, counts.shape[1]))
    counts.cumsum(0, out=through[1:])
    first_runs = leaves.searchsorted(np.arange(len(parents)))
    before = through[first_runs]
    inside = through[leaves.searchsorted(lasts, "right")] - before
    page = through[-1, _AMOUNTS] + 1
    size, runs = inside[:, _SIZE, None], inside[:, _RUNS, None]

    likeness = counts[:, _IN_TITLE] * counts[:, _SIZE] * (1 + 9 * counts[:, _H1])
    from_title = first_runs - likeness.argmax()
    side = np.where(from_title < 0, -1, 1) * likeness.any()

    children = np.bincount(parents, minlength=len(parents))
    return np.column_stack(
        [
            np.log1p(np.column_stack([inside[:, _COUNTS], size / runs, children, namesakes, pictures])) / 3,
            children == 0,
            (pictures / children.clip(1))[parents].clip(0, 1),
            np.tile(["article" in kind, "product" in kind, kind == "website"], (len(parents), 1)),
            inside[:, [_LINKED, _PROSE]] / size,
            np.sqrt(inside[:, _CHARACTERS] / size) * 2,
            inside[:, _TRAITS] / runs,
            np.sqrt(inside[:, _AMOUNTS] / page),
            before[:, _AMOUNTS] / page,
            size / size[parents],
            (first_runs - first_runs[parents]) / runs[parents, 0],
            side,
            side / np.sqrt(1 + np.abs(from_title) / 4),
        ]
    ).astype(np.float32)
