"""The fields of ``extract``: one for each CSS selector."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import turbohtml

from larbinpack.extract.markup import tidy

_ENDING = re.compile(r"::(?:text|attr\(\s*[\"']?([^\s\"'()]+)[\"']?\s*\))\s*(?=,|$)")
_UNSHOWN = {"script", "style", "template", "noscript", "svg"}
_BLOCKS = re.compile(
    "address|article|aside|blockquote|br|button|caption|d[dlt]|details|div|figcaption|figure|footer|h[1-6r]"
    "|header|li|main|nav|[ou]l|option|p|pre|section|summary|table|t[dhr]"
)


class Selector(NamedTuple):
    name: str
    css: str
    attribute: str | None  # None for the text
    is_list: bool


def parse_selectors(fields: Mapping[str, Any]) -> tuple[Selector, ...]:
    """A selector gives its first match, and one in a list gives all. Raise ValueError for a bad one."""
    return tuple(_parse(name, value) for name, value in fields.items())


def _parse(name: str, value: Any) -> Selector:
    is_list = isinstance(value, list) and len(value) == 1
    written = value[0] if is_list else value
    if not isinstance(written, str):
        raise ValueError(f'{name!r} needs a CSS selector, such as ".price", or [".price"] for every match')
    attributes = set(_ENDING.findall(written))
    css = _ENDING.sub("", written).strip()
    if len(attributes) > 1 or "::" in re.sub(r"\[[^\]]*\]", "", css):
        raise ValueError(f"{name!r}: {written!r} may end in ::text or in one ::attr(name), and no other way")
    try:
        turbohtml.parse("").select(css)
    except ValueError as error:
        raise ValueError(f"{name!r}: {written!r} is not a CSS selector ({error})") from None
    return Selector(name, css, next(filter(None, attributes), None), is_list)


def select(html: str, selectors: tuple[Selector, ...]) -> dict[str, Any]:
    document = turbohtml.parse(html, positions=False)
    fields: dict[str, Any] = {}
    for name, css, attribute, is_list in selectors:
        found = (each.attr(attribute) if attribute else _text_of(each) for each in document.select(css))
        values = (tidy(value) for value in found if value is not None)
        fields[name] = list(values) if is_list else next(values, None)
    return fields


def _text_of(element: turbohtml.Element) -> str:
    """Without running together what a reader sees apart, such as two cells, or a price and its cents."""
    pieces: list[str] = []
    pending: list[turbohtml.Node | str] = list(reversed(element.children))
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif isinstance(node, turbohtml.Text):
            pieces.append(node.text)
        elif isinstance(node, turbohtml.Element) and node.tag not in _UNSHOWN:
            if _BLOCKS.fullmatch(node.tag):
                pieces.append(" ")
                pending.append(" ")
            elif node.tag == "sup" and node.text[:1].isdigit() and pieces and pieces[-1][-1:].isdigit():
                pieces.append("^")
            pending += reversed(node.children)
    return "".join(pieces)
