"""The elements that stand on lines of their own, and how to take one out of a page."""

from collections.abc import Iterator
from itertools import islice

from turbohtml import Element, Node, Text

# List items are not among them, so that a plain list is one run and is kept or dropped whole.
_BLOCK_TAGS = """address article aside blockquote center details div dl fieldset figcaption figure footer form
h1 h2 h3 h4 h5 h6 header main nav ol p pre section summary table td th ul"""
BLOCKS = frozenset(_BLOCK_TAGS.split())
_NOT_INLINE = BLOCKS | {"li", "dt", "dd", "caption", "colgroup", "thead", "tbody", "tfoot", "tr"}
_MOST_BLANKS = 8  # spaces and comments between a block and its neighbour


def take_out(node: Node) -> None:
    """A block between words leaves a gap, or they would join. A sentence may go on after a tooltip, say."""
    after = _inline_neighbour(node.next_siblings)
    if after is None or _inline_neighbour(node.previous_siblings) is None or not _breaks_line(node):
        node.extract()
    else:
        node.replace_with(Text(" ") if after.text.lstrip()[:1].islower() else Element("div"))


def _inline_neighbour(siblings: Iterator[Node]) -> Node | None:
    for node in islice(siblings, _MOST_BLANKS):
        if type(node) is Element:
            return None if node.tag in _NOT_INLINE else node
        if type(node) is Text and not node.data.isspace():
            return node
    return None


def _breaks_line(node: Node) -> bool:
    """Code has line breaks of its own."""
    if type(node) is not Element:
        return False
    return any(node.iter_elements(_NOT_INLINE, include_self=True)) and node.closest("pre *") is None
