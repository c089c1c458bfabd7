"""Fit the network's weights to examples, with PyTorch."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from larbinpack.extract.content.network import ROUNDS, Graph, graph_of, logits
from larbinpack.extract.content.words import Codes, Indexes, Words, known
from training.examples import Example

WIDTH = 24
EPOCHS = 14
BATCH = 8  # pages
LEARNING_RATE = 0.006
WEIGHT_DECAY = 0.15
LEAST_SITES = 20  # a word is known if this many sites use it
WORD_DROPOUT = (0.1, 0.9)  # each page draws its own rate from this range
NUMBER_DROPOUT = 0.1
SET_WEIGHTS = {"mixed": 1.0, "articles": 4.0, "passages": 1.5}
MOST_NODES = 3000  # larger pages are few, and would take most of the time


@dataclass
class Encoded:
    example: Example
    graph: Graph
    names: tuple[Indexes, Indexes]  # ids, and the distinct name that each is in
    openings: tuple[Indexes, Indexes]  # ids, and the node of each


def fit(examples: list[Example], path: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    names = _vocabulary((example.page.site, example.tree.name_words) for example in examples)
    openings = _vocabulary((example.page.site, example.tree.opening_words) for example in examples)
    pages = [_encode(each, names, openings) for each in examples if len(each.tree.parents) <= MOST_NODES]
    weights = _initial_weights(examples[0].tree.numbers.shape[1], len(names), len(openings))
    optimizer = torch.optim.AdamW(weights.values(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    batches = math.ceil(len(pages) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=EPOCHS * batches, pct_start=0.1, cycle_momentum=False
    )
    # What is saved is a running average, which varies less than the last step's weights.
    average = {name: weight.detach().clone() for name, weight in weights.items()}
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(pages)), batches):
            optimizer.zero_grad()
            chosen = [pages[n] for n in batch]
            _loss(_scores(weights, chosen, random), [page.example for page in chosen]).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            schedule.step()
            for name, weight in weights.items():
                average[name].lerp_(weight.detach(), 5 / (EPOCHS * batches))
    np.savez_compressed(
        path,
        names=names,
        openings=openings,
        **{name: weight.numpy().astype(np.float16) for name, weight in average.items()},
    )


def _vocabulary(pages: Iterable[tuple[str, Words]]) -> Codes:
    sites = defaultdict(set)
    for site, words in pages:
        for word in set(words.codes.tolist()):
            sites[word].add(site)
    return np.array(sorted(word for word in sites if len(sites[word]) >= LEAST_SITES), np.uint64)


def _encode(example: Example, names: Codes, openings: Codes) -> Encoded:
    opening_ids, runs = known(example.tree.opening_words, openings)
    tree = example.tree
    return Encoded(example, graph_of(tree), known(tree.name_words, names), (opening_ids, tree.leaves[runs]))


def _initial_weights(numbers: int, names: int, openings: int) -> dict[str, Tensor]:
    weights = {
        "numbers": torch.randn(numbers, WIDTH) / numbers**0.5,
        "name_vectors": torch.randn(names, WIDTH) * 0.01,
        "opening_vectors": torch.randn(openings, WIDTH) * 0.01,
        "bias": torch.zeros(WIDTH),
        "score0": torch.zeros(WIDTH, 1),
    }
    for n in range(1, ROUNDS + 1):
        for name in (
            "own",
            "inside",
            "above",
            "parent",
            "page",
            "previous",
            "following",
            "update",
        ):
            weights[f"{name}{n}"] = torch.randn(WIDTH, WIDTH) * 0.4 / WIDTH**0.5
        weights[f"above{n}"] /= 3
        for name in ("share", "parent_share", "earlier", "amid", "bias"):
            weights[f"{name}{n}"] = torch.randn(WIDTH) * 0.3
        weights[f"score{n}"] = torch.zeros(WIDTH, 1)
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def _scores(weights: dict[str, Tensor], batch: list[Encoded], random: np.random.Generator) -> Tensor:
    """Return a row for each run of the batch, with its score before each round and after the last."""
    starts = np.cumsum([0, *(len(page.graph.sizes) for page in batch)])
    graph = _join([page.graph for page in batch], starts)
    graph.numbers = torch.dropout(graph.numbers, NUMBER_DROPOUT, train=True)
    names = _bags(weights["name_vectors"], [page.names for page in batch], starts, random)
    openings = _bags(weights["opening_vectors"], [page.openings for page in batch], starts, random)
    leaves = [page.example.tree.leaves + start for page, start in zip(batch, starts, strict=False)]
    return torch.cat(logits(weights, graph, names[graph.labels] + openings), 1)[np.concatenate(leaves)]


def _loss(scores: Tensor, examples: list[Example]) -> Tensor:
    """Add up each page's cross-entropy and the F1 that it misses."""
    shares = torch.from_numpy(np.concatenate([example.shares for example in examples]))
    counts = torch.from_numpy(np.concatenate([example.weights for example in examples]))
    pages = torch.from_numpy(np.arange(len(examples)).repeat([len(example.shares) for example in examples]))

    def by_page(values: Tensor) -> Tensor:
        return torch.zeros(len(examples)).index_add(0, pages, values * counts)

    errors = binary_cross_entropy_with_logits(scores, shares[:, None].expand_as(scores), reduction="none")
    # The logarithm keeps a page that is wholly mislabelled from outweighing the others.
    entropy = torch.log1p(by_page(errors[:, -1])) + 0.3 * torch.log1p(by_page(errors[:, :-1].mean(1)))
    kept = scores[:, -1].sigmoid()
    f1 = 2 * by_page(kept * shares) / (by_page(kept + shares) + 0.05)
    return ((entropy + 1 - f1) * torch.tensor([SET_WEIGHTS[example.page.set] for example in examples])).mean()


def _join(graphs: list[Graph], starts: Indexes) -> Graph:
    joined = {}
    for field in fields(Graph):
        arrays = [getattr(graph, field.name) for graph in graphs]
        if arrays[0].dtype == np.intp:
            arrays = [array + start for array, start in zip(arrays, starts, strict=False)]
        joined[field.name] = torch.from_numpy(np.concatenate(arrays))
    return Graph(**joined)


def _bags(
    vectors: Tensor, pages: list[tuple[Indexes, Indexes]], starts: Indexes, random: np.random.Generator
) -> Tensor:
    """Sum each node's vectors as the model does, but leave words out, so that none is relied on."""
    ids = np.concatenate([ids for ids, _ in pages])
    nodes = np.concatenate([nodes + start for (_, nodes), start in zip(pages, starts, strict=False)])
    # A word is left out of a whole page, or the network would find it again on the next block.
    stays = random.random((len(pages), len(vectors))) > random.uniform(*WORD_DROPOUT, (len(pages), 1))
    kept = np.concatenate([words[ids] for words, (ids, _) in zip(stays, pages, strict=True)])
    ids, nodes = ids[kept], nodes[kept]
    counts = np.bincount(nodes, minlength=starts[-1])
    sums = torch.zeros(starts[-1], WIDTH).index_add(
        0, torch.from_numpy(nodes), vectors.index_select(0, torch.from_numpy(ids))
    )
    return sums / torch.from_numpy((counts + 1)[:, None] ** 0.5).float()
