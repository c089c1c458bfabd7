"""Read from a body all that the crawl wants of it, and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import frostwork
from w3lib.encoding import html_to_unicode, http_content_type_encoding

from larbinpack.extract import markup
from larbinpack.urls.parse import Base, without_credentials

HTML_TYPES = ("text/html", "application/xhtml")
TEXT_TYPES = ("text/", "application/json", "application/xml", "application/javascript")


@dataclass(frozen=True, slots=True)
class Wanted:
    fields: tuple[str, ...] = ()  # of Page; those that do not come from the body are ignored
    agents: frozenset[str] = frozenset()  # the names that we answer to in meta robots
    select: str | None = None
    anchor_texts: bool = False
    references: bool = False


@dataclass(slots=True)
class Document:
    """Plain values, which can come from another process."""

    base_url: str
    encoding: str | None = None  # None unless the body is text
    is_html: bool = False
    hrefs: list[str] = field(default_factory=list)
    texts: list[str] | None = None  # the anchor text of each href, if wanted
    references: list[tuple[str, str, str]] = field(default_factory=list)  # kind, href and text, if wanted
    directives: set[str] = field(default_factory=set)  # of meta robots and X-Robots-Tag
    refresh: tuple[float, str] | None = None  # the delay and the href
    fields: dict[str, Any] = field(default_factory=dict)  # of Page, but for html

    @property
    def base(self) -> Base:
        return Base(self.base_url, self.encoding or "utf-8")


def read(url: str, headers: dict[bytes, list[bytes]], body: bytes, wanted: Wanted) -> Document:
    kind = headers.get(b"Content-Type", [b""])[-1].decode("latin-1").lower()
    document = Document(url, is_html=kind.startswith(HTML_TYPES) or not (kind or b"\0" in body[:1024]))
    if document.is_html or kind.startswith(TEXT_TYPES) or "+xml" in kind:
        document.encoding = frostwork.detect_encoding(body, http_content_type_encoding(kind), url=url).lower()
    in_page: list[str] = []
    if document.is_html:
        texts = wanted.anchor_texts or "links" in wanted.fields
        found = markup.scan(url, body, document.encoding, wanted.agents, texts, wanted.references)
        document.base_url, document.hrefs, document.texts = found.base_url, found.hrefs, found.texts
        document.references, document.refresh, in_page = found.references, found.refresh, found.directives
        document.fields["title"] = found.title
    document.directives = markup.robots_directives(headers.get(b"X-Robots-Tag", []), in_page, wanted.agents)
    if "links" in wanted.fields:
        document.fields["links"] = _links(document)
    if document.encoding and (names := {"text", "markdown"}.intersection(wanted.fields)):
        document.fields |= _content(document, url, text_of(body, document.encoding), names, wanted.select)
    return document


def text_of(body: bytes, encoding: str) -> str:
    return html_to_unicode(f"charset={encoding}", body)[1]


def _content(document: Document, url: str, text: str, names: set[str], select: str | None) -> dict[str, str]:
    if not document.is_html:
        return dict.fromkeys(names, text)
    from larbinpack.extract.content import Content  # its parser takes long to import

    content = Content(text, url, select)
    return {name: getattr(content, name) for name in sorted(names, reverse=True)}


def _links(document: Document) -> list[dict[str, str]]:
    """Every link that a browser could follow, of any scheme."""
    base, links = document.base, []
    for href, text in zip(document.hrefs, document.texts or (), strict=True):
        if (url := base.join(href)) and not url.startswith("javascript:"):
            if "@" in url and "//" in url:
                plain = base.resolve(href)
                url = plain + "".join(url.partition("#")[1:]) if plain else without_credentials(url)
            links.append({"url": url, "text": text})
    return links
