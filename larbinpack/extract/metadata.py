"""What a page says about itself, in meta tags, Open Graph and JSON-LD."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import frostwork

from larbinpack.extract import jsonld
from larbinpack.extract.dates import iso_date
from larbinpack.extract.directives import Headers, header
from larbinpack.extract.jsonld import Node
from larbinpack.extract.markup import Cut, tidy
from larbinpack.urls.parse import Base

FIELDS = frozenset({"description", "lang", "canonical", "author", "published", "modified", "jsonld"})

# The names of the meta tags that give each field, best first.
_META_NAMES = {
    "description": ("description", "og:description", "twitter:description", "dc.description"),
    "lang": ("content-language", "dc.language", "og:locale"),
    "canonical": ("og:url",),
    "author": ("author", "citation_author", "dc.creator", "dcterms.creator", "article:author"),
    "published": (
        "article:published_time",
        "datepublished",
        "citation_publication_date",
        "citation_date",
        "dcterms.issued",
        "dc.date.issued",
        "dcterms.created",
        "dc.date",
        "pubdate",
        "date",
    ),
    "modified": ("article:modified_time", "og:updated_time", "datemodified", "dcterms.modified"),
}
# JSON-LD about these is not about the page that carries it.
_OTHER_THINGS = re.compile(
    "Organization|WebSite|Person|Breadcrumb|ImageObject|Comment|Navigation|Review'?]?$"
)


def read(base: Base, headers: Headers, body: bytes, encoding: str, named: str, cut: Cut) -> dict[str, Any]:
    """``named`` is the href that it names as canonical, if any."""
    found = _plan().extract(body, encoding).to_dict()
    tags: dict[str, list[str]] = {}
    for tag in found["meta"]:
        if content := tidy(tag.pop("content") or ""):
            for name in {name.strip().lower() for name in tag.values() if name}:
                tags.setdefault(name, []).append(content)
    meta = {field: [tags[name][0] for name in names if name in tags] for field, names in _META_NAMES.items()}
    blocks = jsonld.blocks_in(found["jsonld"], cut)
    nodes = jsonld.nodes_of(blocks)
    own = [node for node in nodes if not _OTHER_THINGS.search(str(node.get("@type")))]
    own.sort(key=lambda node: not re.search("Article|Posting|Recipe", str(node.get("@type"))))

    def stated(key: str) -> list[str]:
        return [jsonld.text_of(node.get(key)) for node in own]

    canonical = _first([named, *meta["canonical"]])
    lang = _first([*map(tidy, found["lang"]), *meta["lang"], header(headers, b"Content-Language")])
    lang = lang and lang.partition(",")[0].strip().replace("_", "-")
    return {
        "description": _first([*meta["description"], *stated("description")]),
        "lang": lang,
        "canonical": canonical and base.resolve(canonical),
        "author": _first([*_authors(own, nodes), *(_names(tags.get(n, ())) for n in _META_NAMES["author"])]),
        "published": iso_date([*stated("datePublished"), *meta["published"], *found["published"][:1]], lang),
        "modified": iso_date([*stated("dateModified"), *meta["modified"], *found["modified"][:1]], lang),
        "jsonld": blocks,
    }


@cache
def _plan() -> frostwork.Page:
    attributes = ("name", "property", "itemprop", "http-equiv", "content")
    return (
        frostwork.Page()
        .many("meta", "meta[content]", {name: f"::attr({name})" for name in attributes})
        .field_all("jsonld", f"{jsonld.SCRIPT}::text")
        .field_all("lang", r"html::attr(lang), html::attr(xml\:lang)")
        .field_all(
            "published",
            "time:is([itemprop~=datePublished], .published, .dt-published, [pubdate])::attr(datetime)",
        )
        .field_all("modified", "time:is([itemprop~=dateModified], .updated, .dt-updated)::attr(datetime)")
    )


def _authors(own: list[Node], nodes: list[Node]) -> list[str]:
    """The authors of the first node that has any. They may be given by reference."""
    known = {
        str(node["@id"]): jsonld.text_of(node["name"]) for node in nodes if "@id" in node and "name" in node
    }

    def name_of(author: Any) -> str:
        if isinstance(author, dict):
            return jsonld.text_of(author.get("name")) or known.get(str(author.get("@id")), "")
        return jsonld.text_of(author)

    authors: Any = next((node["author"] for node in own if node.get("author")), [])
    return [_names(map(name_of, jsonld.listed(authors)[: jsonld.MAX_NODES]))]


def _names(names: Iterable[str]) -> str:
    """Open Graph gives the address of a profile instead."""
    return ", ".join(
        name for name in dict.fromkeys(names) if name and not name.startswith(("http:", "https:"))
    )


def _first(values: Iterable[str]) -> str | None:
    return next(filter(None, values), None)
