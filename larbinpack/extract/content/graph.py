"""The trees of several pages as one graph, so that each call of NumPy serves them all."""

from itertools import accumulate, chain
from typing import Any

import numpy as np

from larbinpack.extract.content.features import Tree
from larbinpack.extract.content.words import Indexes, words_in

Array = Any  # of NumPy, or of PyTorch

# Products are taken this many rows at a time: BLAS starts threads for larger ones, which then spin.
# Each tree is padded to a multiple, so that its figures are rounded the same beside any other tree.
ROWS = 32


class Graph:
    """An array has an element for each node, unless it says otherwise. No node hears from the padding."""

    def __init__(self, trees: list[Tree]) -> None:
        self.trees = trees
        self.spans = _padded([len(tree.parents) for tree in trees])  # the nodes of each tree
        self.nodes: Array = np.arange(self.spans[-1].stop)
        self.owners = np.arange(len(trees)).repeat([span.stop - span.start for span in self.spans])
        self.roots = self.spread([span.start for span in self.spans])
        self.parents, self.lasts = self.nodes.copy(), self.nodes.copy()
        for tree, span in zip(trees, self.spans, strict=True):
            own = slice(root := span.start, root + len(tree.parents))
            self.parents[own], self.lasts[own] = tree.parents + root, tree.lasts + root

        of_trees = [tree.leaves + span.start for tree, span in zip(trees, self.spans, strict=True)]
        self._list_leaves(of_trees)
        leaves = np.concatenate(of_trees)
        self.sizes: Array = np.zeros(len(self.nodes), np.float32)
        self.sizes[leaves] = np.concatenate([tree.sizes for tree in trees]) / 100
        self._find_neighbours(leaves)
        self._read_phrases(leaves)

    def spread(self, values: list[Any]) -> Array:
        """Given a value for each tree, give it to each of the tree's nodes."""
        return np.array(values).take(self.owners, 0)

    def _list_leaves(self, of_trees: list[Indexes]) -> None:
        """`leaves` is padded as the nodes are, and `runs` says where each tree's stand in it."""
        spans = _padded(list(map(len, of_trees)))
        self.leaves: Array = np.zeros(spans[-1].stop, np.intp)
        self.runs: list[slice] = []
        for span, leaves in zip(spans, of_trees, strict=True):
            self.runs.append(slice(span.start, span.start + len(leaves)))
            self.leaves[self.runs[-1]] = leaves

    def _find_neighbours(self, leaves: Indexes) -> None:
        """They are the nearest leaves outside a node. Its root stands in at either end."""
        is_leaf = self.sizes > 0
        through = is_leaf.cumsum()
        self.runs_before, self.runs_through = through - is_leaf, through[self.lasts]
        leaves = np.concatenate([[0], leaves, [0]])
        self.previous, self.following = (
            np.where(self.roots[nearest] == self.roots, nearest, self.roots)
            for nearest in (leaves[self.runs_before], leaves[self.runs_through + 1])
        )

    def _read_phrases(self, leaves: Indexes) -> None:
        """The phrases are all names, then all openings, then an empty one for the nodes that lack either."""
        names = list(chain.from_iterable(tree.names for tree in self.trees))
        self.words = words_in(names, list(chain.from_iterable(tree.openings for tree in self.trees)))
        self.phrase_count = len(names) + len(leaves) + 1
        self.names, self.openings = np.full((2, len(self.nodes)), self.phrase_count - 1)
        self.openings[leaves] = np.arange(len(leaves)) + len(names)
        first = 0
        for tree, span in zip(self.trees, self.spans, strict=True):
            self.names[span][: len(tree.labels)] = tree.labels + first
            first += len(tree.names)


def _padded(sizes: list[int]) -> list[slice]:
    ends = list(accumulate(size + -size % ROWS for size in sizes))
    return list(map(slice, [0, *ends], ends))
