"""The parts of a page that say themselves that they are not its content."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from turbohtml import Element

from larbinpack.extract.content.blocks import take_out

NAMES_KEPT = 8192  # a site's pages share their class names, and many sites take turns

_DECLARED = (
    "nav, dialog, noscript, "
    "[role]:is([role=navigation], [role$=dialog], [role=contentinfo], [role=search], [role^=menu]), "
    ":is(header, footer, aside):not(:is(main, article, section, blockquote, figure, [role=main]) *), "
    "div:is([class=navheader], [class=navfooter], [id=footer])"
)
_CONTENT = "main, article, h1, pre, [role=main]"
_PERHAPS_BANNERS = (
    ":is(div, section, aside, p):is([class*=ookie], [id*=ookie], [class*=onsent], [id*=onsent])"
)
_BANNER_NAME = re.compile(
    r"cookies?[-_]?(banner|bar|notice|notif|consent|popup|modal|dialog|law|message|warning|alert|bot|overlay)"
    r"|consent[-_]?(banner|bar|notice|popup|modal|dialog|manager|sdk|overlay)",
    re.IGNORECASE,
)
_ACCEPT = re.compile(
    r"\s*(i |alle |tout )?(accept|agree|allow|got it|ok\b|akzept|zustimm|acept|accett|aceit)", re.IGNORECASE
)
_CLUTTER_NAME = re.compile(
    r"(?<![a-z0-9])((main|top|sub|site|page)?(nav(bar|igation|header|footer)?|menu|footer)|sidebar|masthead"
    r"|breadcrumbs?|pagination|pager|ads?|advert(isement)?|share|sharing|social|newsletter|subscribe"
    r"|related|promo|comments|modal|popup)(?![a-z0-9])"
)
_LONGEST_NOTICE = 1500
_NOTICE_LEVELS = 4
_MOST_ACCEPT_BUTTONS = 8


def remove_furniture(root: Element) -> None:
    _remove_cookie_banners(root)
    remove_navigation(root)


def remove_navigation(root: Element) -> None:
    root.remove("textarea")
    declared = [element for element in root.select(_DECLARED) if not _may_be_content(element)]
    if not declared:
        return
    sizes = list(map(_size, declared))
    page = _size_up_to(root, 2 * max(sizes))
    # What holds most of the page is a wrapper, whatever it says: an unclosed <nav>, say.
    removed = [element for element, size in zip(declared, sizes, strict=True) if 2 * size <= page]
    for element in removed:
        take_out(element)
    if not next(root.stripped_strings, ""):
        root.extend(removed)  # the page has nothing else


@lru_cache(maxsize=NAMES_KEPT)
def is_clutter(name: str) -> bool:
    """`name` is a tag, with its classes and id."""
    # The id of a section or a definition comes from its subject, which may well be menus or sharing.
    if "sect" in name or name.startswith(("dl ", "dt ", "h1 ", "h2 ", "h3 ", "h4 ", "h5 ", "h6 ")):
        return False
    return _CLUTTER_NAME.search(name.lower()) is not None


def _may_be_content(element: Element) -> bool:
    """A header may be a post's, and an aside a note."""
    if element.tag == "header":
        return element.select_one("h1, h2") is not None
    return element.tag == "aside" and element.select_one("a[href]") is None


def _size(element: Element) -> int:
    return sum(map(len, element.stripped_strings))


def _size_up_to(element: Element, enough: int) -> int:
    size = 0
    for text in element.stripped_strings:
        if (size := size + len(text)) >= enough:
            break
    return size


def _remove_cookie_banners(root: Element) -> None:
    """On a short page a banner is most of the text, so it cannot be left to be judged by its size."""
    suspects = root.select(f"button, {_PERHAPS_BANNERS}")
    buttons = [each for each in suspects if each.tag == "button" and _ACCEPT.match(each.text)]
    for element in suspects:
        if element.tag != "button" and _is_named_banner(element):
            take_out(element)
    for button in buttons[:_MOST_ACCEPT_BUTTONS]:
        if not button.closest("main, article, [role=main]") and (notice := next(_notices(button), None)):
            take_out(notice)


def _is_named_banner(element: Element) -> bool:
    """A word is not enough: a manual has a section on cookie consent, and a wrapper is "has-cookie-bar"."""
    if element.select_one(_CONTENT) or element.matches("section:not([class]), .section, [class*=has-]"):
        return False
    if _BANNER_NAME.search(f"{element.attr('class')} {element.attr('id')}"):
        return True
    return _is_notice(element) and any(_ACCEPT.match(link.text) for link in element.iter_elements("a"))


def _notices(button: Element) -> Iterator[Element]:
    for element in islice(button.ancestors, _NOTICE_LEVELS):
        if not isinstance(element, Element) or element.tag == "body" or element.select_one(_CONTENT):
            return
        if element.tag != "p" and _is_notice(element) and _size(element) > 5 * _size(button):
            yield element


def _is_notice(element: Element) -> bool:
    return "ookie" in element.text and _size(element) < _LONGEST_NOTICE
