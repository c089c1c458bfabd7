"""Sitemaps in the forms that sitemaps.org allows: XML and its indexes, text, RSS, Atom, and gzip.

Many are not well-formed, and an XML parser that recovers from one fault drops the entities after it.
So the few tags that matter are picked out of the text, and a fault costs no more than its own entry.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from html.entities import html5
from io import BytesIO, StringIO
from typing import NamedTuple
from urllib.parse import urljoin

import frostwork
from frostwork.encoding import decode

MAX_BYTES = 50 << 20
MAX_URLS = 500_000  # ten times what the protocol allows
MAX_NESTING = 3
_HEAD = 1 << 16
_GZIP = b"\x1f\x8b"

_PREFIX = r"(?:[\w-]{1,30}:)?"
_ROOT = re.compile(
    rf"<!--.*?(?:-->|\Z)|<({_PREFIX}(?:urlset|sitemapindex|rss|feed|RDF|html))[\s>/]", re.DOTALL
)
_PROLOG = re.compile(r"(?:\s|<!--.*?-->|<[?!](?:[^>\[]|\[[^\]]*+\])*+>)*+", re.DOTALL)
_CDATA = r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)"
_TOKEN = re.compile(
    rf"<!--.*?(?:-->|\Z)|{_CDATA}"
    rf"|<(?P<end>/?)(?P<prefix>{_PREFIX})"
    r"(?P<name>url|sitemap|item|entry|loc|link|guid|source|lastmod|updated|pubdate|date)(?=[\s/>])"
    r"(?P<attributes>[^<>]*+)>(?P<text>(?:[^<]++|<!\[CDATA\[.*?(?:\]\]>|\Z))*+)",
    re.DOTALL | re.IGNORECASE,
)
_ESCAPED = re.compile(rf"{_CDATA}|&([a-zA-Z]\w{{1,30}}|#\d{{1,7}}|#x[\da-fA-F]{{1,6}});", re.DOTALL)
_ATTRIBUTE = re.compile(r"""\s(href|rel|xml:base)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
# Each kind of entry, with the tags that may give its address, best first.
_ENTRIES = {"url": ("loc",), "sitemap": ("loc", "sitemap"), "item": ("link", "guid"), "entry": ("link",)}
_DATES = ("lastmod", "updated", "pubdate", "date")
_names_sitemap = re.compile(r"[^?#]*sitemap[^?#]*\.xml(?:\.gz)?(?:\?.*)?", re.IGNORECASE).fullmatch
_is_url = re.compile(r"https?://", re.IGNORECASE).match


class Sitemap(NamedTuple):
    pages: list[str]  # as written, so perhaps relative
    sitemaps: list[str]
    problems: list[str]  # what was lost, or may have been
    dates: dict[str, str]  # when each page was last changed, as written
    is_feed: bool  # it lists only the latest


def is_sitemap(body: bytes) -> bool:
    """Whether a body that nobody called a sitemap is one. Quick on any body."""
    head = _decoded(_unpacked(body[:_HEAD], _HEAD)[0])
    root = _root(head)
    if root is None:
        return bool(_is_url(head))
    prolog = _PROLOG.match(head)
    is_first = prolog is not None and prolog.end() == root.start()
    return is_first or body.startswith(_GZIP) or body[-100:].rstrip().endswith(f"</{root[1]}>".encode())


def read(body: bytes) -> Sitemap | None:
    """All that can be read of a sitemap; None for a web page or any other file."""
    data, problems = _unpacked(body, MAX_BYTES)
    text = _decoded(data)
    del data
    root = _root(text[:_HEAD])
    is_feed = bool(root and not root[1].endswith(("urlset", "sitemapindex")))
    if root:
        entries = _in_xml(text, root.start(), is_feed=is_feed)
        is_empty = re.match(r"[^<>]*/>", text[root.start() + 1 : _HEAD])
        if not (problems or is_empty or f"</{root[1]}" in text):
            problems.append("it ends too early")
    elif text.startswith("<"):
        return None
    else:
        entries = _in_text(text.rpartition("\n")[0] if problems else text)  # half a URL is another URL

    sitemap = Sitemap([], [], problems, {}, is_feed)
    unusable = over_limit = 0
    for url, is_index_entry, date in entries:
        if not url:
            unusable += 1
        elif len(sitemap.pages) + len(sitemap.sitemaps) == MAX_URLS:
            over_limit += 1
        elif is_index_entry or (".xml" in url and _names_sitemap(url)):
            sitemap.sitemaps.append(url)
        else:
            sitemap.pages.append(url)
            if date:
                sitemap.dates[url] = date
    if not (root or sitemap.pages or problems):
        return None
    if unusable:
        problems.append(f"{unusable:,} of its entries have no address")
    if over_limit:
        problems.append(f"{over_limit:,} URLs after the first {MAX_URLS:,} were left out")
    return sitemap


def _unpacked(body: bytes, limit: int) -> tuple[bytes, list[str]]:
    problems = []
    for _ in range(2):  # a server may pack a packed file
        if body.startswith(_GZIP):
            unpacked = BytesIO()
            try:
                with gzip.open(BytesIO(body)) as file:
                    while unpacked.tell() <= limit and (chunk := file.read1(8192)):
                        unpacked.write(chunk)
            except (OSError, EOFError, zlib.error) as error:
                problems.append(f"its gzip is damaged ({error})")
            body = unpacked.getvalue()
    if len(body) > limit:
        problems.append(f"only its first {limit >> 20} MB were read")
    return body[:limit], problems


def _decoded(data: bytes) -> str:
    encoding = frostwork.detect_encoding(data[:_HEAD].rpartition(b"/")[0] or data[:_HEAD])
    return decode(data, encoding).lstrip("\ufeff \t\r\n")


def _root(head: str) -> re.Match[str] | None:
    root = next((found for found in _ROOT.finditer(head) if found[1]), None)
    return None if root is None or root[1] == "html" else root


def _in_text(text: str) -> Iterator[tuple[str, bool, str]]:
    for line in StringIO(text, newline=None):
        if (url := line.strip()) and not url.startswith("#"):
            yield url if _is_url(url) else "", False, ""


def _in_xml(text: str, start: int, *, is_feed: bool) -> Iterator[tuple[str, bool, str]]:
    """The address of each entry, empty if it has none; whether it is that of a sitemap; and its date."""
    kinds = ("item", "entry") if is_feed else ("url", "sitemap")
    kind = prefix = base = ""
    feed_base = _attributes(text[start : text.find(">", start, start + _HEAD)]).get("xml:base", "")
    is_in_source = False
    found: dict[str, str] = {}
    for tag in _TOKEN.finditer(text, start):
        name = (tag["name"] or "").lower()
        if name == "source":  # an Atom entry may describe the feed that it came from, link and all
            is_in_source = not (tag["end"] or tag["attributes"].endswith("/"))
        if name in kinds and (not kind or tag["prefix"] == prefix):
            is_in_source = False
            base = _joined(feed_base, _attributes(tag["attributes"]).get("xml:base", "")) if is_feed else ""
            if kind:
                yield _best(_ENTRIES[kind], found), kind == "sitemap", _best(_DATES, found)
            kind, prefix, found = "" if tag["end"] else name, tag["prefix"], {}
        if not name or is_in_source or tag["end"] or tag.end() == len(text):  # the last may be cut short
            continue
        if name in _DATES:
            found.setdefault(name, _ESCAPED.sub(_unescaped, tag["text"]).strip()[:40])
        elif kind and tag["prefix"] in (prefix, ""):  # not image:loc
            if address := _address(tag, kind):
                found.setdefault(name, _joined(base, address))
        elif name == "loc" and not (kind or is_feed or tag["prefix"]):
            yield _address(tag, "url"), False, ""
    if kind:
        yield _best(_ENTRIES[kind], found), kind == "sitemap", _best(_DATES, found)


def _attributes(text: str) -> dict[str, str]:
    return {name: double or single for name, double, single in _ATTRIBUTE.findall(text)}


def _joined(base: str, href: str) -> str:
    """Either may be relative still."""
    try:
        return urljoin(base, href) if base else href
    except ValueError:
        return href


def _best(names: tuple[str, ...], found: dict[str, str]) -> str:
    return next((found[name] for name in names if name in found), "")


def _address(tag: re.Match[str], kind: str) -> str:
    text = tag["text"]
    if kind == "entry":
        attributes = _attributes(tag["attributes"])
        text = attributes.get("href", "") if attributes.get("rel", "alternate") == "alternate" else ""
    address = _ESCAPED.sub(_unescaped, text).strip()
    return "" if kind == "item" and not address.startswith(("http", "/")) else address


def _unescaped(found: re.Match[str]) -> str:
    """An entity needs its semicolon: a bare ``&copy=1`` in a query is common, and means what it says."""
    if found[2] is None:
        return found[1]
    if not found[2].startswith("#"):
        return html5.get(f"{found[2]};", found[0])
    code = int(found[2][2:], 16) if found[2][1] == "x" else int(found[2][1:])
    return chr(code) if code < 0xD800 or 0xDFFF < code <= 0x10FFFF else "\ufffd"
