"""Which runs a shop page keeps: what it sells and for how much, and not what it says of other things."""

import re
from functools import lru_cache

import numpy as np

from larbinpack.extract.content.document import PageHead
from larbinpack.extract.content.features import Floats, Tree
from larbinpack.extract.content.furniture import NAMES_KEPT
from larbinpack.extract.content.outline import Flags, Outline

_LEAST_CARDS = 6
_OFFER_RUNS = 8
_MOST_COMPARED = 8
_SHARE_OF_FOUND_CARDS = 0.1
_LEAST_SCORE_OF_A_NAME = -2.5
# In bytes of text:
_LEAST_NAME = 10
_LEAST_REPEAT = 20
_LONGEST_LABEL = 40
_LEAST_PARAGRAPH = 80
_LONGEST_CONTROL = 100
_LEAST_CONTENT = 150
_LARGEST_CARD = 600
_AMPLE_CONTENT = 1000

_STOCK = re.compile(
    r"(?i)\b(in|out of|low) stock|sold out|(un)?available|auf lager|lieferbar|ausverkauft|agotado"
)
_ASIDE_NAME = re.compile(
    r"review|testimonial|related|recommend|similar|upsell|disclaim|footnote|legal|sosumi"
    r"|filter|facet|refinement|compar|swatch|variants|sr-only|screen-?reader|popup|tooltip"
)
_ASIDE_HEADING = re.compile(
    r"(?i)(similar|related|recommended|recently viewed|more from|complete the|frequently bought)\b"
    r"|.*\b(also (like|love|bought|viewed)|reviews)\b"
)
_COMMAND = re.compile(
    r"(?i)add .*to (cart|bag|basket|compare|wish)|compare$|quick ?(shop|view|add|look)|notify me|sort by"
    r"|(see|view|show|shop|learn|read) (all|more|details|now)$|skip (to|forward|backward)"
)


class Shop:
    """A page seen as a shop's. `heading` is the run of its title."""

    def __init__(
        self, outline: Outline, tree: Tree, head: PageHead, types: set[str], heading: int | None
    ) -> None:
        self._outline, self._tree, self._head = outline, tree, head
        self.is_product = "Product" in types or head.kind == "product"
        self.offer = [] if heading is None else self._offer_after(heading)
        self._cards = self._find_cards()
        self._sells = self.is_product or bool(self.offer) or bool(self._cards.any())
        is_review = head.kind == "article" or "review" in head.title.lower()
        self.is_plausible = (self._sells or tree.is_price.sum() > 1) and not is_review

    def clutter(self, kept: Flags) -> Flags:
        """What goes, of the runs that the network has kept."""
        asides = self._unless_all(self._asides(kept) | self.controls(kept), kept)
        if not self._sells:  # it may be a price list, whose comparison and terms are its content
            asides &= ~(self._outline.is_cell | [name.startswith("p ") for name in self._outline.run_names])
        asides |= self.repeats(kept & ~asides)
        if (self.is_product or self.offer) and self._head.kind.endswith(("product", "item")):
            # A line that is only a link leads to another product.
            asides |= self._unless_all(self._outline.is_link & ~self._outline.is_h1, kept & ~asides)
        return asides

    def repeats(self, kept: Flags) -> Flags:
        """Shops hold a text once for each size of screen, and its opening once more before "Read more"."""
        texts, tree = self._outline.texts, self._tree
        is_long = tree.sizes >= (_LEAST_REPEAT if self.is_product else _LEAST_PARAGRAPH)
        runs = (kept & is_long & ~tree.is_price & ~self._outline.is_cell).nonzero()[0]
        found, by_opening = np.zeros_like(kept), dict[str, list[str]]()
        for n in sorted(runs.tolist(), key=lambda n: -len(texts[n])):
            text = texts[n].rstrip(".…")
            longer = by_opening.setdefault(text[:_LONGEST_LABEL], [])
            found[n] = any(each.startswith(text) for each in longer[-_MOST_COMPARED:])
            longer.append(text)
        return found

    def description(self, kept: Flags) -> list[int]:
        """The run that the page's own description quotes, unless such a run is kept already."""
        is_described = self._tree.is_described
        if not is_described.any() or (is_described & kept).any():
            return []
        return [int((self._tree.sizes * is_described).argmax())]

    def goods(self, kept: Flags, scores: Floats) -> Flags:
        """The names and prices on the cards."""
        cards, sizes, is_price = self._cards, self._tree.sizes, self._tree.is_price
        if not cards.any() or self._is_about_one_product():
            return np.zeros_like(kept)
        is_name = (self._outline.is_heading | self._outline.is_link) & (sizes > _LEAST_NAME)
        if sizes[cards & kept].sum() > _SHARE_OF_FOUND_CARDS * sizes[cards].sum():
            return cards & (self._price_tags() | (is_name & (scores > _LEAST_SCORE_OF_A_NAME)))
        # The network has passed over them. Below other content, it is right to.
        is_below_content = (sizes * kept)[: cards.argmax()].sum() > _AMPLE_CONTENT
        return cards & (is_price | is_name) & (not is_below_content)

    def listed_prices(self) -> Flags:
        """Those of a price list, which has no cards."""
        return self._price_tags() & (not self._sells)

    def _is_about_one_product(self) -> bool:
        """Cards that follow a product's own price show other products."""
        if self.offer and not self._cards[self.offer[0]]:
            return True
        return self._head.kind == "product" and not self._cards[self._tree.is_price.argmax()]

    def _price_tags(self) -> Flags:
        return self._tree.is_price & (self._tree.sizes < _LONGEST_LABEL)

    def _offer_after(self, heading: int) -> list[int]:
        """A product's price follows its name, and whether it is in stock follows that."""
        texts = self._outline.texts
        after = range(heading + 1, min(heading + _OFFER_RUNS, len(texts)))
        near = [n for n in after if len(texts[n]) < _LONGEST_LABEL]
        prices = [n for n in near if self._tree.is_price[n]]
        return prices and [prices[0], *(n for n in near if _STOCK.search(texts[n]))]

    def _find_cards(self) -> Flags:
        """A card is a small block with a price and a link, among others like it."""
        outline, tree = self._outline, self._tree
        if tree.is_price.sum() < _LEAST_CARDS:
            return np.zeros_like(tree.is_price)
        is_card = (outline.totals(tree.is_price) > 0) & (outline.totals(outline.link_counts) > 0)
        is_card &= outline.totals(tree.sizes) < _LARGEST_CARD
        parents = outline.parent_entries
        is_card[1:] &= np.bincount(parents[1:], is_card[1:])[parents[1:]] >= _LEAST_CARDS
        return outline.flags((entry, True) for entry in is_card.nonzero()[0].tolist() if entry)

    def _asides(self, kept: Flags) -> Flags:
        """Reviews, filters, small print and other products, but nothing that holds the page's h1."""
        outline, tree = self._outline, self._tree
        headlines, held = outline.totals(outline.is_h1), outline.totals(tree.sizes * kept)
        entries = [entry for entry in held.nonzero()[0].tolist() if _is_aside(outline.names[entry])]
        if self.is_product or self.offer:
            for n in outline.is_heading.nonzero()[0].tolist():
                if _ASIDE_HEADING.match(outline.texts[n][:_LONGEST_LABEL]):
                    entries.append(outline.opened_by(int(outline.run_entries[n])))
        else:  # a form sorts, filters or fills the cart, unless the goods are in it
            prices = outline.totals(tree.is_price)
            forms = (entry for entry, name in enumerate(outline.names) if name.startswith("form "))
            entries += [entry for entry in forms if 2 * prices[entry] < prices[0]]
        return outline.flags((entry, True) for entry in entries if entry and not headlines[entry])

    def controls(self, kept: Flags) -> Flags:
        """Buttons and their like, but for one that asks a question and opens its answer."""
        outline, tree = self._outline, self._tree
        found = kept & (tree.sizes < _LONGEST_CONTROL) & ~(tree.is_price | outline.is_h1 | outline.is_cell)
        for n in found.nonzero()[0].tolist():
            name, text = outline.run_names[n], outline.texts[n]
            found[n] = (" button " in f" {name}" and not text.endswith("?")) or bool(_COMMAND.match(text))
        return found

    def _unless_all(self, found: Flags, kept: Flags) -> Flags:
        return found if self._tree.sizes[kept & ~found].sum() > _LEAST_CONTENT else np.zeros_like(kept)


@lru_cache(maxsize=NAMES_KEPT)
def _is_aside(name: str) -> bool:
    return _ASIDE_NAME.search(name.lower().replace("preview", "")) is not None
