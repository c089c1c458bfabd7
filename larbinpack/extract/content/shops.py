"""What a shop page keeps: what it sells and for how much, and not what it says of other things."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise

import numpy as np

from larbinpack.extract.content.features import Tree
from larbinpack.extract.content.outline import HEADINGS, LINK_SHARE, Flags, Outline

_LEAST_PRODUCTS = 6
_OFFER_RUNS = 8
_SHARE_OF_A_FOUND_GRID = 0.1
# In bytes of text:
_LEAST_NAME = 15
_LEAST_REPEAT = 20
_LONGEST_LABEL = 40
_LEAST_CONTENT = 300

_STOCK = re.compile(
    r"(?i)\b(in|out of|low) stock|sold out|(un)?available|auf lager|lieferbar|ausverkauft|agotado"
)
_ASIDE_NAME = re.compile(
    r"review|testimonial|related|recommend|similar|upsell|disclaim|footnote|legal"
    r"|filter|facet|refinement|sr-only|screen-?reader|popup|tooltip"
)
_ASIDE_HEADING = re.compile(
    r"(?i)(similar|related|recommended|recently viewed|more from|complete the|frequently bought)\b"
    r"|.*\b(also (like|love|bought|viewed)|reviews)\b"
)


def offer_after(outline: Outline, tree: Tree, heading: int) -> list[int]:
    """A product's price follows its name, and whether it is in stock follows that."""
    texts = outline.texts
    after = range(heading + 1, min(heading + _OFFER_RUNS, len(texts)))
    near = [n for n in after if len(texts[n]) < _LONGEST_LABEL]
    prices = [n for n in near if tree.is_price[n]]
    return prices and [prices[0], *(n for n in near if _STOCK.search(texts[n]))]


def grid_of(tree: Tree) -> Flags | None:
    """The largest grid of priced cards, unless the page has a price of its own before it."""
    priced = tree.leaves[tree.is_price].tolist()
    if len(priced) < _LEAST_PRODUCTS:
        return None
    # Two neighbouring prices meet in the container of their cards.
    grids: Counter[int] = Counter()
    parents = tree.parents.tolist()
    for earlier, node in pairwise(priced):
        while node > earlier:
            node = parents[node]
        grids[node] += 1
    grid, pairs = grids.most_common(1)[0]
    if not (0 < grid < priced[0] and pairs + 1 >= _LEAST_PRODUCTS):
        return None
    inside: Flags = (tree.leaves > grid) & (tree.leaves <= tree.lasts[grid])
    return inside


def goods_in(grid: Flags, outline: Outline, tree: Tree, kept: Flags) -> Flags:
    """The prices of a grid's cards, and their names too if the network has passed over the grid."""
    sizes = tree.sizes
    if sizes[grid & kept].sum() > _SHARE_OF_A_FOUND_GRID * sizes[grid].sum():
        return grid & tree.is_price & (sizes < _LONGEST_LABEL)
    is_heading = np.array([name.startswith(HEADINGS) for name in outline.run_names])
    is_link = (np.array(outline.link_shares) > LINK_SHARE) & (sizes > _LEAST_NAME)
    goods: Flags = grid & (tree.is_price | is_heading | is_link)
    return goods


def asides(outline: Outline, tree: Tree, kept: Flags, *, is_product: bool) -> Flags:
    """Reviews, filters, small print and other products. Nothing that holds the page's h1 is among them."""
    is_h1 = np.array([name.startswith("h1 ") for name in outline.run_names])
    headlines, held = outline.totals(is_h1).tolist(), outline.totals(tree.sizes * kept).tolist()
    entries = [entry for entry, name in enumerate(outline.names) if held[entry] and _is_aside(name)]
    for run, name, text in zip(outline.runs, outline.run_names, outline.texts, strict=True):
        if is_product and name.startswith(HEADINGS) and _ASIDE_HEADING.match(text[:_LONGEST_LABEL]):
            entries.append(outline.opened_by(run))
    found = outline.flags((entry, True) for entry in entries if entry and not headlines[entry])
    return found if tree.sizes[kept & ~found].sum() > _LEAST_CONTENT else np.zeros_like(kept)


def repeats(outline: Outline, tree: Tree, kept: Flags) -> Flags:
    """Shops hold each text once for every size of screen."""
    found, seen = np.zeros_like(kept), set()
    for n in (kept & ~tree.is_price).nonzero()[0].tolist():
        text = outline.texts[n]
        found[n] = len(text) >= _LEAST_REPEAT and text in seen
        seen.add(text)
    return found


@lru_cache(maxsize=1024)
def _is_aside(name: str) -> bool:
    return _ASIDE_NAME.search(name.lower().replace("preview", "")) is not None
