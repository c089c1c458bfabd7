"""Parse a page into the tree that a browser would end up showing, less what is never text."""

import re
from itertools import islice
from typing import NamedTuple

import turbohtml
from turbohtml import Comment, Document, Element, Text

from larbinpack.extract.content.tabs import label_panels

_NOT_TEXT = (
    "script:not([type^='math/tex']), style, template, iframe, noembed, noframes, svg, canvas, audio, video, "
    "select, datalist"
)
_ICON = ":is(svg, i, span, [role=img]):is([aria-label], [title]):not(img), svg:has(> title)"
_TYPE = re.compile(r'[/"](Product|DiscussionForumPosting|QAPage)\b(?!":)')
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z][a-z0-9]*+)((?:\s[^<>]*)?)/>")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_LONGEST_FIELD = 300  # each run of text is looked for in the head's fields
_MAX_DEPTH = 256
_SLOT_ID = re.compile(r"(.*)[BP](:[0-9a-f]+)")


class PageHead(NamedTuple):
    """What a page says of itself. `kind` is its Open Graph type."""

    title: str
    description: str
    kind: str


def parse(html: str, xhtml: bool) -> Document:
    if xhtml:
        return _parse(_closed(_CDATA.sub(lambda section: turbohtml.escape(section[1]), html)))
    document = _parse(html)
    # A browser that runs scripts never reads a tracker's <noscript><iframe/>, so its author does not notice.
    is_swallowed = any("</noscript" in frame.text for frame in document.select("iframe"))
    return _parse(_closed(html)) if is_swallowed else document


def _parse(html: str) -> Document:
    return turbohtml.parse(html, positions=False, allow_declarative_shadow_roots=False)


def _closed(html: str) -> str:
    """An HTML parser takes <script/> or <iframe/> as open, and the rest of the page as its content."""
    return _SELF_CLOSED.sub(r"<\1\2></\1>", html)


def settle(document: Document) -> Document:
    """Move what templates hold or stand for to where it is shown."""
    templates = document.select("template")
    if slots := [template for template in templates if ":" in (template.attr("id") or "")]:
        _fill_slots(document, slots)
    for template in templates:
        if "shadowrootmode" in template.attrs and template.parent:
            template.replace_with(*template.children[0].children)
    return document


def head_of(document: Document) -> PageHead:
    head = document.select_one("head") or document

    def read(selector: str) -> str:
        element = head.select_one(selector)
        text = (element.attr("content") or element.text) if element else ""
        return " ".join(text[: 4 * _LONGEST_FIELD].split())[:_LONGEST_FIELD]

    return PageHead(
        title=read("title"),
        description=read("meta[name=description], meta[property='og:description']"),
        kind=read("meta[property='og:type']"),
    )


def types_of(document: Document, json_ld: list[str]) -> set[str]:
    """What a page says that it is, in JSON-LD or in microdata."""
    said = json_ld + [item.attr("itemtype") or "" for item in document.select("[itemtype]")]
    return set(_TYPE.findall(" ".join(said)))


def shows_something(element: Element) -> bool:
    return bool(element.text.strip() or element.select_one("img"))


def flatten(root: Element) -> None:
    """Remove what is never text, and lay out tabs one below the other."""
    _label_icons(root)
    root.remove(_NOT_TEXT)
    label_panels(root)


def _label_icons(root: Element) -> None:
    """In a table, an icon is often all that a cell says."""
    for cell in root.select("td"):
        icon = cell.select_one(_ICON) if not cell.text.strip() or cell.select_one("svg title") else None
        if icon and cell.text.strip() == icon.text.strip():
            icon.replace_with(Text(icon.attr("aria-label") or icon.attr("title") or icon.text.strip()))


def _fill_slots(document: Document, slots: list[Element]) -> None:
    """React streams late content into a hidden element, and a script moves it over the placeholder."""
    streamed = {part.attr("id"): part for part in document.select("[hidden][id*='S:'], [hidden] [id*='S:']")}
    for slot in slots:
        match = _SLOT_ID.fullmatch(slot.attr("id") or "")
        part = streamed.pop(f"{match[1]}S{match[2]}", None) if match else None
        ancestors = list(islice(slot.ancestors, _MAX_DEPTH))
        if part is None or part in ancestors or not 0 < len(ancestors) < _MAX_DEPTH:
            continue
        if isinstance(opening := slot.previous_sibling, Comment) and opening.data == "$?":
            _remove_placeholder(slot)
        slot.replace_with(*part.children)


def _remove_placeholder(slot: Element) -> None:
    depth = 1
    while depth and (node := slot.next_sibling) is not None:
        if isinstance(node, Comment):
            depth += node.data.startswith("$") - (node.data == "/$")
        node.extract()
