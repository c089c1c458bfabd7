"""Fit the network's weights to examples, with PyTorch."""

import math
from collections import defaultdict
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from larbinpack.extract.content.network import ROUNDS, Graph, graph_of, logits
from larbinpack.extract.content.words import Codes, Indexes, known
from training.examples import Example

WIDTH = 24
WORD_WIDTH = 24
EPOCHS = 14
BATCH = 8  # pages
LEARNING_RATE = 0.006
WEIGHT_DECAY = 0.15
LEAST_SITES = 20  # a word is known if this many sites use it
WORD_DROPOUT = (0.1, 0.9)  # each page draws its own rate from this range
NUMBER_DROPOUT = 0.1
SET_WEIGHTS = {"mixed": 1.0, "articles": 4.0, "passages": 2.0}
MOST_NODES = 3000  # larger pages are few, and would take most of the time


@dataclass
class Encoded:
    example: Example
    graph: Graph
    ids: Indexes  # of the words that are known
    phrases: Indexes  # the one that each is in


def fit(examples: list[Example], path: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    vocabulary = _vocabulary(examples)
    pages = [
        Encoded(each, graph_of(each.tree), *known(each.tree.words, vocabulary))
        for each in examples
        if len(each.tree.parents) <= MOST_NODES
    ]
    weights = _initial_weights(examples[0].tree.numbers.shape[1], len(vocabulary))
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
        vocabulary=vocabulary,
        **{name: weight.numpy().astype(np.float16) for name, weight in average.items()},
    )


def _vocabulary(examples: list[Example]) -> Codes:
    sites = defaultdict(set)
    for example in examples:
        for word in set(example.tree.words.codes.tolist()):
            sites[word].add(example.page.site)
    return np.array(sorted(word for word in sites if len(sites[word]) >= LEAST_SITES), np.uint64)


def _initial_weights(numbers: int, words: int) -> dict[str, Tensor]:
    weights = {
        "start": torch.randn(numbers + WORD_WIDTH + 1, WIDTH) / numbers**0.5,
        "vectors": torch.randn(words, WORD_WIDTH) * 0.01,
        "score0": torch.zeros(WIDTH, 1),
    }
    weights["start"][numbers:-1] *= (numbers / WORD_WIDTH) ** 0.5
    for n in range(1, ROUNDS + 1):
        states = torch.randn(7 * WIDTH, WIDTH) * 0.4 / WIDTH**0.5
        states[:WIDTH] /= 3  # the ancestors' are a sum
        weights[f"hear{n}"] = torch.cat([states, torch.randn(5, WIDTH) * 0.3])
        weights[f"update{n}"] = torch.randn(WIDTH, WIDTH) * 0.4 / WIDTH**0.5
        weights[f"score{n}"] = torch.zeros(WIDTH, 1)
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def _scores(weights: dict[str, Tensor], batch: list[Encoded], random: np.random.Generator) -> Tensor:
    """Return a row for each run of the batch, with its score before each round and after the last."""
    starts = np.cumsum([0, *(len(page.graph.sizes) for page in batch)])
    graph = _join([page.graph for page in batch], starts)
    graph.numbers = torch.dropout(graph.numbers, NUMBER_DROPOUT, train=True)
    trees = [page.example.tree for page in batch]
    firsts = np.cumsum([0, *(tree.first_opening + len(tree.leaves) for tree in trees)])
    bags = _bags(weights["vectors"], batch, firsts, random)
    names = [page.graph.labels + first for page, first in zip(batch, firsts, strict=False)]
    openings = [np.arange(end - len(tree.leaves), end) for tree, end in zip(trees, firsts[1:], strict=True)]
    leaves = _tensor([tree.leaves + start for tree, start in zip(trees, starts, strict=False)])
    words = bags.index_select(0, _tensor(names)).index_add(0, leaves, bags.index_select(0, _tensor(openings)))
    return torch.cat(logits(weights, graph, words, torch), 1)[leaves]


def _tensor(arrays: list[Indexes]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))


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
        joined[field.name] = _tensor(arrays)
    return Graph(**joined)


def _bags(vectors: Tensor, batch: list[Encoded], firsts: Indexes, random: np.random.Generator) -> Tensor:
    """Sum each phrase's vectors as the model does, but leave words out, so that none is relied on."""
    ids = np.concatenate([page.ids for page in batch])
    phrases = np.concatenate([page.phrases + first for page, first in zip(batch, firsts, strict=False)])
    # A word is left out of a whole page, or the network would find it again on the next block.
    stays = random.random((len(batch), len(vectors))) > random.uniform(*WORD_DROPOUT, (len(batch), 1))
    kept = np.concatenate([words[page.ids] for words, page in zip(stays, batch, strict=True)])
    ids, phrases = ids[kept], phrases[kept]
    counts = np.bincount(phrases, minlength=firsts[-1])
    sums = torch.zeros(firsts[-1], WORD_WIDTH).index_add(
        0, torch.from_numpy(phrases), vectors.index_select(0, torch.from_numpy(ids))
    )
    return sums / torch.from_numpy((counts + 1)[:, None] ** 0.5).float()
