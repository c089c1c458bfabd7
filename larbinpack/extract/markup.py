"""Read from a page what every crawl needs of it: in one pass, unless there is a tree to look it up in."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import frostwork
import stringzilla

from larbinpack.urls.parse import normalize, split

if TYPE_CHECKING:
    from turbohtml import Document as Tree

MAX_BASE = 2083  # Scrapy's default for the length of a URL
MAX_LINKS = 50_000
MAX_ANCHOR_TEXT = 1000
MAX_TITLE = 2000

# What a template holds is not in the page, unless the template is a shadow root.
TEMPLATE = "template:not([shadowrootmode])"
_LINKS = {"href": ("a", "area"), "src": ("frame", "iframe")}
_LINKS_BESIDE_FRAMES = 10
_NO_REFERRER = "a:is([rel~=noreferrer i], [referrerpolicy=no-referrer i])"
HIDDEN_FORM = 'form:is([hidden], [style*="display:none"], [style*="display: none"])'  # for password managers
_OTHER_NAMES = "[name=tdm-reservation i], [name=referrer i]"
_RELATIONS = "[rel~=next i], [rel~=canonical i], [hreflang]"
MASKED_EMAIL = "/cdn-cgi/l/email-protection"  # Cloudflare's script turns it into a mailto
needs_no_base_path = re.compile(r"\s*(?:/|[a-z][a-z\d+.-]*:)", re.IGNORECASE).match

T = TypeVar("T")
Cut = Counter[str]  # how many of each thing were shortened or left out


class Markup(NamedTuple):
    base_url: str
    title: str | None
    hrefs: list[str]  # of anchors and frames
    texts: list[str] | None
    alternates: list[str]  # the next page, and this one in other languages
    no_referrer: list[str]
    directives: list[str]  # of <meta name="robots">
    referrer_policies: list[str]
    refresh: tuple[float, str] | None
    canonicals: list[str]
    tdm_reservations: list[str]


def scan(
    url: str, body: bytes, encoding: str, agents: frozenset[str], texts: bool, cut: Cut, tree: Tree | None
) -> Markup:
    plan, notes, note_selectors = _plans(agents, texts)
    if tree is None or texts or not _is_plain(tree):
        values, base_url, refresh = _scan(plan, url, body, encoding)
    else:
        values, base_url, refresh = _look_up(tree, note_selectors), _base_url(None, url), None
    said = notes.extract("".join(values["notes"])).to_dict() if values["notes"] else defaultdict(list)
    hrefs, anchor_texts = without(values["hrefs"], values["inert_hrefs"]), None
    alternates = said["alternates"][:MAX_LINKS]
    if texts:
        anchors = _anchors(body, encoding, values["deep_anchor"] is not None, cut)
        anchors += [(href, "") for href in without(hrefs, [href for href, _ in anchors])]
        hrefs, anchor_texts = [href for href, _ in anchors], [text for _, text in anchors]

    if MASKED_EMAIL in " ".join(hrefs):
        kept = [at for at, href in enumerate(hrefs) if MASKED_EMAIL not in href]
        hrefs, anchor_texts = _only(kept, hrefs, anchor_texts)

    has_long_base = len(base_url) > max(MAX_BASE, len(url))
    if has_long_base:
        cut["base"] += 1
        base_url = split(base_url)[0] + "/" if base_url.index("/", 8) < MAX_BASE else url
        alternates = list(filter(needs_no_base_path, alternates))
    if has_long_base or len(hrefs) > MAX_LINKS:
        hrefs, anchor_texts = _only(_places_kept(hrefs, has_long_base, cut), hrefs, anchor_texts)

    titles = without(values["titles"], values["inner_titles"])
    return Markup(
        base_url,
        shortened(titles[0], MAX_TITLE, cut, "titles") if titles else None,
        hrefs,
        anchor_texts,
        alternates,
        values["no_referrer"],
        said["robots"],
        said["referrer"],
        refresh and (refresh.delay, refresh.url),
        said["canonicals"],
        said["tdm"],
    )


def anchors_on(
    url: str, html: bytes | str, encoding: str | None, *, details: bool
) -> tuple[str, list[str], list[dict[str, Any]]]:
    """The base URL, the href of each a and area, and if asked for, the ``text`` and ``rel`` of each.

    These are the links that Scrapy's LinkExtractor sees, so those in templates are among them.
    """
    values, base_url, _ = _scan(_ANCHORS if details else _HREFS, url, html, encoding)
    anchors = [anchor for anchor in values.get("anchors", ()) if anchor["href"] is not None]
    return base_url, [anchor["href"] for anchor in anchors] if details else values["hrefs"], anchors


def embedded(body: bytes, encoding: str) -> list[str]:
    """The files that a page shows within itself."""
    found: list[str] = _EMBEDDED.extract(body, encoding).to_dict()["sources"]
    return found[:MAX_LINKS]


def tags_in(body: bytes) -> int:
    """At most. This counts several times faster than ``bytes.count``."""
    return int(stringzilla.count(body, b"<"))


def tidy(text: str) -> str:
    return " ".join(text.split())


def shortened(text: str, limit: int, cut: Cut, name: str) -> str:
    text = tidy(text)
    if len(text) > limit:
        cut[name] += 1
    return text[:limit]


def without(values: list[T], unwanted: list[T]) -> list[T]:
    """Take each unwanted value out once. The scanner has no selector for "not inside"."""
    if not unwanted:
        return values
    left, kept = Counter(unwanted), []
    for value in values:
        if left.get(value):
            left[value] -= 1
        else:
            kept.append(value)
    return kept


def _scan(
    plan: frostwork.Page, url: str, html: bytes | str, encoding: str | None
) -> tuple[dict[str, Any], str, frostwork.MetaRefresh | None]:
    found, navigation = plan.extract_with_navigation(html, url, encoding)
    return found.to_dict(), _base_url(navigation.base_url, url), navigation.meta_refresh


def _base_url(declared: str | None, url: str) -> str:
    return normalize(declared or "") or normalize(url) or "http://invalid/"


def _is_plain(tree: Tree) -> bool:
    """The scanner knows the rules for a base and a refresh, and finds the frames of a broken frameset."""
    has_links = len(tree.select("a")) > _LINKS_BESIDE_FRAMES
    return has_links and not any(map(tree.select_one, ("base", "meta[http-equiv=refresh i]")))


def _look_up(tree: Tree, note_selectors: tuple[str, ...]) -> dict[str, Any]:
    """What the scan would find. A tree has an index of tags, which serves only one selector at a time."""

    def values(selector: str, name: str) -> list[str]:
        return [value for each in tree.select(selector) if (value := each.attr(name)) is not None]

    return {
        "hrefs": [href for name, tags in _LINKS.items() for tag in tags for href in values(tag, name)],
        "inert_hrefs": values(f"{TEMPLATE} a", "href") + values(f"{TEMPLATE} iframe", "src")
        if tree.select_one("template")
        else [],
        "no_referrer": values(_NO_REFERRER, "href"),
        "titles": [title.text for title in tree.select("title:not(svg *, :empty)")],
        "inner_titles": [],
        "notes": [note.html for selector in note_selectors for note in tree.select(selector)],
    }


_HREFS = frostwork.Page().field_all("hrefs", "a::attr(href), area::attr(href)")
_EMBEDDED = frostwork.Page().field_all("sources", "embed::attr(src), object::attr(data)")
_ANCHORS = frostwork.Page().many(
    "anchors", ":is(a, area)", {"href": "::attr(href)", "text": ("::text", "join", ""), "rel": "::attr(rel)"}
)


@cache
def _plans(agents: frozenset[str], texts: bool) -> tuple[frostwork.Page, frostwork.Page, tuple[str, ...]]:
    """One for a page, and one for the few ``meta`` and ``link`` tags that the first cuts out of it.

    Each selector is tried on each element, and adds about 3% to the scan.
    """
    names = [name for name in ("robots", *sorted(agents)) if name.replace("-", "_").isidentifier()][:12]
    named = ", ".join(f'[name="{name}" i]' for name in names)
    links = (f":is({', '.join(tags)})::attr({name})" for name, tags in _LINKS.items())
    note_selectors = f"meta:is({named}, {_OTHER_NAMES})", f"link:is({_RELATIONS})"
    plan = (
        frostwork.Page()
        .field_all("hrefs", ", ".join(links))
        .field_all("inert_hrefs", f"{TEMPLATE} a::attr(href), {TEMPLATE} iframe::attr(src)")
        .field_all("no_referrer", f"{_NO_REFERRER}::attr(href)")
        .field_all("titles", "title::text")
        .field_all("inner_titles", "svg title::text")
        .field_all("notes", ", ".join(note_selectors))
    )
    if texts:
        plan.field("deep_anchor", "[href] [href] [href] [href]::attr(href)")
    alternate = "link:is([rel~=next i], [hreflang][rel~=alternate i]):not([type*=rss], [type*=atom])"
    notes = (
        frostwork.Page()
        .field_all("alternates", f"{alternate}::attr(href)")
        .field_all("canonicals", "link[rel~=canonical i]::attr(href)")
        .field_all("robots", f"meta:is({named})::attr(content)")
        .field_all("tdm", "meta[name=tdm-reservation i]::attr(content)")
        .field_all("referrer", "meta[name=referrer i]::attr(content)")
    )
    return plan, notes, note_selectors


def _anchors(body: bytes, encoding: str, are_unclosed: bool, cut: Cut) -> list[tuple[str, str]]:
    def href_and_text(anchor: dict[str, Any]) -> tuple[str, str]:
        text = anchor["text"].strip() or anchor["alt"] or ""
        return anchor["href"], shortened(text, MAX_ANCHOR_TEXT, cut, "anchor_texts")

    found = _anchor_plan(are_unclosed).extract(body, encoding).to_dict()
    return without(list(map(href_and_text, found["all"])), list(map(href_and_text, found["inert"])))


@cache
def _anchor_plan(are_unclosed: bool) -> frostwork.Page:
    parts: Any = {"href": "./@href", "text": ("::text", "join", ""), "alt": "::attr(alt)"}
    if are_unclosed:  # each would hold the whole rest of the page
        parts |= {"text": ("./text()", "join", ""), "alt": "./@alt"}
    anchor = ":is(a, area)[href]"
    return frostwork.Page().many("all", anchor, parts).many("inert", f"{TEMPLATE} {anchor}", parts)


def _only(places: list[int], hrefs: list[str], texts: list[str] | None) -> tuple[list[str], list[str] | None]:
    return [hrefs[at] for at in places], texts and [texts[at] for at in places]


def _places_kept(hrefs: list[str], has_long_base: bool, cut: Cut) -> list[int]:
    """Where the first of each link stands, up to the limit. A long base makes relative links too long."""
    firsts: dict[str, int] = {}
    for at, href in enumerate(hrefs):
        firsts.setdefault(href, at)
    kept = [at for href, at in firsts.items() if not has_long_base or needs_no_base_path(href)]
    del kept[MAX_LINKS:]
    if len(kept) < len(firsts):
        cut["links"] += len(firsts) - len(kept)
    return kept
