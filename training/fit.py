"""Fit the network's weights to examples, with PyTorch."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from larbinpack.extract.content.description import describe
from larbinpack.extract.content.graph import Graph
from larbinpack.extract.content.network import ROUNDS, logits
from larbinpack.extract.content.words import Codes, Vocabulary, words_in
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


def fit(examples: list[Example], path: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    codes = _common_words(examples)
    vocabulary = Vocabulary(codes)
    pages = [each for each in examples if len(each.tree.parents) <= MOST_NODES]
    weights = _initial_weights(describe(Graph([pages[0].tree])).shape[1], len(codes))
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
            _loss(_scores(weights, vocabulary, chosen, random), chosen).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            schedule.step()
            for name, weight in weights.items():
                average[name].lerp_(weight.detach(), 5 / (EPOCHS * batches))
    np.savez_compressed(
        path,
        vocabulary=codes,
        **{name: weight.numpy().astype(np.float16) for name, weight in average.items()},
    )


def _common_words(examples: list[Example]) -> Codes:
    sites = defaultdict(set)
    for example in examples:
        for word in set(words_in(example.tree.names, example.tree.openings).codes.tolist()):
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


def _scores(
    weights: dict[str, Tensor], vocabulary: Vocabulary, batch: list[Example], random: np.random.Generator
) -> Tensor:
    """Return a row for each run of the batch, with its score before each round and after the last."""
    graph = Graph([page.tree for page in batch])
    numbers = torch.dropout(torch.from_numpy(describe(graph)).contiguous(), NUMBER_DROPOUT, train=True)
    bags = _bags(weights["vectors"], vocabulary, graph, random)
    for name, array in vars(graph).items():
        if isinstance(array, np.ndarray):
            setattr(graph, name, torch.from_numpy(array))
    scores = torch.stack(logits(weights, graph, numbers, bags, torch), 1)
    return torch.cat([scores[runs] for runs in graph.runs])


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


def _bags(vectors: Tensor, vocabulary: Vocabulary, graph: Graph, random: np.random.Generator) -> Tensor:
    """Sum each phrase's vectors as the model does, but leave words out, so that none is relied on."""
    ids, phrases = vocabulary.known(graph.words)
    pages = np.zeros(graph.phrase_count, np.intp)
    pages[graph.names] = pages[graph.openings] = graph.owners
    # A word is left out of a whole page, or the network would find it again on the next block.
    count = len(graph.trees)
    stays = random.random((count, len(vectors))) > random.uniform(*WORD_DROPOUT, (count, 1))
    kept = stays[pages[phrases], ids]
    ids, phrases = ids[kept], phrases[kept]
    counts = np.bincount(phrases, minlength=graph.phrase_count)
    sums = torch.zeros(graph.phrase_count, WORD_WIDTH).index_add(
        0, torch.from_numpy(phrases), vectors.index_select(0, torch.from_numpy(ids))
    )
    return sums / torch.from_numpy((counts + 1)[:, None] ** 0.5).float()
