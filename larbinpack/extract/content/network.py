"""A small graph network that scores each run of text: above 0, it is more likely content than not.

Each node starts from its own numbers and words. In each round it then hears from its subtree, its
ancestors and its neighbours, and learns where the rest of the likely content lies. `logits` uses either
NumPy or PyTorch, so that training runs this same code.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

from larbinpack.extract.content.features import Floats, Tree
from larbinpack.extract.content.words import Indexes, known

Array = Any  # of NumPy, or of PyTorch

ROUNDS = 2
# Products are taken this many rows at a time: BLAS starts threads for larger ones, which then spin.
ROWS = 32


@dataclass
class Graph:
    """A tree's arrays, padded to a multiple of ROWS. Graphs can be joined, by shifting their indexes."""

    numbers: Array
    sizes: Array
    below_root: Array
    labels: Array
    parents: Array
    lasts: Array
    roots: Array
    previous: Array
    following: Array


def graph_of(tree: Tree) -> Graph:
    count = len(tree.parents)
    padded = count + -count % ROWS
    numbers = np.zeros((padded, tree.numbers.shape[1]), np.float32)
    numbers[:count] = tree.numbers
    sizes = np.zeros((padded, 1), np.float32)
    sizes[tree.leaves, 0] = tree.sizes / 100
    below_root = np.ones((padded, 1), np.float32)
    below_root[0] = 0
    labels, parents, roots = np.zeros((3, padded), np.intp)
    lasts = np.arange(padded)
    labels[:count], parents[:count], lasts[:count] = tree.labels, tree.parents, tree.lasts
    # A node's neighbours are the nearest leaves outside it. The root stands in at either end.
    leaves = np.concatenate([[0], tree.leaves, [0]])
    previous = leaves[tree.leaves.searchsorted(np.arange(padded))]
    following = leaves[tree.leaves.searchsorted(lasts, "right") + 1]
    return Graph(numbers, sizes, below_root, labels, parents, lasts, roots, previous, following)


def logits(weights: Mapping[str, Array], graph: Graph, words: Array, library: ModuleType) -> list[Array]:
    """Score every node before each round and after the last. `words` is what each node's words say."""

    def take(values: Array, rows: Array) -> Array:
        """Both libraries pick rows slowly by subscript."""
        return values.take(rows, 0) if library is np else values.index_select(0, rows)

    def project(values: Array, name: str) -> Array:
        return (values.reshape(-1, ROWS, values.shape[1]) @ weights[name]).reshape(len(values), -1)

    def subtree_sums(values: Array) -> Array:
        through = values.cumsum(0)
        return take(through, graph.lasts) - through + values

    parents, roots = graph.parents, graph.roots
    votes = graph.sizes**0.5 + 0.05
    weight_of_a_vote = 1 / subtree_sums(votes)
    grandparents = parents[parents]
    hops = parents, grandparents, grandparents[grandparents]  # each doubles the ancestors that are summed
    ones = library.ones_like(votes)
    state = project(library.concatenate([graph.numbers, words, ones], 1), "start").clip(0, None)
    scores = [project(state, "score0")]
    for n in range(1, ROUNDS + 1):
        inside = subtree_sums(state * votes) * weight_of_a_vote
        above = state * graph.below_root
        for hop in hops:
            above = above + take(above, hop)

        content = graph.sizes / (1 + library.exp(-scores[-1].clip(-20, 20)))
        held = subtree_sums(content)
        before = content.cumsum(0) - content
        page = take(held, roots) + 0.1
        share, earlier = held / page, (before - take(before, roots)) / page
        heard = [above, state, take(state, graph.previous), take(state, graph.following)]
        heard += [inside, take(inside, parents), take(inside, roots)]
        heard += [share, take(share, parents), earlier, earlier * (1 - earlier - share), ones]
        hidden = project(library.concatenate(heard, 1), f"hear{n}").clip(0, None)
        state = state + project(hidden, f"update{n}")
        scores.append(project(state, f"score{n}"))
    return scores


class Model:
    """Trained weights, with the words that they know."""

    def __init__(self, file: IO[bytes]) -> None:
        with np.load(file) as stored:
            arrays = dict(stored)
        self._vocabulary = arrays.pop("vocabulary")
        self._weights = {name: array.astype(np.float32) for name, array in arrays.items()}

    def score(self, tree: Tree) -> Floats:
        """Return a logit for each run."""
        graph, weights, phrases = graph_of(tree), self._weights, tree.first_opening + len(tree.leaves)
        bags = _bags(weights["vectors"], *known(tree.words, self._vocabulary), phrases)
        words: Floats = np.take(bags, graph.labels, 0)
        words[tree.leaves] += bags[tree.first_opening :]
        scores: Floats = logits(weights, graph, words, np)[-1][tree.leaves, 0]
        return scores


def _bags(vectors: Floats, ids: Indexes, owners: Indexes, count: int) -> Floats:
    """Sum each owner's vectors, over the root of their number. `owners` is sorted."""
    sizes = np.bincount(owners, minlength=count)
    bags: Floats = np.zeros((count, vectors.shape[1]), np.float32)
    has_words = sizes.nonzero()[0]
    bags[has_words] = np.add.reduceat(vectors.take(ids, 0), (sizes.cumsum() - sizes).take(has_words))
    bags /= np.sqrt(sizes[:, None] + 1, dtype=np.float32)
    return bags


@cache
def shipped_model() -> Model:
    with Path(__file__).with_name("weights.npz").open("rb") as file:
        return Model(file)
