"""A manual's page says itself where its content is, and nearly all of that stays. It needs no network."""

from turbohtml import Document, Element

from larbinpack.extract.content.blocks import take_out
from larbinpack.extract.content.document import flatten
from larbinpack.extract.content.furniture import is_clutter, remove_navigation
from larbinpack.extract.content.tidy import PERMALINK_SIGNS

_CONTAINERS = ("div", "section", "aside", "ul", "ol", "form", "footer", "details")
_LEAST_ENTRIES = 100
_SHARE_OF_ENTRIES = 0.7


def content_of_manual(document: Document) -> Element | None:
    """None unless this is a chapter or an index."""
    part = _chapter(document) or _index(document)
    if part is None:
        return None
    flatten(part)
    remove_navigation(part)
    for element in list(part.iter_elements(_CONTAINERS)):
        name = f"{element.tag} {element.attr('class') or ''} {element.attr('id') or ''}"
        if is_clutter(name) and _is_mostly_links(element) and not element.select_one("h1, pre"):
            take_out(element)
    return part


def _chapter(document: Document) -> Element | None:
    """An h1 links to itself, and its main part holds all such headings and most paragraphs."""
    heading = document.select_one("h1:has(> a[href*='#'])")
    if heading is None or heading.select("a")[-1].text.strip() not in PERMALINK_SIGNS:
        return None
    part = heading.closest("article, main, [role=main]")
    if part is None or 2 * len(part.select("p")) < len(document.select("p")):
        return None
    headings = [each for tag in ("h1", "h2") for each in document.select(f"{tag}:has(> a[href^='#'])")]
    return part if all(part in each.ancestors for each in headings) else None


def _index(document: Document) -> Element | None:
    """Nearly all of the page's links are in its main part, and lead to places within pages."""
    heading = document.select_one("h1")
    part = heading and heading.closest("main, [role=main]")
    if part is None or len(places := part.select("a[href*='#']:not([href^='#'])")) < _LEAST_ENTRIES:
        return None
    return part if len(places) > _SHARE_OF_ENTRIES * len(document.select("a")) else None


def _is_mostly_links(element: Element) -> bool:
    linked = " ".join(link.text for link in element.iter_elements("a"))
    return 2 * len(linked.split()) >= len(element.text.split())
