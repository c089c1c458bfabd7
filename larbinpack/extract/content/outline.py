"""A page as a flat list of its containers and runs of text, made in one pass over the tree."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from turbohtml import Element, Node, Text

Flags = NDArray[np.bool_]

# List items are not among them, so that a plain list is one run and is kept or dropped whole.
_BLOCK_TAGS = """address article aside blockquote center details div dl fieldset figcaption figure footer form
h1 h2 h3 h4 h5 h6 header main nav ol p pre section summary table td th ul"""
_BLOCKS = frozenset(_BLOCK_TAGS.split())
_MARKED = "[role], [itemprop], [hidden], [aria-hidden=true], [style*=none]"
_MAX_NAME = 100
_LINK_SHARE = 0.9  # of a run that counts as a link
_SHORT_RUN = 200  # characters

_CODE, _CELL, _H1, _H2, _LESSER_HEADING = range(1, 6)
_KINDS = {"pre": _CODE, "td ": _CELL, "th ": _CELL, "h1 ": _H1, "h2 ": _H2}
_KINDS |= dict.fromkeys(("h3 ", "h4 ", "h5 ", "h6 "), _LESSER_HEADING)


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

        self._cards: list[int] = []  # links with blocks in them
        self._holders = _holders(root)
        self._add_container(0, root)
        self.names = self._names(root)
        self.run_names = [self.names[run] for run in self.runs]
        self.run_entries = np.fromiter(self.runs, np.intp, len(self.runs))
        self.end_entries = np.array(self.ends)
        links = self._links()
        self.link_counts: NDArray[np.float64] = links[0]
        self.link_shares: NDArray[np.float64] = links[1]
        self.is_link: Flags = self.link_shares > _LINK_SHARE
        kinds = np.array([_KINDS.get(name[:3], 0) for name in self.run_names])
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

    def _add_container(self, parent: int, container: Element) -> None:
        """The parser limits the depth of a tree, and so of this recursion."""
        parents, holders, blanks = self.parents, self._holders, len(self.blanks)
        entry = len(parents)
        parents.append(parent)
        self.ends.append(0)
        self.firsts.append(container)
        loose: list[Node] = []
        for child in container.children:
            if type(child) is not Element:
                if type(child) is Text and (loose or not child.data.isspace()):
                    loose.append(child)
            elif (is_container := child in holders) or child.tag in _BLOCKS:
                if loose:
                    self._add_run(entry, loose, "".join([node.text for node in loose]))
                    loose = []
                if is_container:
                    self._add_container(entry, child)
                else:
                    self._add_run(entry, (child,), child.text)
            else:
                loose.append(child)
        if loose:
            self._add_run(entry, loose, "".join([node.text for node in loose]))
        self.ends[entry] = end = len(parents)
        if end == entry + 1 and entry:  # it holds no text
            del parents[entry], self.ends[entry], self.firsts[entry]
            self.blanks[blanks:] = [(parent, container)]
        elif container.tag == "a" and "href" in container.attrs:
            self._cards.append(entry)

    def _add_run(self, parent: int, nodes: Sequence[Node], text: str) -> None:
        if text := text.strip():
            entry = len(self.parents)
            self.runs[entry] = nodes
            self.parents.append(parent)
            self.ends.append(entry + 1)
            self.firsts.append(nodes[0])
            self.texts.append(" ".join(text.split()) if "\n" in text or "  " in text else text)
            return
        for node in nodes:
            if type(node) is Element:
                self.blanks.append((parent, node))

    def _names(self, root: Element) -> list[str]:
        """A short run also bears the name of the first element in it."""
        marked = set(root.select(_MARKED))
        names = [
            (
                f"{each.tag} {_marks(each) if each in marked else ''}"
                f"{each.attr('class') or ''} {each.attr('id') or ''}"
            )[:_MAX_NAME]
            if type(each) is Element
            else "text"
            for each in self.firsts
        ]
        for run, text in zip(self.runs, self.texts, strict=True):
            if len(text) < _SHORT_RUN and (inner := self.firsts[run].find()):
                names[run] += f" {inner.tag} {inner.attr('class') or ''}"[:_MAX_NAME]
        names[0] = f"body {root.attr('class') or ''}"[:_MAX_NAME]
        return names

    def _links(self) -> NDArray[np.float64]:
        """For each run: how many links it has, and their share of its text."""
        counts, shares = [0.0] * len(self.runs), [0.0] * len(self.runs)
        for n, nodes in enumerate(self.runs.values()):
            links: list[Element] = []
            for node in nodes:
                if type(node) is Element:
                    links += [node] if node.tag == "a" and "href" in node.attrs else node.select("a[href]")
            if links:
                linked = " ".join("".join([link.text for link in links]).split())
                counts[n], shares[n] = len(links), min(1, len(linked) / len(self.texts[n]))
        figures = np.array([counts, shares])
        if self._cards:
            np.maximum(figures, self.flags((entry, True) for entry in self._cards), out=figures)
        return figures


def _holders(root: Element) -> set[Node | None]:
    """Find the containers. Code is one run, whatever its lines are made of, and so is a headline."""
    holders: set[Node | None] = {root}
    parents = {block.parent for block in root.iter_elements(_BLOCKS)}
    while parents := parents - holders:
        holders |= parents
        parents = {each.parent for each in parents if each is not None}
    for block in root.iter_elements(("pre", "h1")):
        if block in holders and (block.tag == "pre" or len(block.text) < _SHORT_RUN):  # or it was left open
            holders.difference_update(block.iter_elements(include_self=True))
    return holders


def _marks(element: Element) -> str:
    """Spell the attributes that tell of an element's purpose as further names."""
    marks = f"{element.attr('role') or ''} {element.attr('itemprop') or ''} "
    if "hidden" in element.attrs or "display:none" in (element.attr("style") or "").replace(" ", ""):
        marks += "undisplayed "
    if element.attr("aria-hidden") == "true":
        marks += "unspoken "
    return marks
