"""Read from a page, in one pass and without building a tree, what a crawler needs of it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple

import frostwork

from larbinpack.urls.parse import normalize

LINKS = {"a": "href", "area": "href", "frame": "src", "iframe": "src"}
REFERENCES = {
    "image": ("img", "src"),
    "script": ("script", "src"),
    "stylesheet": ("link[rel~=stylesheet i]", "href"),
}
_AGENT_PREFIX = re.compile(r"\s*([\w-]+)\s*:")
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")


class Markup(NamedTuple):
    base_url: str
    title: str | None
    hrefs: list[str]
    texts: list[str] | None
    references: list[tuple[str, str, str]]
    directives: list[str]  # of <meta name="robots">
    refresh: tuple[float, str] | None


def scan(
    url: str, body: bytes, encoding: str | None, agents: frozenset[str], texts: bool, references: bool
) -> Markup:
    values, base_url, refresh = _scan(_plan(agents, texts, references), url, body, encoding)
    anchor_texts = None
    if texts:
        anchors = [anchor for anchor in values["anchors"] if anchor["href"] is not None]
        hrefs = [anchor["href"] for anchor in anchors] + values["frames"]
        anchor_texts = [*map(_anchor_text, anchors), *("" for _ in values["frames"])]
    else:
        hrefs = values["hrefs"]
    tags = [(kind, tag) for kind in REFERENCES for tag in values.get(kind, ()) if tag["href"]]
    return Markup(
        base_url,
        values["title"] and tidy(values["title"]),
        hrefs,
        anchor_texts,
        [(kind, tag["href"], tidy(tag["alt"] or "")) for kind, tag in tags],
        values["robots"],
        refresh and (refresh.delay, refresh.url),
    )


def anchors_on(
    url: str, html: bytes | str, encoding: str | None, *, details: bool
) -> tuple[str, list[str], list[dict[str, Any]]]:
    """The base URL, the href of each a and area, and if asked for, the ``text`` and ``rel`` of each."""
    values, base_url, _ = _scan(_ANCHORS if details else _HREFS, url, html, encoding)
    anchors = [anchor for anchor in values.get("anchors", ()) if anchor["href"] is not None]
    return base_url, [anchor["href"] for anchor in anchors] if details else values["hrefs"], anchors


def _scan(
    plan: frostwork.Page, url: str, html: bytes | str, encoding: str | None
) -> tuple[dict[str, Any], str, frostwork.MetaRefresh | None]:
    found, navigation = plan.extract_with_navigation(html, url, encoding)
    base_url = normalize(navigation.base_url or "") or normalize(url) or "http://invalid/"
    return found.to_dict(), base_url, navigation.meta_refresh


_HREFS = frostwork.Page().field_all("hrefs", "a::attr(href), area::attr(href)")
_ANCHORS = frostwork.Page().many(
    "anchors", ":is(a, area)", {"href": "::attr(href)", "text": ("::text", "join", ""), "rel": "::attr(rel)"}
)


@cache
def _plan(agents: frozenset[str], texts: bool, references: bool) -> frostwork.Page:
    names = [name for name in ("robots", *sorted(agents)) if name.replace("-", "_").isidentifier()][:12]
    plan = frostwork.Page().field("title", "title::text")
    plan = plan.field_all("robots", ", ".join(f'meta[name="{name}" i]::attr(content)' for name in names))
    if texts:
        parts: Any = {"href": "::attr(href)", "text": ("::text", "join", ""), "alt": "::attr(alt)"}
        plan = plan.many("anchors", ":is(a, area)", parts).field_all(
            "frames", "frame::attr(src), iframe::attr(src)"
        )
    else:
        plan = plan.field_all("hrefs", ", ".join(f"{tag}::attr({name})" for tag, name in LINKS.items()))
    if references:
        for kind, (selector, name) in REFERENCES.items():
            plan = plan.many(kind, selector, {"href": f"::attr({name})", "alt": "::attr(alt)"})
    return plan


def _anchor_text(anchor: dict[str, Any]) -> str:
    return tidy(anchor["text"]) or tidy(anchor["alt"] or "")


def tidy(text: str) -> str:
    return " ".join(text.split())


def robots_directives(in_headers: list[bytes], in_page: list[str], agents: frozenset[str]) -> set[str]:
    """What meta robots and X-Robots-Tag say to us, with ``none`` spelled out."""
    lines = list(in_page)
    for value in in_headers:
        line = value.decode("latin-1").lower()
        addressee = _AGENT_PREFIX.match(line)
        if not addressee or addressee[1].startswith(_DIRECTIVES_WITH_VALUES):
            lines.append(line)
        elif addressee[1] in agents:
            lines.append(line[addressee.end() :])
    words = {word for line in lines for word in re.split(r"[\s,;]+", re.sub(r":\s*", ":", line.lower()))}
    return words | {"noindex", "nofollow"} if "none" in words else words
