"""Find a page's main content, and take the rest away."""

from __future__ import annotations

from turbohtml import Document, Element, Node

from larbinpack.extract import jsonld
from larbinpack.extract.content import shop_markup
from larbinpack.extract.content.blocks import take_out
from larbinpack.extract.content.document import flatten, head_of, types_of
from larbinpack.extract.content.features import Floats, tree_of
from larbinpack.extract.content.furniture import remove_furniture
from larbinpack.extract.content.network import shipped_model
from larbinpack.extract.content.outline import CELLS, Flags, Outline
from larbinpack.extract.content.render import HEADLINE
from larbinpack.extract.content.verdict import Verdict
from larbinpack.extract.steps import Steps

_MOST_RUNS = 50_000  # past this, sums of 32-bit floats lose the small blocks


def readable_body(document: Document) -> Element:
    body = document.select_one("body") or Element("body")
    flatten(body)
    remove_furniture(body)
    return body


def main_content(document: Document, *, is_whole: bool) -> Steps[Element]:
    """Unless the page `is_whole`, what it lacks may have been taken out on purpose."""
    json_ld = [script.text for script in document.select(jsonld.SCRIPT)]
    head, types, body = head_of(document), types_of(document, json_ld), readable_body(document)
    yield
    outline = Outline(body)
    if not 0 < len(outline.runs) <= _MOST_RUNS:
        return body
    yield
    tree = tree_of(outline, head)
    scores = yield from shipped_model().score(tree)
    yield
    verdict = Verdict(outline, tree, scores, head, types)
    yield
    if verdict.headline is not None:
        heading = outline.firsts[outline.run_entries[verdict.headline]]
        heading.wrap(Element("div", {HEADLINE: ""}))
    _prune(outline, verdict.kept, tree.sizes)
    if verdict.is_shop:
        shop_markup.say_once(body)
    if is_whole and "Product" in types:
        shop_markup.add_description(body, json_ld)
    return body


def _prune(outline: Outline, kept: Flags, sizes: Floats) -> None:
    wanted, unwanted = outline.totals(sizes * kept), outline.totals(sizes * ~kept)
    # Pictures have no text to be judged by. They go where most of the text around them goes.
    is_mostly_kept = unwanted <= wanted
    is_mostly_kept[0] = not unwanted[0]
    for entry in ((wanted == 0) & (wanted[outline.parent_entries] > 0)).nonzero()[0].tolist():
        block = outline.firsts[entry]
        if isinstance(block, Element) and block.tag in CELLS:
            block.clear()  # or the cells after it would move to other columns
        elif entry in outline.runs:
            for node in outline.runs[entry]:
                take_out(node)
        elif is_mostly_kept[outline.parents[entry]] and (picture := _captioned_picture(block)):
            block.replace_with(Element("p", children=[picture]))
        else:
            take_out(block)
    loses_pictures = ((wanted > 0) & ~is_mostly_kept).tolist()
    for parent, blank in outline.blanks:
        if loses_pictures[parent] and blank.tag not in CELLS:
            take_out(blank)


def _captioned_picture(block: Node) -> Element | None:
    if isinstance(block, Element) and (block.tag == "figure" or "caption" in (block.attr("class") or "")):
        return block.select_one("img")
    return None
