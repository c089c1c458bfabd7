"""A small graph network that scores each run of text: above 0, it is more likely content than not.

Each node starts from its own numbers and words. In each round it then hears from its subtree, its
ancestors and its neighbours, and learns where the rest of the likely content lies. `logits` uses only
what NumPy and PyTorch spell alike, so that training runs this same code.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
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


def logits(weights: Mapping[str, Array], graph: Graph, words: Array) -> list[Array]:
    """Score every node before each round and after the last. `words` is what each node's words say."""

    def project(values: Array, name: str) -> Array:
        return (values.reshape(-1, ROWS, values.shape[1]) @ weights[name]).reshape(len(values), -1)

    def subtree_sums(values: Array) -> Array:
        through = values.cumsum(0)
        return through[graph.lasts] - through + values

    parents, roots = graph.parents, graph.roots
    votes = graph.sizes**0.5 + 0.05
    total_votes = subtree_sums(votes)
    state = (project(graph.numbers, "numbers") + words + weights["bias"]).clip(0, None)
    scores = [project(state, "score0")]
    for n in range(1, ROUNDS + 1):
        inside = subtree_sums(state * votes) / total_votes
        above, hop = project(state, f"above{n}") * graph.below_root, parents
        for _ in range(3):  # each hop doubles the ancestors that are summed
            above, hop = above + above[hop], hop[hop]

        content = graph.sizes / (1 + math.e ** -scores[-1].clip(-20, 20))
        held = subtree_sums(content)
        before = content.cumsum(0) - content
        page = held[roots] + 0.1
        share, earlier = held / page, (before - before[roots]) / page
        heard = (
            project(state, f"own{n}")
            + project(state, f"previous{n}")[graph.previous]
            + project(state, f"following{n}")[graph.following]
            + project(inside, f"inside{n}")
            + (project(inside, f"parent{n}") + share * weights[f"parent_share{n}"])[parents]
            + (project(inside, f"page{n}") + weights[f"bias{n}"])[roots]
            + above
            + share * weights[f"share{n}"]
            + earlier * weights[f"earlier{n}"]
            + earlier * (1 - earlier - share) * weights[f"amid{n}"]
        )
        state = state + project(heard.clip(0, None), f"update{n}")
        scores.append(project(state, f"score{n}"))
    return scores


class Model:
    """Trained weights, with the words that they know."""

    def __init__(self, file: IO[bytes]) -> None:
        with np.load(file) as stored:
            arrays = dict(stored)
        self._names, self._openings = arrays.pop("names"), arrays.pop("openings")
        self._weights = {name: array.astype(np.float32) for name, array in arrays.items()}

    def score(self, tree: Tree) -> Floats:
        """Return a logit for each run."""
        graph, weights = graph_of(tree), self._weights
        names = _bags(weights["name_vectors"], *known(tree.name_words, self._names), len(graph.sizes))
        openings = _bags(
            weights["opening_vectors"], *known(tree.opening_words, self._openings), len(tree.leaves)
        )
        words = names[graph.labels]
        words[tree.leaves] += openings
        scores: Floats = logits(weights, graph, words)[-1][tree.leaves, 0]
        return scores


def _bags(vectors: Floats, ids: Indexes, owners: Indexes, count: int) -> Floats:
    """Sum each owner's vectors, over the root of their number. `owners` is sorted."""
    through = np.zeros((len(ids) + 1, vectors.shape[1]), np.float32)
    vectors.take(ids, 0).cumsum(0, out=through[1:])
    sizes = np.bincount(owners, minlength=count)
    ends = sizes.cumsum()
    bags: Floats = (through[ends] - through[ends - sizes]) / np.sqrt(sizes + 1, dtype=np.float32)[:, None]
    return bags


@cache
def shipped_model() -> Model:
    with Path(__file__).with_name("weights.npz").open("rb") as file:
        return Model(file)
