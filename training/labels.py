"""Find which runs of a page's text its benchmark calls content."""

from collections import defaultdict

import numpy as np

from larbinpack.extract.content.features import Floats
from training.pages import Page, words_of

_SEED = 3  # the words that start a match
_MOST_PLACES = 8


def label(page: Page, texts: list[str]) -> tuple[Floats, Floats]:
    """Return the share of each run that is content, and how much that label counts."""
    if page.set == "passages":
        return _label_passages(page, texts)
    runs = [words_of(text.lower()) for text in texts]
    lengths = np.array([len(run) for run in runs])
    wanted = words_of(page.text.lower())
    matched = _align([word for run in runs for word in run], wanted)
    hits = np.bincount(np.arange(len(runs)).repeat(lengths), matched, len(runs))
    shares = hits / lengths.clip(min=1)
    # A run too short to start a match is content if it is a line of the content and stands beside more.
    lines = {tuple(words_of(line)) for line in page.text.lower().splitlines()}
    for n, run in enumerate(runs):
        if len(run) < _SEED and tuple(run) in lines and shares[max(n - 1, 0) : n + 2].max() > 0.5:
            shares[n] = 1
    # Where little of the content can be found in the page, the labels say little.
    trust = min(1, hits.sum() / max(len(wanted), 1) / 0.8) ** 2
    weights = (lengths + 2) / (hits.sum() + 2 * shares.sum() + 100) * trust
    return shares.astype(np.float32), weights.astype(np.float32)


def _align(words: list[str], wanted: list[str]) -> list[bool]:
    """Mark the stretches that both share, longest first. A wanted word is used only once."""
    places = defaultdict(list)
    for start in range(len(wanted) - _SEED + 1):
        places[tuple(wanted[start : start + _SEED])].append(start)
    stretches = []
    reached: dict[int, int] = {}
    for here in range(len(words)):
        for there in places.get(tuple(words[here : here + _SEED]), [])[:_MOST_PLACES]:
            if reached.get(here - there, 0) > here:
                continue
            length, most = _SEED, min(len(words) - here, len(wanted) - there)
            while length < most and words[here + length] == wanted[there + length]:
                length += 1
            reached[here - there] = here + length
            stretches.append((-length, here, there))
    matched, used = [False] * len(words), [False] * len(wanted)
    for negative_length, here, there in sorted(stretches):
        free = [n for n in range(-negative_length) if not matched[here + n] and not used[there + n]]
        if 2 * len(free) >= -negative_length:
            for n in free:
                matched[here + n] = used[there + n] = True
    return matched


def _label_passages(page: Page, texts: list[str]) -> tuple[Floats, Floats]:
    """Few runs are labelled. Those between wanted ones, and those beyond unwanted ones, are guessed."""
    squeezed = ["".join(text.split()) for text in texts]

    def holders(passages: list[str]) -> list[list[int]]:
        needles = ["".join(passage.split()) for passage in passages]
        return [[n for n, text in enumerate(squeezed) if needle in text] for needle in needles]

    shares, weights = np.zeros(len(texts), np.float32), np.zeros(len(texts), np.float32)
    wanted, unwanted = holders(page.wanted), [n for runs in holders(page.unwanted) for n in runs]
    if certain := [runs[0] for runs in wanted if len(runs) == 1]:
        first, last = min(certain), max(certain) + 1
        start = max((n for n in unwanted if n < first), default=0)
        end = min((n for n in unwanted if n >= last), default=len(texts))
        sizes = np.array([len(text) + 10 for text in squeezed])
        guess = 0.3 * sizes / (sizes[first:last].sum() + 1000)
        shares[first:last] = 1
        for part in (slice(first, last), slice(start), slice(end, None)):
            weights[part] = guess[part]
    shares[unwanted], weights[unwanted] = 0, 0.15
    for runs in filter(None, wanted):
        longest = max(runs, key=lambda n: len(texts[n]))
        weights[runs] = 0
        shares[longest], weights[longest] = 1, 0.2
    return shares, weights
