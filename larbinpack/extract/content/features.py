"""What the network sees of a page: a tree of nodes, each with some numbers and some words."""

import re
import string
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from larbinpack.extract.content.document import PageHead
from larbinpack.extract.content.outline import Flags, Outline
from larbinpack.extract.content.words import Indexes, Words, words_in

Floats = NDArray[np.float32]

_OPENING = 28  # the characters of a run that are read as words
_SAMPLE = 64  # those whose kinds are counted
_LONG_RUN = 80

# The rows of what is counted in each run, and summed over subtrees. Traits are 0 or 1 for a run.
_SIZE, _LINKED, _PROSE, _RUNS, _LINKS = range(5)
_AMOUNTS, _COUNTS = slice(3), slice(5)
_CHARACTERS = slice(5, 11)
_TRAITS = slice(11, None)
_DIGITS, _IN_TITLE, _H1, _DESCRIBED = 8, 11, 12, 13

_CHARACTER_KINDS = (" ", ",;", ".!?", string.digits, string.ascii_uppercase, ":|/")
_KIND_OF_BYTE = bytes(
    next((n for n, kind in enumerate(_CHARACTER_KINDS, 1) if chr(byte) in kind), 0) for byte in range(256)
)
_ENDINGS = {sign: n for n, signs in enumerate(('.!"”“»。！।', "?？", ":：", "…]›→>"), 1) for sign in signs}
_EACH_ENDING = np.arange(1, 5)[:, None]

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
    words: Words  # of each distinct name, and then of the opening of each run
    first_opening: int  # among those phrases


def tree_of(outline: Outline, head: PageHead) -> Tree:
    entry_parents = outline.parent_entries
    starts_node = np.bincount(entry_parents[1:])[entry_parents] > 1
    starts_node[0] = True
    nodes, starts = starts_node.cumsum() - 1, starts_node.nonzero()[0]
    parents = nodes[entry_parents[starts]]
    leaves, lasts = nodes[outline.run_entries], nodes[outline.end_entries[starts] - 1]

    names, distinct = outline.names, dict[str, int]()
    spans = pairwise([*starts.tolist(), len(names)])
    chains = [names[start] if end == start + 1 else " ".join(names[start:end]) for start, end in spans]
    labels = np.array([distinct.setdefault(chain, len(distinct)) for chain in chains])

    counts = _count(outline, head)
    pictured = [entry for entry, blank in outline.blanks if blank.tag == "img" or blank.find("img")]
    pictures = np.bincount(nodes[pictured], minlength=len(parents))
    numbers = _describe(counts, parents, lasts, leaves, np.bincount(labels)[labels], pictures, head.kind)
    sizes = counts[_SIZE].astype(np.float32)
    is_price = (counts[_DIGITS] > 0) & (sizes < _LONGEST_CARD)
    is_price[is_price] = [bool(PRICE.search(text)) for text in compress(outline.texts, is_price.tolist())]
    words = words_in(list(distinct), [text[:_OPENING] for text in outline.texts])
    return Tree(
        numbers, sizes, parents, lasts, leaves, labels, is_price, counts[_DESCRIBED] > 0, words, len(distinct)
    )


def _count(outline: Outline, head: PageHead) -> NDArray[np.float64]:
    """Make a column for each run. Sizes are in UTF-8, where a Chinese character weighs as a syllable."""
    texts, runs = outline.texts, len(outline.texts)
    encoded = "\0".join(texts).encode(errors="replace").split(b"\0")  # no parsed page holds a NUL
    sizes = np.fromiter(map(len, encoded), np.intp, runs)
    linked = sizes * outline.link_shares
    unlinked = sizes - linked

    kinds = np.frombuffer(b"".join([text[:_SAMPLE] for text in encoded]).translate(_KIND_OF_BYTE), np.uint8)
    sampled, width = np.minimum(sizes, _SAMPLE), len(_CHARACTER_KINDS) + 1
    cells = np.arange(0, runs * width, width).repeat(sampled) + kinds
    characters = np.bincount(cells, minlength=runs * width).reshape(-1, width).T

    first = np.fromiter(map(dict[str, int]().setdefault, texts, range(runs)), np.intp, runs)
    title, description = head.title, head.description
    traits = [
        np.fromiter(map(title.__contains__, texts), bool, runs) & (sizes > 8),
        outline.is_h1,
        [len(text) > 30 and text[:30] in description for text in texts],
        outline.is_h2,
        outline.is_heading,
        first != np.arange(runs),
        np.bincount(first)[first] > 1,
        outline.is_link,
    ]
    return np.concatenate(
        [
            [sizes, linked, unlinked * (unlinked > _LONG_RUN), np.ones(runs), outline.link_counts],
            characters[1:] * (sizes / sampled),
            traits,
            np.array([_ENDINGS.get(text[-1], 0) for text in texts]) == _EACH_ENDING,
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
    through = np.zeros((len(counts), len(leaves) + 1))
    counts.cumsum(1, out=through[:, 1:])
    first_runs = leaves.searchsorted(np.arange(len(parents)))
    before = through.take(first_runs, 1)
    inside = (through.take(leaves.searchsorted(lasts, "right"), 1) - before).astype(np.float32)
    page = through[_AMOUNTS, -1:] + 1
    size, runs = inside[_SIZE], inside[_RUNS]

    likeness = counts[_IN_TITLE] * counts[_SIZE] * (1 + 9 * counts[_H1])
    title = likeness.argmax()
    from_title = first_runs - title
    side = np.where(from_title < 0, -1.0, 1.0) * (likeness[title] > 0)

    children = np.bincount(parents, minlength=len(parents))
    page_kind = np.array([["article" in kind], ["product" in kind], [kind == "website"]])
    rows = [
        np.log1p(np.concatenate([inside[_COUNTS], [size / runs, children, namesakes, pictures]])) / 3,
        page_kind.repeat(len(parents), 1),
        inside[_LINKED : _PROSE + 1] / size,
        np.sqrt(inside[_CHARACTERS] / size) * 2,
        inside[_TRAITS] / runs,
        np.sqrt(inside[_AMOUNTS] / page),
        before[_AMOUNTS] / page,
        [
            children == 0,
            np.minimum(pictures[parents] / children[parents], 1),
            size / size[parents],
            (first_runs - first_runs[parents]) / runs[parents],
            side,
            side / np.sqrt(1 + np.abs(from_title) / 4),
        ],
    ]
    return np.concatenate(rows, dtype=np.float32).T
