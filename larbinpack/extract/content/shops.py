"""What a shop page keeps: what it sells and for how much, and not what it says of other things."""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise

import numpy as np
import turbohtml
from turbohtml import Element, Text

from larbinpack.extract import jsonld
from larbinpack.extract.content.features import PRICE, Tree
from larbinpack.extract.content.outline import HEADING_NAMES, LINK_SHARE, Flags, Outline

_LEAST_PRODUCTS = 6
_OFFER_RUNS = 8
_SHARE_OF_A_FOUND_GRID = 0.1
# In bytes of text:
_LEAST_NAME = 15
_LEAST_REPEAT = 20
_LONGEST_LABEL = 40
_LEAST_PARAGRAPH = 80
_LEAST_CONTENT = 150

_STOCK = re.compile(
    r"(?i)\b(in|out of|low) stock|sold out|(un)?available|auf lager|lieferbar|ausverkauft|agotado"
)
_ASIDE_NAME = re.compile(
    r"review|testimonial|related|recommend|similar|upsell|disclaim|footnote|legal|sosumi"
    r"|filter|facet|refinement|compar|swatch|variants|sr-only|screen-?reader|popup|tooltip"
)
# Elsewhere such words may be all that tells "Included" from "Not included".
_SPOKEN_LABELS = (
    ":is(.sr-only, [class*=visually i], [class*=screen-reader], [class*=screenreader i], .blind)"
    ":is([aria-hidden=true], :is([class*=price i], [class*=rating i], [class*=star], a, button, label) *)"
)
_WORD = re.compile(r"\w+")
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


def price_tags(tree: Tree) -> Flags:
    return tree.is_price & (tree.sizes < _LONGEST_LABEL)


def goods_in(grid: Flags, outline: Outline, tree: Tree, kept: Flags) -> Flags:
    """The prices of a grid's cards, and their names too if the network has passed over the grid."""
    sizes = tree.sizes
    if sizes[grid & kept].sum() > _SHARE_OF_A_FOUND_GRID * sizes[grid].sum():
        return grid & price_tags(tree)
    is_heading = outline.runs_named(*HEADING_NAMES)
    is_link = (np.array(outline.link_shares) > LINK_SHARE) & (sizes > _LEAST_NAME)
    goods: Flags = grid & (tree.is_price | is_heading | is_link)
    return goods


def asides(outline: Outline, tree: Tree, kept: Flags, *, is_product: bool) -> Flags:
    """Reviews, filters, small print and other products. Nothing that holds the page's h1 is among them."""
    is_h1 = outline.runs_named("h1 ")
    headlines, held = outline.totals(is_h1).tolist(), outline.totals(tree.sizes * kept).tolist()
    entries = [entry for entry, name in enumerate(outline.names) if held[entry] and _is_aside(name)]
    if not is_product:  # a form sorts, filters or fills the cart, unless the goods are in it
        prices = outline.totals(tree.is_price)
        forms = (entry for entry, name in enumerate(outline.names) if name.startswith("form "))
        entries += [entry for entry in forms if 2 * prices[entry] < prices[0]]
    for run, name, text in zip(outline.runs, outline.run_names, outline.texts, strict=True):
        if is_product and name.startswith(HEADING_NAMES) and _ASIDE_HEADING.match(text[:_LONGEST_LABEL]):
            entries.append(outline.opened_by(run))
    found = outline.flags((entry, True) for entry in entries if entry and not headlines[entry])
    return _unless_all(found, tree, kept)


def other_products(outline: Outline, tree: Tree, kept: Flags) -> Flags:
    """On a product's page, a line that is only a link leads to something else."""
    is_h1 = outline.runs_named("h1 ")
    return _unless_all((np.array(outline.link_shares) > LINK_SHARE) & ~is_h1, tree, kept)


def repeats(outline: Outline, tree: Tree, kept: Flags, *, is_product: bool) -> Flags:
    """Shops hold a text once for each size of screen, and its opening once more before "Read more"."""
    texts, least = outline.texts, _LEAST_REPEAT if is_product else _LEAST_PARAGRAPH
    runs = (kept & ~tree.is_price & ~outline.runs_named("td ", "th ") & (tree.sizes >= least)).nonzero()[0]
    found, seen, by_opening = np.zeros_like(kept), set(), dict[str, str]()
    for n in sorted(runs.tolist(), key=lambda n: -len(texts[n])):
        text = texts[n].rstrip(".…")
        found[n] = text in seen or by_opening.get(text[:_LONGEST_LABEL], "").startswith(text)
        seen.add(text)
        by_opening.setdefault(text[:_LONGEST_LABEL], text)
    return found


def say_once(root: Element) -> None:
    """A shop says its prices and stars a second time, for screen readers."""
    for shown in root.select("span[aria-hidden=true]"):
        neighbours = filter(None, (shown.previous_sibling, shown.next_sibling))
        if (words := _WORD.findall(shown.text)) and any(
            _WORD.findall(each.text) == words for each in neighbours
        ):
            shown.extract()
    for label in root.select(_SPOKEN_LABELS):
        # What is shown of a price may be in pieces, so that this is the only place where it is whole.
        if label.attr("aria-hidden") == "true" or not PRICE.search(label.text):
            label.extract()


def add_description(root: Element, json_ld: list[str]) -> None:
    """Many shops leave a product's description for a script to show, and state it in JSON-LD."""
    nodes = jsonld.nodes_of(jsonld.blocks_in(json_ld, Counter()))
    stated = {
        jsonld.text_of(node.get("description")) for node in nodes if "Product" in str(node.get("@type"))
    }
    if len(stated := stated - {""}) != 1:
        return
    description = " ".join(turbohtml.parse(stated.pop()).stripped_strings)
    words, shown = set(_WORD.findall(description)), _WORD.findall(" ".join(root.stripped_strings))
    if len(description) >= _LEAST_PARAGRAPH and 2 * len(words.intersection(shown)) < len(words):
        root.append(Element("p", children=[Text(description)]))


def _unless_all(found: Flags, tree: Tree, kept: Flags) -> Flags:
    return found if tree.sizes[kept & ~found].sum() > _LEAST_CONTENT else np.zeros_like(kept)


@lru_cache(maxsize=1024)
def _is_aside(name: str) -> bool:
    return _ASIDE_NAME.search(name.lower().replace("preview", "")) is not None
