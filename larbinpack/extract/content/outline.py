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
CELLS = ("td", "th")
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
        self.names: list[str] = []
        self.runs: dict[int, Sequence[Node]] = {}
        self.texts: list[str] = []  # of each run
        self.blanks: list[tuple[int, Element]] = []  # elements without text, after their containers' entries
        self.block_cells: list[int] = []  # the cells that are containers

        self._cards: list[int] = []  # links with blocks in them
        self._link_counts: list[int] = []
        self._link_shares: list[float] = []
        self._holders, self._marked = _holders(root), set(root.select(_MARKED))
        self._add_container(0, root, "body")
        self.names[0] = f"body {root.attr('class') or ''}"[:_MAX_NAME]
        self.run_names = [self.names[run] for run in self.runs]
        self.run_entries = np.fromiter(self.runs, np.intp, len(self.runs))
        self.parent_entries, self.end_entries = np.array([self.parents, self.ends], np.intp)
        links = np.array([self._link_counts, self._link_shares], np.float64)
        if self._cards:
            np.maximum(links, self.flags((entry, True) for entry in self._cards), out=links)
        self.link_counts: NDArray[np.float64] = links[0]  # of each run
        self.link_shares: NDArray[np.float64] = np.minimum(links[1], 1)  # of its text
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

    def _add_container(self, parent: int, container: Element, tag: str) -> None:
        """The parser limits the depth of a tree, and so of this recursion."""
        parents, holders, blanks = self.parents, self._holders, len(self.blanks)
        entry = len(parents)
        parents.append(parent)
        self.ends.append(0)
        self.firsts.append(container)
        self.names.append(self._name(container, tag))
        loose: list[Node] = []
        for child in container:
            if type(child) is not Element:
                if type(child) is Text and (loose or not child.data.isspace()):
                    loose.append(child)
                continue
            child_tag = child.tag
            if not (is_container := child in holders) and child_tag not in _BLOCKS:
                loose.append(child)
                continue
            if loose:
                self._add_loose(entry, loose)
                loose = []
            if is_container:
                self._add_container(entry, child, child_tag)
            elif text := child.text.strip():
                self._add_run(entry, (child,), text, self._name(child, child_tag), child.select("a[href]"))
            else:
                self.blanks.append((entry, child))
        if loose:
            self._add_loose(entry, loose)
        self.ends[entry] = end = len(parents)
        if end == entry + 1 and entry:  # it holds no text
            del parents[entry], self.ends[entry], self.firsts[entry], self.names[entry]
            self.blanks[blanks:] = [(parent, container)]
        elif tag == "a" and "href" in container.attrs:
            self._cards.append(entry)
        elif tag in CELLS:
            self.block_cells.append(entry)

    def _add_loose(self, parent: int, nodes: list[Node]) -> None:
        """For the text and inline elements between two blocks."""
        elements = [node for node in nodes if type(node) is Element]
        if not (text := "".join([node.text for node in nodes]).strip()):
            self.blanks += [(parent, element) for element in elements]
            return
        links: list[Element] = []
        for each in elements:
            links += [each] if each.tag == "a" and "href" in each.attrs else each.select("a[href]")
        name = self._name(first, first.tag) if type(first := nodes[0]) is Element else "text"
        self._add_run(parent, nodes, text, name, links)

    def _add_run(
        self, parent: int, nodes: Sequence[Node], text: str, name: str, links: list[Element]
    ) -> None:
        """A short run also bears the name of the first element in it."""
        if "\n" in text or "  " in text:
            text = " ".join(text.split())
        if len(text) < _SHORT_RUN and (inner := nodes[0].find()):
            name += f" {inner.tag} {inner.attr('class') or ''}"[:_MAX_NAME]
        linked = " ".join("".join([link.text for link in links]).split()) if links else ""
        entry = len(self.parents)
        self.runs[entry] = nodes
        self.parents.append(parent)
        self.ends.append(entry + 1)
        self.firsts.append(nodes[0])
        self.names.append(name)
        self.texts.append(text)
        self._link_counts.append(len(links))
        self._link_shares.append(len(linked) / len(text))

    def _name(self, element: Element, tag: str) -> str:
        marks = _marks(element) if element in self._marked else ""
        return f"{tag} {marks}{element.attr('class') or ''} {element.attr('id') or ''}"[:_MAX_NAME]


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
