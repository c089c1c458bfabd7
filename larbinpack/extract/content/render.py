"""Write a tidied tree as text or as Markdown. Both change the tree that they are given."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

import can_ada
from turbohtml import Document, Element, Markdown

from larbinpack.extract.content.blocks import take_out
from larbinpack.extract.content.document import shows_something
from larbinpack.extract.content.emphasis import without_tags
from larbinpack.extract.content.formulas import FORMULA
from larbinpack.extract.content.tidy import HEADINGS, TICK
from larbinpack.extract.markup import MASKED_EMAIL

# Marks a heading that only repeats the page's title. Markdown opens with it; text is the article's body.
HEADLINE = "data-larbin-headline"

_MAX_BASE_LENGTH = 2048  # each link repeats the base
_LAZY_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-actualsrc", "data-echo")
_SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
# Ordinals, marks and bracketed references read the same on the line.
_HARMLESS_SCRIPT = re.compile(r"st|nd|rd|th|er|re|ème|TM|SM|\[.*\]|[^\w+−-]*", re.DOTALL)
# Stands in for ">", which makes the renderer quadratic in a long line. No parsed page holds it.
_TAG_END = "\0"
_CODE = re.compile(r"(```(`*+).*?```\2)", re.DOTALL)
_LONE_BREAKS = re.compile(r"\n(?:[ >]*+\n)?(?:([ >]*+)\\\n)+")
# A blank line after a bare marker ends the item, and what it held may then be read as code.
_LATE_ITEM = re.compile(r"(\n([ >]*+)(?:[-*]|\d++\.) )(?:\n[ >]*+(?=\n))++(?=\n\2  )")
_RULES = re.compile(r"\n\n---(?:\n\n---(?=\n))++")
_LONE_MARKER = re.compile(r"(\n( *+)(?:\*|\d++\.) )(?:\n *+(?=\n))*+\n\2  ++(?!\* |\d++\. )(?=\S)")
_BLANK_LINES = re.compile(r"\n(?: *+\n){2,}")


def _script(element: Element, markdown: str) -> str:
    if not _changes_meaning(element):
        return markdown
    # The renderer takes the script for the start of a line, where a sign would begin a list.
    inner = markdown[1:] if markdown.startswith(("\\-", "\\+")) else markdown
    return f"<{element.tag}{_TAG_END}{inner}</{element.tag}{_TAG_END}"


def _formula(element: Element, markdown: str) -> str:
    """Leave TeX unescaped. A space, which TeX ignores, keeps it from being read as a tag or a link."""
    return re.sub(r"<(?=\S)|\](?=[(\[:])", r"\g<0> ", element.text)


def _tick(element: Element, markdown: str) -> str:
    return "[x]" if "x" in markdown else "[ ]"


_parse_base = lru_cache(maxsize=1)(can_ada.parse)
_MARKDOWN = Markdown(
    tables=Markdown.Tables(cell_blocks="text"),
    converters={"sup": _script, "sub": _script, FORMULA: _formula, TICK: _tick},
)


def to_text(root: Element) -> str:
    for headline in root.select(f"[{HEADLINE}]"):
        take_out(headline)
    _remove_empty_lines(root, lambda line: bool(line.text.strip()))
    for element in list(root.iter_elements(("sup", "sub"))):
        if _changes_meaning(element):
            script = element.text.strip()
            sign = "^" if element.tag == "sup" else "_"
            is_simple = len(script) == 1 or script.lstrip("-−").isdigit()
            element.text = sign + (script if is_simple else f"({script})")
    text, code = root.to_annotated_text({"pre": ["code"]})
    parts, done = ["\n"], 0
    for start, end, _ in sorted(code):
        if start >= done:
            parts[-1] += text[done:start]
            parts += [text[start:end], ""]
            done = end
    parts[-1] += text[done:]
    parts[::2] = map(_closed_up, parts[::2])
    return "".join(parts).lstrip("\n").rstrip()


def _closed_up(prose: str) -> str:
    """Pictures leave blank lines behind, and the renderer begins an item's blocks below its marker."""
    return _BLANK_LINES.sub("\n\n", _LONE_MARKER.sub(r"\1", prose))


def to_markdown(root: Element, base: str) -> str:
    for image in list(root.iter_elements("img")):
        if source := _image_source(image, base):
            image.attrs["src"] = source
        else:
            image.extract()
    _remove_empty_lines(root, shows_something)
    absolute = cache(partial(_absolute, base))
    for link in root.select("a[href]"):
        target = absolute(link.attr("href") or "")
        if target and shows_something(link):
            link.attrs["href"] = target
        else:
            link.tag = "span"
    markdown = f"\n\n{root.to_markdown(_MARKDOWN).replace(_TAG_END, '>')}\n"
    parts = _CODE.split(markdown) if "`" in markdown else [markdown]
    parts[::3] = map(_mended, parts[::3])
    del parts[2::3]  # the further backticks of each fence
    return "".join(parts).strip("\n").removeprefix("---\n\n").removesuffix("\n\n---")


def _mended(prose: str) -> str:
    """The renderer writes a backslash for a <br> on an empty line, and blank lines for an empty block."""
    if "<" in prose:
        prose = without_tags(prose)
    if "\\\n" in prose:
        parts = _LONE_BREAKS.split(prose)
        parts[:-1:2] = [before.removesuffix("  ") for before in parts[:-1:2]]
        parts[1::2] = [f"\n{quotes.rstrip()}\n" for quotes in parts[1::2]]
        prose = "".join(parts)
    return _RULES.sub("\n\n---", re.sub(r"\n\n\n+", "\n\n", _LATE_ITEM.sub(r"\1", prose)))


def _remove_empty_lines(root: Element, is_filled: Callable[[Element], bool]) -> None:
    """A numbered item stays, so that those after it keep their numbers."""
    for line in list(root.iter_elements((*HEADINGS, "li", "blockquote"))):
        if not (is_filled(line) or line.matches("ol > li")):
            take_out(line)


def base_of(document: Document, url: str) -> str:
    """Return the address that the page's links are relative to."""
    head = next(document.iter_elements("head"), None)  # a selector would index the changed tree anew
    if head and (declared := head.select_one("base[href]")):
        base = _absolute(url, declared.attr("href") or "")
        if 0 < len(base) <= _MAX_BASE_LENGTH:
            return base
    return url


def _changes_meaning(script: Element) -> bool:
    return not _HARMLESS_SCRIPT.fullmatch(script.text.strip())


def _image_source(image: Element, base: str) -> str:
    """A lazy image has a placeholder in `src`, or nothing, until a script moves the real address there."""
    if image.attr("width") in ("0", "1") and image.attr("height") in ("0", "1") and not image.attr("alt"):
        return ""
    for attribute in (*_LAZY_SOURCES, "src", *_SOURCE_SETS):
        target = (image.attr(attribute) or "").strip()
        if target and attribute in _SOURCE_SETS:
            target = target.split()[0].rstrip(",")
        if target and (source := _absolute(base, target)):
            return source
    return ""


def _absolute(base: str, target: str) -> str:
    """Return "" for a target that is no use to a reader: broken, a script or inline data."""
    try:
        url: str = (_parse_base(base) + target).href
    except (ValueError, TypeError):
        return ""
    is_script = url.startswith(("javascript:", "vbscript:", "data:", "blob:", "about:"))
    return "" if is_script or MASKED_EMAIL in url else url
