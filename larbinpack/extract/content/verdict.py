"""From the network's scores to the runs that stay.

The network is good at cluttered pages, but its benchmarks hardly mind a lost heading, table cell or short
page. Losing content is worse than keeping clutter, so the rules here add to what it keeps. Only
a shop's repeats are taken away.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise

import numpy as np

from larbinpack.extract.content.features import Flags, Floats, Tree
from larbinpack.extract.content.outline import Outline

_LEAST_SCORE = -0.3
_LEAST_CODE_SCORE = -3
_PLAIN_NAMES = 8
_LEAST_PRODUCTS = 6
_STORY_SHARE = 0.9
_SERIES_SHARE = 0.9
_LEAST_SHARE_OF_MAIN = 0.15
_LINK_SHARE = 0.9  # of a run that counts as a link
# In bytes of text:
_SMALL_PAGE = 1200
_LEAST_CONTENT = 200
_SENTENCE = 40
_LONGEST_CARD = 120

_HEADINGS = ("h1 ", "h2 ", "h3 ", "h4 ", "h5 ", "h6 ")
_LABELS = (*_HEADINGS, "summary ", "p tab-title", "p admonition-title")
_PERMALINK_SIGNS = ("¶", "#", "\u200b", "\uf0c1")
_BARE_NAME = re.compile(r"\w+ *( \w+ )?")  # a tag, and perhaps the first one inside it
_PRICE = re.compile(r"[$€£¥₹] ?\d|\d ?(€|zł|kr\b|円|元|₽)")
_OFFER_RUNS = 8
_STOCK = re.compile(
    r"(?i)\b(in|out of|low) stock|sold out|(un)?available|auf lager|lieferbar|ausverkauft|agotado"
)
_REPLY_NAME = re.compile(r"(?i)comment|repl(y|ies)|answer")
_ABOUT_A_REPLY = re.compile(r"(?i)signature|\bform\b|undisplayed|related|sidebar")
_CLUTTER_NAME = re.compile(
    r"(?<![a-z0-9])((main|top|sub|site|page)?(nav(bar|igation|header|footer)?|menu|footer)|sidebar|masthead"
    r"|breadcrumbs?|pagination|pager|ads?|advert(isement)?|share|sharing|social|newsletter|subscribe"
    r"|related|promo|comments|modal|popup)(?![a-z0-9])"
)


class Verdict:
    """`kept` has a flag for each run. `headline` is a run that stays only because it is the page's title."""

    def __init__(self, outline: Outline, tree: Tree, scores: Floats, title: str, types: set[str]) -> None:
        self._outline = outline
        self._sizes = tree.sizes
        self._names = [outline.names[run] for run in outline.runs]
        self._is_code = np.array([name.startswith("pre ") for name in self._names])
        self.kept = scores > np.where(self._is_code, _LEAST_CODE_SCORE, _LEAST_SCORE)
        self.headline: int | None = None

        heading = self._top_heading(title)
        if heading is not None and not self.kept[heading]:
            self.kept[heading] = True
            if outline.texts[heading] in title:
                self.headline = heading
        if heading is None:
            self._keep_lesser_title(title)
        if self._widen():
            self.headline = None
        if heading is not None:
            self._keep_offer(heading)
        if types & {"DiscussionForumPosting", "QAPage"}:
            self._keep_replies(tree)
        self._keep_product_grid(tree)
        self._complete_series(tree)
        if "Product" in types:
            self._drop_repeats()
        self._complete_tables()
        self._keep_labels()
        if not self.kept.any():
            self.kept[:] = True

    def _top_heading(self, title: str) -> int | None:
        """It comes before the bulk of the content. One that is a link is usually the site's name."""
        texts, link_shares = self._outline.texts, self._outline.link_shares
        through = (self._sizes * self.kept).cumsum()
        middle = through.searchsorted(through[-1] / 2)
        headings = [
            n
            for n, name in enumerate(self._names[: middle + 1])
            if name.startswith("h1 ") and (link_shares[n] < _LINK_SHARE or title.startswith(texts[n]))
        ]
        return max(headings, key=lambda n: (bool(self.kept[n]), texts[n] in title, n), default=None)

    def _keep_lesser_title(self, title: str) -> None:
        """A chapter of a book may have its title in a lower heading."""
        words = title.split()
        for n, (name, text) in enumerate(zip(self._names, self._outline.texts, strict=True)):
            if name.startswith(_HEADINGS) and text.split() == words:
                self.kept[n] = True
                return

    def _widen(self) -> bool:
        """Take in whole regions of the kinds of page where most text is content. Tell if this is one."""
        sizes = self._sizes
        found = sizes[self.kept].sum()
        main = self._main()
        if found < _LEAST_CONTENT or (main and found < _LEAST_SHARE_OF_MAIN * self._size_of(main)):
            self.kept |= self._uncluttered(main)  # an index, a product grid or a stub
            return True
        is_simple = sizes.sum() < _SMALL_PAGE or self._is_plain()
        if not is_simple and not self._is_manual():
            return False
        start = self.kept.argmax()
        self.kept[start:] |= self._uncluttered(self._story())[start:]
        if is_simple:
            unlinked = self._unlinked_sizes()
            is_wanted = unlinked > _SENTENCE
            between = slice(start, self.kept.nonzero()[0][-1])
            is_wanted[between] = unlinked[between] > 0
            self.kept |= self._is_code | (self._uncluttered(0) & is_wanted)
        return True

    def _unlinked_sizes(self) -> Floats:
        unlinked: Floats = self._sizes * (1 - np.array(self._outline.link_shares))
        return unlinked

    def _is_plain(self) -> bool:
        """A page with hardly a class or an id has no template to speak of."""
        names = set(self._outline.names)
        return len(names) < 4 * _PLAIN_NAMES and sum(map(_is_named, names)) <= _PLAIN_NAMES

    def _is_manual(self) -> bool:
        """A manual has code, or headings that end in a link to themselves."""
        runs = zip(self._names, self._outline.texts, self._outline.link_counts, strict=True)
        return bool((self.kept & self._is_code).any()) or any(
            links and text.endswith(_PERMALINK_SIGNS) and name.startswith(_HEADINGS)
            for name, text, links in runs
        )

    def _main(self) -> int:
        """Find the container that the page calls its main one, or else the root."""
        names = self._outline.names
        mains = (
            entry for entry in self._outline.containers if names[entry].startswith(("main ", "div main "))
        )
        return next(mains, 0)

    def _size_of(self, container: int) -> float:
        return self._outline.totals(self._sizes.tolist())[container]

    def _story(self) -> int:
        """Find the innermost container that holds nearly all that is kept."""
        held = self._outline.totals((self._sizes * self.kept).tolist())
        return max(entry for entry in self._outline.containers if held[entry] >= _STORY_SHARE * held[0])

    def _uncluttered(self, container: int) -> Flags:
        """Flag the runs in a container that are not under the name of some clutter."""
        parents, names = self._outline.parents, self._outline.names
        clear = [False] * len(parents)
        clear[container] = True
        for entry in range(container + 1, len(parents)):
            clear[entry] = clear[parents[entry]] and not _is_clutter(names[entry])
        return np.array(clear)[list(self._outline.runs)]

    def _keep_offer(self, heading: int) -> None:
        """A product's price follows its name, and whether it is in stock follows that."""
        texts = self._outline.texts
        near = [
            n for n in range(heading + 1, min(heading + _OFFER_RUNS, len(texts))) if len(texts[n]) < _SENTENCE
        ]
        if (price := next((n for n in near if _PRICE.search(texts[n])), None)) is not None:
            self.kept[[price, *(n for n in near if _STOCK.search(texts[n]))]] = True
            self.headline = None

    def _keep_replies(self, tree: Tree) -> None:
        """Below an article, comments are clutter. In a discussion they are the content."""
        parents, names = self._outline.parents, self._outline.names
        inside = [False] * len(parents)
        for entry in range(1, len(parents)):
            is_reply = inside[parents[entry]] or _REPLY_NAME.search(names[entry])
            inside[entry] = bool(is_reply) and not _ABOUT_A_REPLY.search(names[entry])
        unlinked = self._unlinked_sizes()
        is_inside = np.array(inside)[list(self._outline.runs)]
        _, series = np.unique(tree.labels[tree.leaves], return_inverse=True)
        means = np.bincount(series, unlinked * is_inside) / np.bincount(series, is_inside).clip(1)
        self.kept |= is_inside & (means[series] > 2 * _SENTENCE)

    def _drop_repeats(self) -> None:
        """Shops hold each text once for every size of screen."""
        seen: set[str] = set()
        for n in self.kept.nonzero()[0].tolist():
            text = self._outline.texts[n]
            self.kept[n] = len(text) < _SENTENCE / 2 or text not in seen or bool(_PRICE.search(text))
            seen.add(text)

    def _keep_product_grid(self, tree: Tree) -> None:
        """Keep the largest grid of priced cards, unless the page has a price of its own before it."""
        texts = self._outline.texts
        priced = [n for n, text in enumerate(texts) if len(text) < _LONGEST_CARD and _PRICE.search(text)]
        if len(priced) < _LEAST_PRODUCTS:
            return
        # Two neighbouring prices meet in the container of their cards.
        grids: Counter[int] = Counter()
        parents = tree.parents.tolist()
        for earlier, node in pairwise(tree.leaves[priced].tolist()):
            while node > earlier:
                node = parents[node]
            grids[node] += 1
        grid, pairs = grids.most_common(1)[0]
        inside = (tree.leaves > grid) & (tree.leaves <= tree.lasts[grid])
        if grid and pairs + 1 >= _LEAST_PRODUCTS and inside[priced[0]]:
            self.kept |= inside & self._uncluttered(self._main())

    def _complete_series(self, tree: Tree) -> None:
        """Of many runs that are alike in name, place and being a link, nearly all kept means all kept."""
        is_link = np.array(self._outline.link_shares) > _LINK_SHARE
        likeness = tree.labels[tree.leaves] * len(tree.labels) + tree.labels[tree.parents[tree.leaves]]
        _, series, counts = np.unique(likeness * 2 + is_link, return_inverse=True, return_counts=True)
        self.kept |= (np.bincount(series, self.kept) >= _SERIES_SHARE * counts)[series]

    def _complete_tables(self) -> None:
        """A table that loses cells shifts its columns, so one with a kept cell keeps all its plain cells."""
        parents = self._outline.parents
        tables: dict[int, list[int]] = {}
        for n, (run, name) in enumerate(zip(self._outline.runs, self._names, strict=True)):
            if name.startswith(("td ", "th ")):
                tables.setdefault(parents[parents[parents[run]]], []).append(n)
        kept = {table for table, cells in tables.items() if len(cells) > 3 and self.kept[cells].any()}
        for table in kept:
            self.kept[tables[table]] = True
        if kept:  # a header's words may lie in blocks, and be links that sort
            in_head = [False] * len(parents)
            for entry, name in enumerate(self._outline.names):
                parent = parents[entry]
                in_head[entry] = in_head[parent] or (parent in kept and name.startswith("thead "))
            self.kept |= np.array(in_head)[list(self._outline.runs)]

    def _keep_labels(self) -> None:
        """What is kept keeps the heading, tab label or question above it."""
        texts, link_shares = self._outline.texts, self._outline.link_shares
        for n in (~self.kept[:-1]).nonzero()[0][::-1].tolist():
            name = self._names[n]
            is_label = name.startswith(_LABELS) or (name.startswith("button ") and texts[n].endswith("?"))
            if is_label and self.kept[n + 1] and link_shares[n] < _LINK_SHARE:
                self.kept[n] = True


def _is_named(name: str) -> bool:
    return not _BARE_NAME.fullmatch(name)


@lru_cache(maxsize=1024)
def _is_clutter(name: str) -> bool:
    # The id of a section or a definition comes from its subject, which may well be menus or sharing.
    if "sect" in name or name.startswith(("dl ", "dt ", *_HEADINGS)):
        return False
    return _CLUTTER_NAME.search(name.lower()) is not None
