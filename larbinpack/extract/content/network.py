"""A small graph network that scores each run of text: above 0, it is more likely content than not.

Each node starts from its own numbers and words. In each round it then hears from its subtree, its
ancestors and its neighbours, and learns where the rest of the likely content lies. `logits` uses either
NumPy or PyTorch, so that training runs this same code.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import IO

import numpy as np

from larbinpack.extract.content.description import describe
from larbinpack.extract.content.features import Floats, Tree
from larbinpack.extract.content.graph import ROWS, Array, Graph
from larbinpack.extract.content.words import Indexes, Vocabulary
from larbinpack.extract.steps import Steps

ROUNDS = 2
_NODES_IN_A_BATCH = 2048  # more would take more memory, and save no more time


def logits(
    weights: Mapping[str, Array], graph: Graph, numbers: Array, bags: Array, library: ModuleType
) -> list[Array]:
    """Score `graph.leaves` before each round and after the last. `bags` is what each phrase's words say."""

    def take(values: Array, rows: Array) -> Array:
        """Both libraries pick rows slowly by subscript."""
        return values.take(rows, 0) if library is np else values.index_select(0, rows)

    def project(values: Array, matrix: Array) -> Array:
        return (values.reshape(-1, ROWS, len(matrix)) @ matrix).reshape(-1, matrix.shape[1])

    def running_sums(values: Array) -> Array:
        """Each tree's begin at zero, or their rounding would depend on the trees before it."""
        return library.concatenate([values[span].cumsum(0) for span in graph.spans])

    def subtree_sums(values: Array) -> Array:
        through = running_sums(values)
        return take(through, graph.lasts) - through + values

    def places(scores: Array) -> Array:
        """Where each node stands in the likely content."""
        content = graph.sizes / (1 + library.exp(-scores.clip(-20, 20)))
        through = running_sums(content)
        before = through - content
        held = through[graph.lasts] - before
        page = held[roots] + 0.1
        share, earlier = held / page, before / page
        return library.stack([share, share[parents], earlier, earlier * (1 - earlier - share), ones], 1)

    nodes, parents, roots = graph.nodes, graph.parents, graph.roots
    votes = graph.sizes[:, None] ** 0.5 + 0.05
    weight_of_a_vote = 1 / subtree_sums(votes)
    grandparents = parents[parents]
    hops = parents, grandparents, grandparents[grandparents]  # each doubles the ancestors that are summed
    ones = library.ones_like(graph.sizes)
    below_root = (ones * (nodes != roots))[:, None]
    # The rows that each node hears of `above`, `state` and `inside`, which are laid end to end.
    speakers = [nodes], [nodes, graph.previous, graph.following], [nodes, parents, roots]
    rows = library.stack([each + n * len(nodes) for n, group in enumerate(speakers) for each in group], 1)

    words = take(bags, graph.names) + take(bags, graph.openings)
    state = project(library.concatenate([numbers, words, ones[:, None]], 1), weights["start"]).clip(0, None)
    scores = [project(state, weights["score0"])[:, 0]]
    for n in range(1, ROUNDS + 1):
        inside = subtree_sums(state * votes) * weight_of_a_vote
        above = state * below_root
        for hop in hops:
            above = above + take(above, hop)
        said, place = library.concatenate([above, state, inside]), places(scores[-1])
        if n == ROUNDS:  # only the leaves are left to score
            state, rows, place, *scores = (take(each, graph.leaves) for each in (state, rows, place, *scores))
        of_rows, of_place = weights[f"hear{n}"][: -place.shape[1]], weights[f"hear{n}"][-place.shape[1] :]
        heard = project(take(said, rows.reshape(-1)), of_rows) + project(place, of_place)
        state = state + project(heard.clip(0, None), weights[f"update{n}"])
        scores.append(project(state, weights[f"score{n}"])[:, 0])
    return scores


@dataclass
class _Batch:
    trees: list[Tree] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)


class Model:
    """Trained weights, with the words that they know. Only one thread may use them."""

    def __init__(self, file: IO[bytes]) -> None:
        with np.load(file) as stored:
            arrays = dict(stored)
        self._vocabulary = Vocabulary(arrays.pop("vocabulary"))
        self._weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        self._batch = _Batch()

    def score(self, tree: Tree) -> Steps[Floats]:
        """Return a logit for each run. Trees that come during the pause are scored with this one."""
        if sum(len(each.parents) for each in self._batch.trees) > _NODES_IN_A_BATCH:
            self._batch = _Batch()
        batch, n = self._batch, len(self._batch.trees)
        batch.trees.append(tree)
        yield
        if batch is self._batch:
            self._batch = _Batch()
        batch.scores = batch.scores or self._score_all(batch.trees)
        return batch.scores[n]

    def _score_all(self, trees: list[Tree]) -> list[Floats]:
        graph = Graph(trees)
        bags = _bags(self._weights["vectors"], *self._vocabulary.known(graph.words), graph.phrase_count)
        scores = logits(self._weights, graph, describe(graph), bags, np)[-1]
        return [scores[runs] for runs in graph.runs]


def _bags(vectors: Floats, ids: Indexes, owners: Indexes, count: int) -> Floats:
    """Sum each owner's vectors, over the root of their number. `owners` is sorted."""
    sizes = np.bincount(owners, minlength=count)
    bags: Floats = np.zeros((count, vectors.shape[1]), np.float32)
    has_words = sizes.nonzero()[0]
    pairs = vectors.take(ids, 0).view(np.complex64)  # NumPy's time goes by the number of columns
    bags[has_words] = np.add.reduceat(pairs, (sizes.cumsum() - sizes).take(has_words)).view(np.float32)
    bags /= np.sqrt(sizes[:, None] + 1, dtype=np.float32)
    return bags


@cache
def shipped_model() -> Model:
    with Path(__file__).with_name("weights.npz").open("rb") as file:
        return Model(file)
