"""Markdown and plain-text files as pages."""

import re

from larbinpack.urls.parse import split

TYPES = ("text/markdown", "text/x-markdown", "text/plain")
_is_markdown_name = re.compile(r".*(?:\.md|\.markdown|\.mdx|/llms[\w-]*\.txt)", re.IGNORECASE).fullmatch
_is_text_name = re.compile(r"[^.]*|.*\.(?:md|markdown|mdx|txt|text|rst|adoc|org)", re.IGNORECASE).fullmatch
_CODE = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)", re.DOTALL | re.MULTILINE)
_LINK = re.compile(
    r"(?<![!\\])\[([^\[\]\n]{0,500}+)\]\(\s*+<?((?:[^\s()<>]|\([^\s()]{0,200}+\)){1,2083}+)"
    r"|^ {0,3}\[(?!\^)([^\[\]\n]{1,200}+)\]:[ \t]*+<?([^\s<>]++)|<()(https?://[^\s<>]{1,2083}+)>",
    re.MULTILINE,
)
_TITLE = re.compile(r"""\A---\n(?:.*\n){0,40}?title: *["']?(.*?)["']? *$|^# +(.+)""", re.MULTILINE)
_SOURCE = re.compile(r"(?:\.(?:rst|md|html?|ipynb|adoc))?\.txt|(?:\.html?)?\.(?:md|markdown|mdx|rst|adoc)")


def _path(url: str) -> str:
    return split(url)[1].partition("?")[0]


def may_be_prose(url: str) -> bool:
    """Servers call source code and data plain text too."""
    return bool(_is_text_name(_path(url).rpartition("/")[2]))


def is_markdown(url: str, content_type: str = "") -> bool:
    return "markdown" in content_type or bool(_is_markdown_name(_path(url)))


def title_and_links(markdown: str) -> tuple[str | None, list[tuple[str, str]]]:
    """Each link is its href and its text."""
    prose = _CODE.sub("", markdown)
    title = _TITLE.search(prose)
    links = [
        (found[found.lastindex or 0], found[(found.lastindex or 1) - 1]) for found in _LINK.finditer(prose)
    ]
    return title and (title[1] or title[2] or "").strip(), links


def is_source_of(url: str, page: str) -> bool:
    """Whether a link leads to the text that its page was made from, going by their names."""
    path, own = _path(url), _path(page)
    if not (found := _SOURCE.search(path, max(0, len(path) - 16))) or found.end() < len(path):
        return False
    if _SOURCE.fullmatch(own, own.rfind(".")):
        return False
    stem, own = path[: found.start()], re.sub(r"\.(?:html?|php)$", "", own)
    if "/_sources/" in stem:
        return stem.rpartition("/")[2] in ("index", own.rstrip("/").rpartition("/")[2])
    return found[0] != ".txt" and (
        stem == own.rstrip("/") or (own.endswith("/index") and stem + "/index" == own)
    )
