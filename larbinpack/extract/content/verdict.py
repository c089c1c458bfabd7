"""From the network's scores to the runs that stay.

The network is good at cluttered pages, but its benchmarks hardly mind a lost heading, table cell or short
page. Losing content is worse than keeping clutter, so the rules here add to what it keeps. Only
a shop's clutter and an article's teasers are taken away.
"""

import re
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from larbinpack.extract.content.document import PageHead
from larbinpack.extract.content.features import Floats, Tree
from larbinpack.extract.content.furniture import NAMES_KEPT, is_clutter
from larbinpack.extract.content.outline import Flags, Outline
from larbinpack.extract.content.shops import Shop
from larbinpack.extract.content.tidy import PERMALINK_SIGNS

_LEAST_SCORE = 0
_LEAST_CODE_SCORE = -3
_PLAIN_NAMES = 8
_STORY_SHARE = 0.9
_SERIES_SHARE = 0.9
_LEAST_SHARE_OF_MAIN = 0.15
# In bytes of text:
_SMALL_PAGE = 1200
_LEAST_CONTENT = 200
_AMPLE_CONTENT = 1000
_SHORT_CELL = 200
_SENTENCE = 40

_LABELS = ("summary ", "p tab-title", "p admonition-title")
_BARE_NAME = re.compile(r"\w+ *( \w+ )?")  # a tag, and perhaps the first one inside it
_REPLY_NAME = re.compile(r"(?i)comment|repl(y|ies)|answer")
_TEASER = re.compile(
    r"(?i)(read (more|also|next)|also read|related|les(en sie|t) auch|auch (lesen|interessant)|leggi anche"
    r"|(à )?lire aussi|(le[ae]|vea|mir[ae])( más| también)?|leia (mais|também)|lees ook|czytaj też) ?:"
)
_ABOUT_A_REPLY = re.compile(r"(?i)signature|\bform\b|undisplayed|related|sidebar")


class Verdict:
    """`kept` has a flag for each run. `headline` is a run that stays only because it is the page's title."""

    def __init__(self, outline: Outline, tree: Tree, scores: Floats, head: PageHead, types: set[str]) -> None:
        title = head.title
        self._outline, self._sizes, self._names = outline, tree.sizes, outline.run_names
        self.kept = scores > np.where(self._outline.is_code, _LEAST_CODE_SCORE, _LEAST_SCORE)
        self.headline: int | None = None
        self.is_shop = False

        heading = self._top_heading(title)
        if heading is not None and not self.kept[heading]:
            self.kept[heading] = True
            if outline.texts[heading] in title:
                self.headline = heading
        if heading is None:
            self._keep_lesser_title(title)
        if self._widen():
            self.headline = None
        elif head.kind == "article":
            self._drop_teasers()
        if types & {"DiscussionForumPosting", "QAPage"}:
            self._keep_replies(tree)
        self._complete_series(tree)
        self._judge_as_shop(Shop(outline, tree, head, types, heading), scores)
        self._complete_tables()
        self._complete_rows()
        self._keep_labels()
        if not self.kept.any():
            self.kept[:] = True

    def _top_heading(self, title: str) -> int | None:
        """It comes before the bulk of the content. One that is a link is usually the site's name."""
        texts, is_link = self._outline.texts, self._outline.is_link
        through = (self._sizes * self.kept).cumsum()
        middle = through.searchsorted(through[-1] / 2)
        candidates = self._outline.is_h1[: middle + 1].nonzero()[0].tolist()
        headings = [n for n in candidates if not is_link[n] or title.startswith(texts[n])]
        return max(headings, key=lambda n: (bool(self.kept[n]), texts[n] in title, n), default=None)

    def _keep_lesser_title(self, title: str) -> None:
        """A chapter of a book may have its title in a lower heading."""
        words = title.split()
        for n in self._outline.is_heading.nonzero()[0].tolist():
            if self._outline.texts[n].split() == words:
                self.kept[n] = True
                return

    def _widen(self) -> bool:
        """Take in whole regions of the kinds of page where most text is content. Tell if this is one."""
        sizes = self._sizes
        found = sizes[self.kept].sum()
        if found < _LEAST_CONTENT or (found < _AMPLE_CONTENT and self._is_little_of_main(found)):
            self.kept |= self._uncluttered(self._main)  # an index, a product grid or a stub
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
            self.kept |= self._outline.is_code | (self._uncluttered(0) & is_wanted)
        return True

    def _unlinked_sizes(self) -> NDArray[np.float64]:
        return self._sizes * (1 - self._outline.link_shares)

    def _is_plain(self) -> bool:
        """A page with hardly a class or an id has no template to speak of."""
        names = set(self._outline.names)
        return len(names) < 4 * _PLAIN_NAMES and sum(map(_is_named, names)) <= _PLAIN_NAMES

    def _is_manual(self) -> bool:
        """A manual has code, or headings that end in a link to themselves."""
        outline = self._outline
        linked = (outline.is_heading & (outline.link_counts > 0)).nonzero()[0].tolist()
        has_permalinks = any(outline.texts[n].endswith(PERMALINK_SIGNS) for n in linked)
        return has_permalinks or bool((self.kept & outline.is_code).any())

    @cached_property
    def _main(self) -> int:
        """Find the container that the page calls its main one, or else the root."""
        names, runs = enumerate(self._outline.names), self._outline.runs
        return next((n for n, name in names if name.startswith(("main ", "div main ")) and n not in runs), 0)

    def _is_little_of_main(self, size: float) -> bool:
        return bool(
            self._main and size < _LEAST_SHARE_OF_MAIN * self._outline.totals(self._sizes)[self._main]
        )

    def _story(self) -> int:
        """Find the innermost container that holds nearly all that is kept."""
        held = self._outline.totals(self._sizes * self.kept)
        holders = (held >= _STORY_SHARE * held[0]).nonzero()[0].tolist()
        return max((entry for entry in holders if entry not in self._outline.runs), default=0)

    def _uncluttered(self, *containers: int) -> Flags:
        """Flag the runs in containers that are not under the name of some clutter."""
        names, ends, marks = self._outline.names, self._outline.ends, list[tuple[int, bool]]()
        for container in containers:
            marks.append((container, True))
            marks += ((n, False) for n in range(container + 1, ends[container]) if is_clutter(names[n]))
        return self._outline.flags(marks)

    def _drop_teasers(self) -> None:
        """A line such as "Read more:", with a link to another article."""
        for n in (self.kept & (self._outline.link_shares > 0.5)).nonzero()[0].tolist():
            self.kept[n] = not _TEASER.match(self._outline.texts[n])

    def _keep_replies(self, tree: Tree) -> None:
        """Below an article, comments are clutter. In a discussion they are the content."""
        named = enumerate(map(_says_reply, self._outline.names[1:]), 1)
        is_inside = self._outline.flags((entry, mark) for entry, mark in named if mark is not None)
        series, unlinked = tree.labels[tree.leaves], self._unlinked_sizes()
        means = np.bincount(series, unlinked * is_inside) / np.bincount(series, is_inside).clip(1)
        self.kept |= is_inside & (means[series] > 2 * _SENTENCE)

    def _judge_as_shop(self, shop: Shop, scores: Floats) -> None:
        self.is_shop = shop.is_plausible and not self._is_manual()
        if self.is_shop:
            clutter = shop.clutter(self.kept)
            self.kept &= ~clutter
            self.kept[shop.description(self.kept)] = True
            if (prices := shop.listed_prices() & ~clutter).any():
                self.kept |= prices & self._uncluttered(self._story())
        elif shop.is_product:
            self.kept &= ~shop.repeats(self.kept)
        if shop.offer:
            self.kept[shop.offer], self.headline = True, None
        if (goods := shop.goods(self.kept, scores)).any():
            self.kept |= goods & self._uncluttered(self._main) & ~shop.controls(goods)

    def _complete_series(self, tree: Tree) -> None:
        """Of many runs that are alike in name, place and being a link, nearly all kept means all kept."""
        is_link = self._outline.is_link
        likeness = tree.labels[tree.leaves] * len(tree.labels) + tree.labels[tree.parents[tree.leaves]]
        likeness = likeness * 2 + is_link
        series = np.sort(likeness).searchsorted(likeness)
        self.kept |= (np.bincount(series, self.kept) >= _SERIES_SHARE * np.bincount(series))[series]

    def _complete_tables(self) -> None:
        """A table that loses cells shifts its columns, so one with a kept cell keeps all its plain cells."""
        parents = self._outline.parents
        tables: dict[int, list[int]] = {}
        cells = self._outline.is_cell.nonzero()[0]
        for n, run in zip(cells.tolist(), self._outline.run_entries[cells].tolist(), strict=True):
            tables.setdefault(parents[parents[parents[run]]], []).append(n)
        kept = {table for table, cells in tables.items() if len(cells) > 3 and self.kept[cells].any()}
        for table in kept:
            self.kept[tables[table]] = True
        if kept:  # a header's words may lie in blocks, and be links that sort
            names = enumerate(self._outline.names)
            heads = (entry for entry, name in names if parents[entry] in kept and name.startswith("thead "))
            self.kept |= self._outline.flags((entry, True) for entry in heads)

    def _complete_rows(self) -> None:
        """A kept row keeps its short cells, unless it is most of its table and so may lay out the page."""
        outline = self._outline
        if not outline.block_cells:
            return
        cells = np.concatenate([outline.block_cells, outline.run_entries[outline.is_cell]])
        sizes, held = outline.totals(self._sizes), outline.totals(self._sizes * self.kept)
        rows = outline.parent_entries[cells]
        is_of_data = (held[rows] > 0) & (2 * held[rows] <= held[outline.parent_entries[rows]])
        is_lacking = (held[cells] < sizes[cells]) & (sizes[cells] < _SHORT_CELL)
        self.kept |= self._uncluttered(*cells[is_of_data & is_lacking].tolist())

    def _keep_labels(self) -> None:
        """What is kept keeps the heading, tab label or question above it."""
        outline = self._outline
        may_be_label = ~(self.kept | outline.is_link)
        for n in (may_be_label[:-1] & self.kept[1:]).nonzero()[0].tolist():
            while n >= 0 and may_be_label[n] and self._is_label(n):
                self.kept[n] = True
                n -= 1

    def _is_label(self, run: int) -> bool:
        name = self._names[run]
        is_question = name.startswith("button ") and self._outline.texts[run].endswith("?")
        return bool(self._outline.is_heading[run]) or name.startswith(_LABELS) or is_question


@lru_cache(maxsize=NAMES_KEPT)
def _says_reply(name: str) -> bool | None:
    return False if _ABOUT_A_REPLY.search(name) else True if _REPLY_NAME.search(name) else None


def _is_named(name: str) -> bool:
    return not _BARE_NAME.fullmatch(name)
