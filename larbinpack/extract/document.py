"""Read from a body all that the crawl wants of it, and nothing else.

Modules that only some crawls need are imported where they are used: their parsers take long to load.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import frostwork
from frostwork.encoding import bom_encoding, decode
from w3lib.encoding import http_content_type_encoding

from larbinpack.extract import challenges, directives, markup, metadata, sparse, text_files
from larbinpack.extract.chunks import chunks_of
from larbinpack.extract.directives import Headers, header
from larbinpack.extract.scripted import Scripted, scripted_links
from larbinpack.extract.steps import Steps, finish
from larbinpack.urls.parse import Base, without_credentials

if TYPE_CHECKING:
    from larbinpack.extract.content import Content
    from larbinpack.extract.references import Reference
    from larbinpack.extract.selectors import Selector
    from larbinpack.seen.near import Sketch

HTML_TYPES = ("text/html", "application/xhtml")
PDF_TYPES = ("application/pdf", "application/x-pdf")
OFFICE_TYPES = (
    "application/vnd.openxmlformats-officedocument.",
    "application/vnd.oasis.opendocument.text",
    "application/epub",
)
OFFICE_EXTENSIONS = (".docx", ".pptx", ".xlsx", ".odt", ".epub")
UNTYPED = (
    "application/octet-stream",
    "binary/octet-stream",
    "application/download",
    "application/force-download",
)
TEXT_TYPES = ("text/", "application/json", "application/xml", "application/javascript")
TEXT_FIELDS = frozenset({"text", "markdown", "chunks"})

# For each tag the scanner may search all open elements, so its worst time grows with tags * tags and
# with tags * bytes. At these limits that is about half a second, and ordinary pages are below them.
_QUICK_BYTES = 3_000_000
_QUICK_BYTES_OF_STYLES, _QUICK_BYTES_OF_TEXT = 300_000, 100_000  # these are read token by token
_QUICK_TAGS = 25_000
_QUICK_TAGS_TIMES_BYTES = 12e9
_MOST_PASSES = 5
_SHORTEST_TAG = len("<b>")


@dataclass(frozen=True, slots=True)
class Wanted:
    fields: tuple[str, ...] = ()  # of Page; those that do not come from the body are ignored
    agents: frozenset[str] = frozenset()  # the names that we answer to in meta robots
    select: str | None = None
    anchor_texts: bool = False
    references: bool = False
    exclude: str | None = None
    selectors: tuple[Selector, ...] = ()  # from selectors.parse_selectors
    documents: tuple[str, ...] = ()  # "pdf" and "office"
    chunk_size: int = 2000
    sketch: bool = False
    as_target: bool = False  # ids and is_not_found, for the audit
    notices: bool = False  # is_not_found and is_outage
    feeds: bool = False
    scripted: bool = False

    @property
    def needs_texts(self) -> bool:
        return self.anchor_texts or "links" in self.fields

    @property
    def needs_content(self) -> bool:
        return not TEXT_FIELDS.isdisjoint(self.fields)

    @property
    def needs_tree(self) -> bool:
        return self.needs_content or bool(self.selectors) or self.sketch


@dataclass(slots=True)
class Document:
    """Plain values, which can come from another process."""

    base_url: str
    encoding: str | None = None  # None unless the body is text
    is_html: bool = False
    hrefs: list[str] = field(default_factory=list)
    texts: list[str] | None = None  # the anchor text of each href, if wanted
    references: list[Reference] = field(default_factory=list)  # if wanted
    directives: set[str] = field(default_factory=set)  # of meta robots and X-Robots-Tag
    refresh: tuple[float, str] | None = None  # the delay and the href
    frame: str | None = None  # the href of a frame that is all that the page shows
    referrer_policy: str | None = None
    no_referrer: frozenset[str] = frozenset()  # the hrefs of anchors that ask for no Referer
    scripted: Scripted | None = None  # if wanted
    actions: list[tuple[str, str]] = field(default_factory=list)  # URL and text, taken out of ``hrefs``
    challenge: str | None = None  # whose challenge this is; then no content is read
    is_shell: bool = False
    fields: dict[str, Any] = field(default_factory=dict)  # of Page, but for html
    select_matched: bool | None = None  # None unless ``select`` was tried
    tdm_reservations: list[str] = field(default_factory=list)  # of its meta tags
    canonical: str = ""  # the href
    sketch: Sketch | None = None
    ids: frozenset[str] = frozenset()
    is_not_found: bool = False
    is_outage: bool = False  # it only says that the site is down
    lacks: str | None = None  # what a browser could not get of it
    feeds: list[str] = field(default_factory=list)
    cut: markup.Cut = field(default_factory=Counter)

    @property
    def base(self) -> Base:
        return Base(self.base_url, self.encoding or "utf-8")


def read(url: str, headers: Headers, body: bytes, wanted: Wanted) -> Document:
    """Read the body of a successful response. Raise FetchError for a file that gives no text."""
    return finish(read_in_steps(url, headers, body, wanted))


def read_in_steps(url: str, headers: Headers, body: bytes, wanted: Wanted) -> Steps[Document]:
    kind = _kind(headers, body, wanted)
    document = Document(url, is_html=kind == "html", challenge=challenges.in_headers(200, headers))
    if kind == "html":
        yield from _read_page(document, url, headers, body, wanted)
        return document
    document.directives = directives.robots_directives(headers, [], wanted.agents)
    document.referrer_policy = directives.referrer_policy(headers, [])
    if "links" in wanted.fields:
        document.fields["links"] = []
    if kind in ("pdf", "office"):
        from larbinpack.extract import files

        document.fields |= files.read(body, kind, document.cut)
    elif kind != "binary":
        document.encoding = encoding = _encoding(url, headers, body)
        if kind == "css" and wanted.references:
            from larbinpack.extract import references

            _keep_references(document, references.in_stylesheet(text_of(body, encoding)))
        if wanted.needs_content:
            _read_text(document, url, header(headers, b"Content-Type"), text_of(body, encoding), wanted)
        document.refresh = directives.soonest_refresh(url, headers, None)
    if "chunks" in wanted.fields and "markdown" in document.fields:
        document.fields["chunks"] = chunks_of(document.fields["markdown"], wanted.chunk_size, url, {})
    return document


def _read_text(document: Document, url: str, content_type: str, text: str, wanted: Wanted) -> None:
    document.fields["text"] = document.fields["markdown"] = text
    if text_files.is_markdown(url, content_type):
        title, links = text_files.title_and_links(text)
        document.fields["title"] = title and markup.shortened(title, markup.MAX_TITLE, document.cut, "titles")
        if len(links) > markup.MAX_LINKS:
            document.cut["links"] += len(links) - markup.MAX_LINKS
        document.hrefs = [href for href, _ in links[: markup.MAX_LINKS]]
        document.texts = [text for _, text in links[: markup.MAX_LINKS]]
        if "links" in wanted.fields:
            document.fields["links"] = _links(document)


def is_quick(headers: Headers, body: bytes, wanted: Wanted) -> bool:
    """Whether ``read`` is sure to take little time and memory, whatever the markup."""
    kind, size = _kind(headers, body, wanted), len(body)
    if kind == "binary":
        return True
    if kind in ("pdf", "office") or size > _QUICK_BYTES:
        return False
    if wanted.references and size > _QUICK_BYTES_OF_STYLES:
        return False
    if kind != "html":
        return size < _QUICK_BYTES_OF_TEXT or not wanted.needs_content
    if wanted.needs_tree:  # a tree can be far larger than its page
        return False
    is_detailed = wanted.needs_texts or wanted.references or not metadata.FIELDS.isdisjoint(wanted.fields)
    most = min(_QUICK_TAGS, _QUICK_TAGS_TIMES_BYTES / (size + 1))
    if is_detailed or wanted.as_target or wanted.notices:
        if size > _QUICK_BYTES / 2:
            return False
        most /= _MOST_PASSES
    return size <= most * _SHORTEST_TAG or markup.tags_in(body) <= most


def text_of(body: bytes, encoding: str) -> str:
    bom = bom_encoding(body)
    return decode(body[bom[1] :], bom[0]) if bom else decode(body, encoding)


def _kind(headers: Headers, body: bytes, wanted: Wanted) -> str:
    content_type = header(headers, b"Content-Type").lower()
    if "pdf" in wanted.documents:
        is_labelled = "/pdf" in content_type or "/x-pdf" in content_type
        if body.startswith(b"%PDF-") or (is_labelled and body[:1024].lstrip()[:1] != b"<"):
            return "pdf"
        if is_labelled:  # such as a login page in its place
            return "html"
    if "office" in wanted.documents and (body.startswith(b"PK\3\4") or content_type.startswith(OFFICE_TYPES)):
        return "html" if body[:1024].lstrip()[:1] == b"<" else "office"
    if content_type.startswith(UNTYPED) and wanted.needs_content and b"\0" not in body[:1024]:
        return "text"
    if content_type.startswith(HTML_TYPES) or not (content_type or b"\0" in body[:1024]):
        return "html"
    if content_type.startswith("text/css"):
        return "css"
    return "text" if content_type.startswith(TEXT_TYPES) or "+xml" in content_type else "binary"


_charset_in = lru_cache(maxsize=64)(http_content_type_encoding)


def _encoding(url: str, headers: Headers, body: bytes) -> str:
    return frostwork.detect_encoding(body, _charset_in(header(headers, b"Content-Type")), url=url).lower()


def _read_page(document: Document, url: str, headers: Headers, body: bytes, wanted: Wanted) -> Steps[None]:
    document.encoding = encoding = _encoding(url, headers, body)
    html = text_of(body, encoding) if wanted.needs_tree else ""
    content = _content_of(html, url, headers, wanted) if wanted.needs_content else None
    tree = content.source if content else None
    found = markup.scan(url, body, encoding, wanted.agents, wanted.needs_texts, document.cut, tree)
    document.base_url, document.hrefs, document.texts = found.base_url, found.hrefs, found.texts
    document.directives = directives.robots_directives(headers, found.directives, wanted.agents)
    document.refresh = directives.soonest_refresh(url, headers, found.refresh)
    document.referrer_policy = directives.referrer_policy(headers, found.referrer_policies)
    document.no_referrer = frozenset(found.no_referrer)
    document.fields["title"], document.tdm_reservations = found.title, found.tdm_reservations
    if len(found.hrefs) == 1 and not document.refresh and sparse.is_one_frame(body, encoding):
        document.frame = found.hrefs[0]
    if len(found.hrefs) <= sparse.MAX_LINKS and (
        found.refresh or sparse.is_interactive(body) or challenges.has_title_of_challenge(found.title or "")
    ):
        _read_sparse_page(document, url, body, encoding)
    if document.challenge:
        return

    if "links" in wanted.fields:
        document.fields["links"] = _links(document)
    unnamed = found.alternates + (markup.embedded(body, encoding) if wanted.documents else [])
    document.hrefs += unnamed
    if document.texts is not None:
        document.texts += [""] * len(unnamed)
    document.canonical = canonical = directives.canonical_href(headers, found.canonicals)
    if not metadata.FIELDS.isdisjoint(wanted.fields):
        document.fields |= metadata.read(document.base, headers, body, encoding, canonical, document.cut)
    if wanted.references:
        from larbinpack.extract import references

        _keep_references(document, references.in_page(body, encoding))
    if wanted.scripted:
        document.scripted = scripted_links(body, encoding)
    if wanted.as_target or wanted.notices or wanted.feeds:
        from larbinpack.extract import targets

        document.ids, document.is_not_found, document.is_outage, document.feeds = targets.read(
            body, encoding, found.title, with_ids=wanted.as_target
        )
    if content:
        yield from content.find()
        _read_content(document, url, content, wanted)
    if wanted.selectors:
        from larbinpack.extract.selectors import select

        document.fields |= select(html, wanted.selectors)
    if wanted.sketch:
        from larbinpack.seen.near import Sketch

        document.sketch = Sketch.of(html)


def _read_sparse_page(document: Document, url: str, body: bytes, encoding: str) -> None:
    if page := sparse.look_at(body, encoding):
        document.challenge = document.challenge or challenges.in_page(200, page)
        if document.challenge:
            document.refresh = None
        else:
            document.refresh = document.refresh or sparse.forward_of(page, url, body, encoding)
            document.is_shell = not document.refresh and sparse.is_shell(page)


def _content_of(html: str, url: str, headers: Headers, wanted: Wanted) -> Content:
    from larbinpack.extract.content import Content

    xhtml, with_anchors = "xhtml" in header(headers, b"Content-Type").lower(), "chunks" in wanted.fields
    return Content(html, url, wanted.select, wanted.exclude, xhtml=xhtml, with_anchors=with_anchors)


def _read_content(document: Document, url: str, content: Content, wanted: Wanted) -> None:
    document.fields |= {
        name: getattr(content, name) for name in ("text", "markdown") if name in wanted.fields
    }
    if "chunks" in wanted.fields:
        document.fields["chunks"] = chunks_of(content.markdown, wanted.chunk_size, url, content.anchors)
    document.is_shell = document.is_shell or (content.is_shell and not document.refresh)
    document.select_matched = content.matched if wanted.select else None


def _keep_references(document: Document, references: list[Reference]) -> None:
    if "base" in document.cut:
        document.references = [each for each in references if markup.needs_no_base_path(each.href)]
    else:
        document.references = references[:]
    del document.references[markup.MAX_LINKS :]
    if lost := len(references) - len(document.references):
        document.cut["references"] += lost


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
