"""A page as a flat list of its containers and runs of text, made in one pass over the tree."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from turbohtml import Element, Node, Text

from larbinpack.extract.content.blocks import BLOCKS

Flags = NDArray[np.bool_]

CELLS = ("td", "th")
_MARKED = "[role], [itemprop], [hidden], [aria-hidden=true], [style*=none]"
_MAX_NAME = 100
_LINK_SHARE = 0.9  # of a run that counts as a link
_SHORT_RUN = 200  # characters

_CODE, _CELL, _H1, _H2, _LESSER_HEADING = range(1, 6)
_KINDS = {"pre": _CODE, "td ": _CELL, "th ": _CELL, "h1 ": _H1, "h2 ": _H2}
_KINDS |= dict.fromkeys(("h3 ", "h4 ", "h5 ", "h6 "), _LESSER_HEADING)
_text_of = attrgetter("text")


class Outline:
    """Entries in document order, of which the root is the first. Only what holds text has one.

    A container is an element with blocks in it. A run is a block without any, or else the
    text and inline elements between two blocks. A name is a tag with its classes and id.
    """

    def __init__(self, root: Element) -> None:
        self.parents: list[int] = []  # of each entry
        self.ends: list[int] = []  # the first entry that is not within it
        self.firsts: list[Node] = []  # the container itself, or the first node of the run
        self.runs: dict[int, Sequence[Node]] = {}
        self.texts: list[str] = []  # of each run
        self.blanks: list[tuple[int, Element]] = []  # elements without text, after their containers' entries
        self.block_cells: list[int] = []  # the cells that are containers
        self._cards: list[int] = []  # links with blocks in them
        self._add_container(0, root, "body", _holders(root))
        self.run_entries, self.parent_entries, self.end_entries = (
            np.fromiter(each, np.intp, len(each)) for each in (self.runs, self.parents, self.ends)
        )

        self.names = _names(root, self.firsts)
        self.link_counts = np.zeros(len(self.runs))  # of each run
        self.link_shares = np.zeros(len(self.runs))  # of its text
        self._look_into_runs()
        self.is_link: Flags = self.link_shares > _LINK_SHARE
        self.run_names = [self.names[run] for run in self.runs]
        kinds = np.frombuffer(bytes([_KINDS.get(name[:3], 0) for name in self.run_names]), np.uint8)
        self.is_h1: Flags = kinds == _H1
        self.is_h2: Flags = kinds == _H2
        self.is_heading: Flags = kinds >= _H1
        self.is_code: Flags = kinds == _CODE
        self.is_cell: Flags = kinds == _CELL

    def totals(self, amounts: NDArray[Any]) -> NDArray[np.float64]:
        """Given an amount for each run, return the sum within each entry."""
        before = np.zeros(len(self.parents) + 1)
        before[1:][self.run_entries] = amounts
        before = before.cumsum()
        totals: NDArray[np.float64] = before[self.end_entries] - before[:-1]
        return totals

    def flags(self, marks: Iterable[tuple[int, bool]]) -> Flags:
        """Give each run the last mark that was put on an entry that holds it, or else False."""
        flags = np.zeros(len(self.parents), bool)
        for entry, mark in marks:
            flags[entry : self.ends[entry]] = mark
        return flags[self.run_entries]

    def opened_by(self, entry: int) -> int:
        """The outermost entry that begins with this one."""
        while entry and self.parents[entry] == entry - 1:
            entry -= 1
        return entry

    def _add_container(self, parent: int, container: Element, tag: str, holders: set[Node | None]) -> None:
        """The parser limits the depth of a tree, and so of this recursion."""
        entry, blanks = len(self.parents), len(self.blanks)
        self.parents.append(parent)
        self.ends.append(0)
        self.firsts.append(container)
        loose: list[Node] = []
        for child in container:
            if type(child) is not Element:
                if type(child) is Text and (loose or not child.data.isspace()):
                    loose.append(child)
                continue
            child_tag = child.tag
            if not (holds_blocks := child in holders) and child_tag not in BLOCKS:
                loose.append(child)
                continue
            if loose:
                self._add_run(entry, loose, "".join(map(_text_of, loose)))
                loose = []
            # Code is one run, whatever its lines are made of. So is a headline, unless it was left open.
            if holds_blocks and child_tag != "pre" and (child_tag != "h1" or len(child.text) >= _SHORT_RUN):
                self._add_container(entry, child, child_tag, holders)
            else:
                self._add_run(entry, (child,), child.text)
        if loose:
            self._add_run(entry, loose, "".join(map(_text_of, loose)))
        self.ends[entry] = end = len(self.parents)
        if end == entry + 1 and entry:  # it holds no text
            del self.parents[entry], self.ends[entry], self.firsts[entry]
            self.blanks[blanks:] = [(parent, container)]
        elif tag == "a" and "href" in container.attrs:
            self._cards.append(entry)
        elif tag in CELLS:
            self.block_cells.append(entry)

    def _add_run(self, parent: int, nodes: Sequence[Node], text: str) -> None:
        if text := text.strip():
            entry = len(self.parents)
            self.runs[entry] = nodes
            self.parents.append(parent)
            self.ends.append(entry + 1)
            self.firsts.append(nodes[0])
            self.texts.append(" ".join(text.split()) if "\n" in text or "  " in text else text)
        else:
            for node in nodes:
                if type(node) is Element:
                    self.blanks.append((parent, node))

    def _look_into_runs(self) -> None:
        """Measure their links. A short run also bears the name of the first element in it."""
        for n, ((entry, nodes), size) in enumerate(zip(self.runs.items(), map(len, self.texts), strict=True)):
            if size < _SHORT_RUN and (inner := nodes[0].find()):
                self.names[entry] += f" {inner.tag} {inner.attr('class') or ''}"[:_MAX_NAME]
            links: list[Element] = []
            for node in nodes:
                if type(node) is not Element:
                    continue
                if node.tag == "a" and "href" in node.attrs:
                    links.append(node)
                elif node.find():  # much cheaper than a selector, and most have no element in them
                    links += node.select("a[href]")
            if links:
                linked = len(" ".join("".join(map(_text_of, links)).split()))
                self.link_counts[n], self.link_shares[n] = len(links), linked / size if linked < size else 1
        if self._cards:
            is_on_a_card = self.flags((entry, True) for entry in self._cards)
            np.maximum(self.link_counts, is_on_a_card, out=self.link_counts)
            self.link_shares[is_on_a_card] = 1


def _holders(root: Element) -> set[Node | None]:
    """Find the elements with blocks in them."""
    holders: set[Node | None] = {root}
    parents = set(map(attrgetter("parent"), root.iter_elements(BLOCKS)))
    while parents := parents - holders:
        holders |= parents
        parents = {each.parent for each in parents if each is not None}
    return holders


def _names(root: Element, nodes: list[Node]) -> list[str]:
    marks = {element: _marks(element) for element in set(root.select(_MARKED)).intersection(nodes)}
    names = [
        f"{node.tag} {marks.get(node, '')}{node.attr('class') or ''} {node.attr('id') or ''}"[:_MAX_NAME]
        if type(node) is Element
        else "text"
        for node in nodes
    ]
    names[0] = f"body {root.attr('class') or ''}"[:_MAX_NAME]
    return names


def _marks(element: Element) -> str:
    """Spell the attributes that tell of an element's purpose as further names."""
    marks = f"{element.attr('role') or ''} {element.attr('itemprop') or ''} "
    if "hidden" in element.attrs or "display:none" in (element.attr("style") or "").replace(" ", ""):
        marks += "undisplayed "
    if element.attr("aria-hidden") == "true":
        marks += "unspoken "
    return marks
