"""The numbers that describe each node to the network, from the runs inside it and before it."""

import numpy as np

from larbinpack.extract.content.features import (
    AMOUNTS,
    CHARACTERS,
    COUNTS,
    LINKED,
    PROSE,
    RUNS,
    SIZE,
    TRAITS,
    Floats,
)
from larbinpack.extract.content.graph import Graph


def describe(graph: Graph) -> Floats:
    """Make a row for each node."""
    trees, parents, roots = graph.trees, graph.parents, graph.roots
    # Each tree's running sums begin with a column of zeros. Padding is described as the last run.
    zeros = np.zeros((len(trees[0].counts), 1))
    through = np.concatenate([part for tree in trees for part in (zeros, tree.counts.cumsum(1))], 1)
    ends = graph.runs_through + graph.owners
    firsts = np.minimum(graph.runs_before + graph.owners, ends - 1)
    before = through.take(firsts, 1)
    inside = (through.take(ends, 1) - before).astype(np.float32)
    page = through[AMOUNTS].take(ends[roots], 1) + 1
    size, runs = inside[SIZE], inside[RUNS]

    from_title = before[RUNS] - graph.spread([tree.title or 0 for tree in trees])
    side = np.where(from_title < 0, -1.0, 1.0) * graph.spread([tree.title is not None for tree in trees])
    kinds = [("article" in tree.kind, "product" in tree.kind, tree.kind == "website") for tree in trees]
    pictured = [tree.pictured + span.start for tree, span in zip(trees, graph.spans, strict=True)]
    pictures = np.bincount(np.concatenate(pictured), minlength=len(parents))
    children = np.bincount(parents, minlength=len(parents))
    namesakes = np.bincount(graph.names)[graph.names]
    counts = np.concatenate([inside[COUNTS], [size / runs, children, namesakes, pictures]], dtype=np.float32)
    rows = [
        np.log1p(counts) / 3,
        graph.spread(kinds).T,
        inside[LINKED : PROSE + 1] / size,
        np.sqrt(inside[CHARACTERS] / size) * 2,
        inside[TRAITS] / runs,
        np.sqrt(inside[AMOUNTS] / page),
        before[AMOUNTS] / page,
        [
            children == 0,
            np.minimum(pictures[parents] / children[parents], 1),
            size / size[parents],
            (firsts - firsts[parents]) / runs[parents],
            side,
            side / np.sqrt(1 + np.abs(from_title) / 4),
        ],
    ]
    return np.concatenate(rows, dtype=np.float32).T
