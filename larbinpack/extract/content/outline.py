"""A page as a flat list of its containers and runs of text, made in one pass over the tree."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from turbohtml import Element, Node, Text

Flags = NDArray[np.bool_]

HEADING_NAMES = ("h1 ", "h2 ", "h3 ", "h4 ", "h5 ", "h6 ")  # how their names begin
_LINK_SHARE = 0.9  # of a run that counts as a link

# List items are not among them, so that a plain list is one run and is kept or dropped whole.
_BLOCK_TAGS = """address article aside blockquote center details div dl fieldset figcaption figure footer form
h1 h2 h3 h4 h5 h6 header main nav ol p pre section summary table td th ul"""
_BLOCKS = frozenset(_BLOCK_TAGS.split())
_MARKED = "[role], [itemprop], [hidden], [aria-hidden=true], [style*=none]"
_MAX_NAME = 100
_SHORT_RUN = 200


class Outline:
    """Entries in document order, of which the root is the first. Only what holds text has one.

    A container is an element with blocks in it. A run is a block without any, or else the
    text and inline elements between two blocks. A name is a tag with its classes and id.
    """

    def __init__(self, root: Element) -> None:
        self.parents = [0]  # of each entry
        self.ends = [0]  # the first entry that is not within it
        self.names = [f"body {root.attr('class') or ''}"[:_MAX_NAME]]
        self.containers = {0: root}
        self.runs: dict[int, list[Node]] = {}
        self.texts: list[str] = []  # of each run
        self.link_shares: list[float] = []
        self.link_counts: list[int] = []
        self.blanks: list[tuple[int, Element]] = []  # elements without text, after their containers' entries

        self._marks = {element: _marks(element) for element in root.select(_MARKED)}
        self._holders = _holders(root)
        self._link_texts: dict[Node, list[str]] = {}
        self._find_links(root)
        self._walk(root)
        self.ends[0] = len(self.parents)
        self.run_names = [self.names[run] for run in self.runs]
        self.run_entries = np.fromiter(self.runs, np.intp, len(self.runs))
        self.end_entries = np.array(self.ends)
        self.is_link: Flags = np.array(self.link_shares, float) > _LINK_SHARE

    def totals(self, amounts: NDArray[Any]) -> NDArray[np.float64]:
        """Given an amount for each run, return the sum within each entry."""
        before = np.zeros(len(self.parents) + 1)
        before[self.run_entries + 1] = amounts
        before = before.cumsum()
        totals: NDArray[np.float64] = before[self.end_entries] - before[:-1]
        return totals

    def flags(self, marks: Iterable[tuple[int, bool]]) -> Flags:
        """Give each run the last mark that was put on an entry that holds it, or else False."""
        flags = np.zeros(len(self.parents), bool)
        for entry, mark in marks:
            flags[entry : self.ends[entry]] = mark
        return flags[self.run_entries]

    def runs_named(self, *beginnings: str) -> Flags:
        return np.array([name.startswith(beginnings) for name in self.run_names])

    def opened_by(self, entry: int) -> int:
        """The outermost entry that begins with this one."""
        while entry and self.parents[entry] == entry - 1:
            entry -= 1
        return entry

    def _find_links(self, root: Element) -> None:
        """Credit each link to the child of a container that it is in."""
        holders = self._holders
        for link in root.select("a[href]"):
            if link not in holders:
                piece: Node = link
                while (parent := piece.parent) is not None and parent not in holders:
                    piece = parent
                self._link_texts.setdefault(piece, []).append(link.text)

    def _walk(self, root: Element) -> None:
        parents, names, holders = self.parents, self.names, self._holders
        stack: list[tuple[int, Iterator[Node], bool]] = [(0, iter(root), False)]
        while stack:
            entry, children, in_link = stack[-1]
            loose: list[Node] = []
            for child in children:
                if type(child) is not Element:
                    if type(child) is Text and (loose or not child.data.isspace()):
                        loose.append(child)
                    continue
                tag = child.tag
                is_container = child in holders
                if not is_container and tag not in _BLOCKS:
                    loose.append(child)
                    continue
                if loose:
                    self._add_run(entry, loose, in_link)
                    loose = []
                if is_container:
                    self.containers[len(parents)] = child
                    stack.append((len(parents), iter(child), in_link or tag == "a"))
                    parents.append(entry)
                    self.ends.append(0)
                    names.append("")
                    break
                self._add_run(entry, [child], in_link)
            else:
                if loose:
                    self._add_run(entry, loose, in_link)
                stack.pop()
                if stack:
                    self._close(entry)

    def _close(self, entry: int) -> None:
        if entry < len(self.parents) - 1:
            self.names[entry], self.ends[entry] = self._name(self.containers[entry]), len(self.parents)
            return
        while self.blanks and self.blanks[-1][0] == entry:
            self.blanks.pop()
        self.names.pop()
        self.ends.pop()
        self.blanks.append((self.parents.pop(), self.containers.pop(entry)))

    def _add_run(self, parent: int, nodes: list[Node], in_link: bool) -> None:
        first = nodes[0]
        if len(nodes) == 1:
            raw, links = first.text, self._link_texts.get(first)
        else:
            raw = "".join([node.text for node in nodes])
            links = [text for node in nodes for text in self._link_texts.get(node, ())]
        text = raw.strip()
        if not text:
            self.blanks += [(parent, node) for node in nodes if type(node) is Element]
            return
        if "\n" in text or "  " in text:
            text = " ".join(text.split())
        name = "text"
        if type(first) is Element:
            name = self._name(first)
            if len(text) < _SHORT_RUN and (inner := next(first.iter_elements(), None)):
                name += f" {inner.tag} {inner.attr('class') or ''}"[:_MAX_NAME]
        self.runs[len(self.parents)] = nodes
        self.parents.append(parent)
        self.ends.append(len(self.parents))
        self.names.append(name)
        self.texts.append(text)
        self.link_counts.append(len(links) if links else in_link)
        if links and not in_link:
            self.link_shares.append(min(1, len(" ".join("".join(links).split())) / len(text)))
        else:
            self.link_shares.append(in_link)

    def _name(self, element: Element) -> str:
        marks = self._marks.get(element, "")
        return f"{element.tag} {marks}{element.attr('class') or ''} {element.attr('id') or ''}"[:_MAX_NAME]


def _holders(root: Element) -> set[Node | None]:
    """Find the containers. Code is one run, whatever its lines are made of, and so is a headline."""
    holders: set[Node | None] = {root}
    for block in root.iter_elements(_BLOCKS):
        parent = block.parent
        while parent is not None and parent not in holders:
            holders.add(parent)
            parent = parent.parent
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
