"""Rewrite the markup that the renderers would flatten, repeat or run together."""

import re

from turbohtml import Element, Text

from larbinpack.extract.content.code import rewrite_code
from larbinpack.extract.content.formulas import rewrite_formulas
from larbinpack.extract.content.tables import rewrite_tables

TICK = "x-tick"

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
PERMALINK_SIGNS = ("¶", "#", "\u200b", "\uf0c1")
_SIGNS_OF_ANCHORS = {*PERMALINK_SIGNS, "§", "🔗", "↩", "↩︎"}
# Selectors name their tags where they can, since testing each element's classes is slow.
_FOR_EDITORS = (
    "span[class*=editsection], [class*=language-] > span.lang, a.mw-jump-link, "
    "div:is(.secedit, .printfooter, .line-numbers-wrapper)"
)
_STRUCK = ":is([style*=line-through], .line-through, .strikethrough, .strike)"
_STRUCK += ":not(s, del, strike, :is(s, del) *, :has(s, del))"
_ARE_APART = re.compile(r"(?:.*[^\s\0][^\W_]|.*[.!?:)%])\0[A-Z\d$€£¥₹].+|.*[a-z\d]{2}\0[a-z]{3}", re.DOTALL)
_UNKNOWN_BLOCKS = ("center", "form", "fieldset", "legend", "hgroup", "menu", "search", "dialog", "noscript")
_BOXES = ":is(div, aside):is([class*=admonition], [class*=markdown-alert], [class*=callout]), details[class]"
_BOX_KINDS = (
    "note",
    "tip",
    "hint",
    "info",
    "important",
    "warning",
    "caution",
    "attention",
    "danger",
    "error",
)


def tidy(root: Element) -> None:
    for link in root.select('a[href*="#"]'):
        if link.text.strip() in _SIGNS_OF_ANCHORS:
            link.extract()
    rewrite_formulas(root)
    rewrite_code(root)  # early, since most of a manual's elements are in its code
    root.remove(_FOR_EDITORS)
    for element in root.select(_STRUCK):
        element.wrap_children(Element("del"))
    _set_spans_apart(root)
    _quote_boxes(root)
    _move_card_links(root)
    for element in list(root.iter_elements((*_UNKNOWN_BLOCKS, "button", "label", "input", "rt", "rp"))):
        _rewrite(element)
    if "\xa0" in root.text:
        for node in root.descendants:
            if type(node) is Text and "\xa0" in node.data:
                node.data = node.data.replace("\xa0", " ")
    rewrite_tables(root)


def _set_spans_apart(root: Element) -> None:
    """Named spans that touch are set apart by styles that we do not have, unless they make one word."""
    for span in root.select("span[class] + span[class], a[class] + a[class]"):
        before = span.previous_sibling
        if isinstance(before, Element) and _ARE_APART.fullmatch(f"{before.text[-3:]}\0{span.text[:3]}"):
            is_code = span.closest("pre, code, kbd, samp, dt, math, [class*=katex], [class*=MathJax]")
            is_one_word = span.tag == "span" and span.attr("class") == before.attr("class")
            if not (
                is_code or is_one_word or span.matches("[class*=decimal], [class*=fraction], [class*=cents]")
            ):
                span.insert_before(Text(" "))


def _rewrite(element: Element) -> None:
    match element.tag:
        case "button" | "label":
            for neighbour, insert in (
                (element.previous_sibling, element.insert_before),
                (element.next_sibling, element.insert_after),
            ):
                if isinstance(neighbour, Element):
                    insert(Text(" "))
        case "input":
            if element.matches("li [type=checkbox]:is([disabled], [class*=task])"):
                element.replace_with(
                    Element(TICK, children=[Text("[x]" if element.checked else "[ ]")]), Text(" ")
                )
            else:
                element.extract()
        case "rt":
            element.text = f"({element.text})"
        case "rp":
            element.extract()
        case _:
            element.tag = "div"


def _quote_boxes(root: Element) -> None:
    """A box shows its kind by colour alone, so say it."""
    for box in root.select(_BOXES):
        names = (box.attr("class") or "").lower().replace("-", " ").split()
        kind = next((kind for kind in _BOX_KINDS if kind in names), None)
        if kind is None:
            continue
        box.tag = "blockquote"
        if kind not in next(box.stripped_strings, "").lower():
            title = next(box.iter_elements(), None)
            if title and title.matches("summary, [class*=title]:not(:has(div, p))"):
                title.insert(0, Text(f"{kind.title()}: "))
            else:
                box.insert(0, Element("p", children=[Text(f"{kind.title()}:")]))


def _move_card_links(root: Element) -> None:
    """A linked card keeps both its heading and its link if the link moves inside the heading."""
    for heading in list(root.iter_elements(HEADINGS)):
        if card := heading.closest("a[href]"):
            heading.wrap_children(Element("a", {"href": card.attr("href")}))
            card.tag = "div"
