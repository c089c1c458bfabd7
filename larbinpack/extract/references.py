"""Everything that a page or a stylesheet refers to, apart from its links."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import frostwork

from larbinpack.extract.markup import MAX_ANCHOR_TEXT, TEMPLATE, tidy, without


class Reference(NamedTuple):
    kind: str  # image, icon, script, stylesheet, font, media, object, frame or preload
    href: str
    text: str = ""


_LAZY = ("data-src", "data-lazy-src", "data-original")
_PRELOAD = "link[rel~=preload i]"
# Each kind's elements, with the attributes that hold one address.
_ADDRESSES: dict[str, dict[str, tuple[str, ...]]] = {
    "stylesheet": {"link[rel~=stylesheet i]": ("href",), f"{_PRELOAD}[as=style]": ("href",)},
    "script": {
        "script": ("src",),
        "link[rel~=modulepreload i]": ("href",),
        f"{_PRELOAD}[as=script]": ("href",),
    },
    "image": {
        "img": ("src", *_LAZY),
        "input[type=image i]": ("src",),
        "video": ("poster",),
        "image": ("href", r"xlink\:href"),
        "use": ("href", r"xlink\:href"),
        "[background]": ("background",),
        f"{_PRELOAD}[as=image]": ("href",),
    },
    "icon": {"link[rel*=icon i]": ("href",)},
    "font": {f"{_PRELOAD}[as=font]": ("href",)},
    "media": {":is(video, audio, source, track)": ("src", "data-src")},
    "object": {"object": ("data",), "embed": ("src",)},
    "frame": {":is(frame, iframe)": ("src", "data-src")},
    "preload": {_PRELOAD: ("href",), "link[rel~=manifest i]": ("href",)},
}
_SOURCE_SETS = {":is(img, source)": ("srcset", "data-srcset", "data-lazy-srcset"), _PRELOAD: ("imagesrcset",)}
_STYLES = ("style::text", "[style]::attr(style)")

# An address runs to a blank, so it may hold commas; its descriptors run to a comma.
_CANDIDATE = re.compile(r"([^\s,]\S*+)(?:(?<=,)|[^,]*+)")
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_ADDRESS = rf"""{_STRING}|(?:[^\s"'()\\]|\\[\da-f]{{1,6}}\s?|\\.)*+"""
_CSS_TOKEN = re.compile(
    rf"""(?=[/\\@"'u-])(?:
      /\*.*?(?:\*/|\Z) | \\. | @namespace[^;]*+ | {_STRING}
    | @import\s*+(?:url\(\s*+)?(?P<stylesheet>{_ADDRESS})
    | @font-face\s*+\{{(?P<font_face>[^}}]*+)
    | -set\((?P<image_set>(?:[^()]|\([^()]*+\))*+)
    | url\(\s*+(?P<image>{_ADDRESS})
    )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_URL = re.compile(rf"/\*.*?(?:\*/|\Z)|url\(\s*+({_ADDRESS})", re.DOTALL | re.IGNORECASE)
_IMAGE_OPTION = re.compile(rf"type\([^)]*+|(?:url\(\s*+|(?=[\"']))({_ADDRESS})", re.IGNORECASE)
_CSS_ESCAPE = re.compile(r"\\(?:([\da-fA-F]{1,6})\s?|\n|(.))")


def in_page(body: bytes, encoding: str) -> list[Reference]:
    found = _plan().extract(body, encoding).to_dict()

    def shown(name: str) -> list[str]:
        return without(found[name], found[f"inert {name}"])

    references = [Reference(kind, href.strip()) for kind in _ADDRESSES for href in shown(kind)]
    for source_set in shown("source_sets"):
        references += [Reference("image", href.rstrip(",")) for href in _CANDIDATE.findall(source_set)]
    for style in shown("styles"):
        references += _in_css(style)
    alts = {image["src"].strip(): tidy(image["alt"])[:MAX_ANCHOR_TEXT] for image in found["alts"]}
    return [Reference(kind, href, alts.get(href, "")) for kind, href, _ in _distinct(references)]


def in_stylesheet(css: str) -> list[Reference]:
    return _distinct(list(_in_css(css)))


def _distinct(references: list[Reference]) -> list[Reference]:
    """The first of each address that names something outside the document."""
    firsts: dict[str, Reference] = {}
    for reference in references:
        if reference.href and not reference.href[:6].lower().startswith(("#", "data:", "blob:", "about:")):
            firsts.setdefault(reference.href, reference)
    return list(firsts.values())


def _in_css(css: str) -> Iterator[Reference]:
    lowered = css.lower()
    if not ("url(" in lowered or "@import" in lowered or "image-set(" in lowered):
        return
    for token in _CSS_TOKEN.finditer(css):
        if token.lastgroup == "font_face":
            yield from (_reference("font", address) for address in _URL.findall(token["font_face"]))
        elif token.lastgroup == "image_set":
            yield from (_reference("image", address) for address in _IMAGE_OPTION.findall(token["image_set"]))
        elif token.lastgroup:
            yield _reference(token.lastgroup, token[token.lastgroup])


def _reference(kind: str, address: str) -> Reference:
    if address.startswith(("'", '"')):
        address = address[1:].removesuffix(address[0])
    return Reference(kind, _CSS_ESCAPE.sub(_unescaped, address).strip())


def _unescaped(escape: re.Match[str]) -> str:
    if not escape[1]:
        return escape[2] or ""
    code = int(escape[1], 16)
    return chr(code) if 0 < code < 0xD800 or 0xDFFF < code <= 0x10FFFF else "\ufffd"


@cache
def _plan() -> frostwork.Page:
    def selectors(elements: dict[str, tuple[str, ...]]) -> list[str]:
        return [f"{element}::attr({name})" for element, names in elements.items() for name in names]

    columns = {kind: selectors(elements) for kind, elements in _ADDRESSES.items()}
    columns |= {"source_sets": selectors(_SOURCE_SETS), "styles": list(_STYLES)}
    plan = frostwork.Page().many("alts", "img[src][alt]", {"src": "::attr(src)", "alt": "::attr(alt)"})
    for name, column in columns.items():
        plan.field_all(name, ", ".join(column))
        plan.field_all(f"inert {name}", ", ".join(f"{TEMPLATE} {selector}" for selector in column))
    return plan
