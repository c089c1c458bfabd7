"""Read from a page, in one pass and without building a tree, what a crawler needs of it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, NamedTuple

import frostwork
from scrapy.http import Response, TextResponse

from larbinpack.urls.parse import Base, normalize

LINKS = {"a": "href", "area": "href", "frame": "src", "iframe": "src"}
RESOURCES = {
    "image": ("img", "src"),
    "script": ("script", "src"),
    "stylesheet": ("link[rel~=stylesheet i]", "href"),
}
_AGENT_PREFIX = re.compile(r"\s*([\w-]+)\s*:")
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")


class Markup(NamedTuple):
    base: Base
    base_url: str
    title: str | None
    hrefs: list[str]
    texts: list[str] | None  # the anchor text of each href, if asked for
    resources: list[tuple[str, str, str]]  # kind, href and text, if asked for
    directives: list[str]  # of <meta name="robots">
    refresh: tuple[float, str] | None

    def add_link(self, href: str, text: str) -> None:
        self.hrefs.append(href)
        if self.texts is not None:
            self.texts.append(text)


class Reader:
    def __init__(self, agents: frozenset[str], *, texts: bool = False, resources: bool = False) -> None:
        self._texts, self._resources = texts, resources
        self._plan = _plan(tuple(sorted(agents)), texts, resources)

    def read(self, response: TextResponse) -> Markup:
        values, base_url, refresh = _scan(self._plan, response)
        texts = None
        if self._texts:
            anchors = [anchor for anchor in values["anchors"] if anchor["href"] is not None]
            hrefs = [anchor["href"] for anchor in anchors] + values["frames"]
            texts = [*map(_anchor_text, anchors), *[""] * len(values["frames"])]
        else:
            hrefs = values["hrefs"]
        resources = [
            (kind, tag["href"], tidy(tag["alt"] or ""))
            for kind in (RESOURCES if self._resources else ())
            for tag in values[kind]
            if tag["href"]
        ]
        title = values["title"]
        return Markup(
            Base(base_url, response.encoding),
            base_url,
            title and tidy(title),
            hrefs,
            texts,
            resources,
            values["robots"],
            refresh and (refresh.delay, refresh.url),
        )


def anchors_on(response: TextResponse, *, details: bool) -> tuple[Base, str, list[str], list[dict[str, Any]]]:
    """The base, its URL, the href of each a and area, and if asked for, the ``text`` and ``rel`` of each."""
    values, base_url, _ = _scan(_ANCHORS if details else _HREFS, response)
    anchors = [anchor for anchor in values.get("anchors", ()) if anchor["href"] is not None]
    hrefs = [anchor["href"] for anchor in anchors] if details else values["hrefs"]
    return Base(base_url, response.encoding), base_url, hrefs, anchors


def _scan(
    plan: frostwork.Page, response: TextResponse
) -> tuple[dict[str, Any], str, frostwork.MetaRefresh | None]:
    encoding = frostwork.resolve_label(response.encoding)
    found, navigation = plan.extract_with_navigation(
        response.body if encoding else response.text, response.url, encoding
    )
    base_url = normalize(navigation.base_url or "") or normalize(response.url) or "http://invalid/"
    return found.to_dict(), base_url, navigation.meta_refresh


_HREFS = frostwork.Page().field_all("hrefs", "a::attr(href), area::attr(href)")
_ANCHORS = frostwork.Page().many(
    "anchors", ":is(a, area)", {"href": "::attr(href)", "text": ("::text", "join", ""), "rel": "::attr(rel)"}
)


@cache
def _plan(agents: tuple[str, ...], texts: bool, resources: bool) -> frostwork.Page:
    names = [name for name in ("robots", *agents) if name.replace("-", "_").isidentifier()][:12]
    plan = frostwork.Page().field("title", "title::text")
    plan = plan.field_all("robots", ", ".join(f'meta[name="{name}" i]::attr(content)' for name in names))
    if texts:
        parts: Any = {"href": "::attr(href)", "text": ("::text", "join", ""), "alt": "::attr(alt)"}
        plan = plan.many("anchors", ":is(a, area)", parts).field_all(
            "frames", "frame::attr(src), iframe::attr(src)"
        )
    else:
        plan = plan.field_all("hrefs", ", ".join(f"{tag}::attr({name})" for tag, name in LINKS.items()))
    if resources:
        for kind, (selector, name) in RESOURCES.items():
            plan = plan.many(kind, selector, {"href": f"::attr({name})", "alt": "::attr(alt)"})
    return plan


def _anchor_text(anchor: dict[str, Any]) -> str:
    return tidy(anchor["text"]) or tidy(anchor["alt"] or "")


def tidy(text: str) -> str:
    return " ".join(text.split())


def robots_directives(response: Response, in_page: list[str], agents: frozenset[str]) -> set[str]:
    """What meta robots and X-Robots-Tag say to us, with ``none`` spelled out."""
    lines = list(in_page)
    for value in response.headers.getlist(b"X-Robots-Tag"):
        line = value.decode("latin-1").lower()
        addressee = _AGENT_PREFIX.match(line)
        if not addressee or addressee[1].startswith(_DIRECTIVES_WITH_VALUES):
            lines.append(line)
        elif addressee[1] in agents:
            lines.append(line[addressee.end() :])
    words = {word for line in lines for word in re.split(r"[\s,;]+", re.sub(r":\s*", ":", line.lower()))}
    return words | {"noindex", "nofollow"} if "none" in words else words
