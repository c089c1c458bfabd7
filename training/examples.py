"""A labelled page, in the form that the network reads."""

from collections.abc import Iterable
from dataclasses import dataclass

from turbohtml import Element, Node

from larbinpack.extract.content.document import head_of, parse, settle
from larbinpack.extract.content.features import Floats, Tree, tree_of
from larbinpack.extract.content.outline import Outline
from larbinpack.extract.content.selection import readable_body
from training.labels import label
from training.pages import Page


@dataclass
class Example:
    page: Page
    texts: list[str]
    tree: Tree
    shares: Floats
    weights: Floats


def examples_of(pages: Iterable[Page]) -> list[Example]:
    return [example for page in pages if (example := example_of(page))]


def example_of(page: Page) -> Example | None:
    document = settle(parse(page.html, xhtml=False))
    outline = Outline(readable_body(document))
    if not outline.runs:
        return None
    tree = tree_of(outline, head_of(document))
    texts = [" ".join(map(_spaced_text, run)) for run in outline.runs.values()]
    return Example(page, texts, tree, *label(page, texts))


def _spaced_text(node: Node) -> str:
    return " ".join(node.strings) if isinstance(node, Element) else node.text
