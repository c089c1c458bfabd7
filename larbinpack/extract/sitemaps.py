"""Sitemaps in the forms that sitemaps.org allows: XML and its indexes, text, RSS, Atom, and gzip."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

from lxml import etree

MAX_BYTES = 50 << 20
MAX_URLS = 50_000
MAX_NESTING = 3
_ROOT = re.compile(
    rb"\s*(?:<[?!](?:[^>\[]|\[[^\]]*\])*>\s*)*<(?:[\w-]+:)?(?:urlset|sitemapindex|rss|feed|RDF)[\s>]"
)
_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)


class Listed(NamedTuple):
    url: str
    is_sitemap: bool


def unpack(body: bytes) -> bytes:
    """The sitemap's own bytes, up to the protocol's limit."""
    if body.startswith(b"\x1f\x8b"):
        try:
            body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, MAX_BYTES)
        except zlib.error:
            return b""
    return body[:MAX_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()


def is_sitemap(data: bytes) -> bool:
    return data.startswith((b"http://", b"https://")) or bool(_ROOT.match(_COMMENT.sub(b"", data[:8192])))


def listed_in(data: bytes) -> Iterator[Listed]:
    return islice(_xml(data) if data.startswith((b"<", b"\xff\xfe", b"\xfe\xff")) else _text(data), MAX_URLS)


def _text(data: bytes) -> Iterator[Listed]:
    for line in BytesIO(data):
        if (url := line.decode(errors="replace").strip()).lower().startswith(("http://", "https://")):
            yield Listed(url, False)


def _xml(data: bytes) -> Iterator[Listed]:
    tags = [f"{{*}}{name}" for name in ("url", "sitemap", "item", "entry")]
    # A bare & is the commonest fault in sitemaps. Escaping it also leaves no entity to expand.
    if data.startswith(b"<"):
        data = re.sub(
            rb"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!amp;|lt;|gt;|quot;|apos;|#)", _escaped, data, flags=re.DOTALL
        )
    try:
        for _, element in etree.iterparse(BytesIO(data), tag=tags, recover=True, resolve_entities=False):
            kind = etree.QName(element).localname
            if url := _location(element, kind):
                yield Listed(url, kind == "sitemap")
            element.clear()
    except etree.XMLSyntaxError:
        return


def _escaped(found: re.Match[bytes]) -> bytes:
    return found[1] or b"&amp;"


def _location(element: Any, kind: str) -> str:
    if kind == "entry":
        links = (link for link in element.iterfind("{*}link") if link.get("rel", "alternate") == "alternate")
        return next((link.get("href", "") for link in links), "").strip()
    if kind == "item":
        texts = [child.text or "" for name in ("link", "guid") for child in element.iterfind(f"{{*}}{name}")]
        return next((text.strip() for text in texts if text.strip().startswith(("http", "/"))), "")
    own_text = element.text if kind == "sitemap" else ""  # RSS has a <url> too, for its logo
    return str(element.findtext("{*}loc") or own_text or "").strip()
