"""What the network is told of a page: a tree of named nodes, and what is counted in each run of text."""

import re
import string
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from larbinpack.extract.content.document import PageHead
from larbinpack.extract.content.outline import Flags, Outline
from larbinpack.extract.content.words import Indexes

Floats = NDArray[np.float32]

_OPENING = 28  # the characters of a run that are read as words
_SAMPLE = 64  # those whose kinds are counted
_LONG_RUN = 80

# The rows of what is counted in each run. Traits are 0 or 1.
SIZE, LINKED, PROSE, RUNS, LINKS = range(5)
AMOUNTS, COUNTS = slice(3), slice(5)
CHARACTERS = slice(5, 11)
TRAITS = slice(11, None)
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

    parents: Indexes
    lasts: Indexes  # the last node of each node's subtree
    labels: Indexes  # which of `names` each node has
    names: list[str]
    pictured: Indexes  # a node for each picture that stands apart from text
    title: int | None  # the run that is most like the page's title
    kind: str  # the page's Open Graph type
    # For each run:
    leaves: Indexes  # its node
    counts: NDArray[np.float64]
    sizes: Floats  # its bytes
    openings: list[str]
    is_price: Flags

    @property
    def is_described(self) -> Flags:
        """The page's description quotes the run."""
        return np.asarray(self.counts[_DESCRIBED], bool)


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
    sizes = counts[SIZE].astype(np.float32)
    likeness = counts[_IN_TITLE] * sizes * (1 + 9 * counts[_H1])
    is_price = (counts[_DIGITS] > 0) & (sizes < _LONGEST_CARD)
    is_price[is_price] = [bool(PRICE.search(text)) for text in compress(outline.texts, is_price.tolist())]
    return Tree(
        parents=parents,
        lasts=lasts,
        labels=labels,
        names=list(distinct),
        pictured=nodes[[entry for entry, blank in outline.blanks if blank.tag == "img" or blank.find("img")]],
        title=title if likeness[title := int(likeness.argmax())] else None,
        kind=head.kind,
        leaves=leaves,
        counts=counts,
        sizes=sizes,
        openings=[text[:_OPENING] for text in outline.texts],
        is_price=is_price,
    )


def _count(outline: Outline, head: PageHead) -> NDArray[np.float64]:
    """Make a column for each run. Sizes are in UTF-8, where a Chinese character weighs as a syllable."""
    texts, runs = outline.texts, len(outline.texts)
    encoded = [text.encode("utf-8", "replace") for text in texts]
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
