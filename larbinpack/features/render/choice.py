"""Which pages ``render=auto`` gives to the browser.

The plain answer decides at first. What rendering then adds, or fails to add, counts for the other
pages of the same section: a host and the first folder of the path.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from larbinpack.extract.amount import amount_in
from larbinpack.extract.document import Document
from larbinpack.extract.sparse import MOUNT_IDS
from larbinpack.plumbing import clear_if_full
from larbinpack.urls.parse import split

PATIENCE = 3  # renderings in a row that add nothing, before a section is left alone
LOOK_AGAIN_EVERY = 20  # doubtful pages of such a section
MAX_SECTIONS = 20_000
_QUICK_TO_SEARCH = 16 << 10
_MANY_PARAGRAPHS = 12
_LITTLE_TEXT = 250  # characters, outside menus
_LITTLE_TEXT_BESIDE_AN_APP = 1500

_SAYS_LOADING = rb"\s*+(?:<[^<>]{0,200}+>\s*+){0,4}?(?:loading|please wait)[^<]{0,30}+<"
_NOTHING = rb"(?:\s++|<!--[^>]{0,200}+>|<noscript>.{0,400}?</noscript>){0,6}+</"
_APP_ID = rb"""\sid=["']?(?:%b|svelte|(?:react|vue)[\w-]{0,12})["'\s>]""" % "|".join(MOUNT_IDS).encode()
_APP = rb"<(?:app-root|main|\w++(?=[^<>]{0,200}?(?:%b|\s(?:ng|ui)-view)))\b[^<>]{0,400}+>" % _APP_ID
_has_empty_app = re.compile(
    rb"%b(?:%b|%b)" % (_APP, _NOTHING, _SAYS_LOADING), re.IGNORECASE | re.DOTALL
).search
_NAMED = rb"""\s(?:id=|data-|class=["']?[^"'<>]{0,100}?(?:content|list|result|product|item|post|grid|load))"""
_BOX = (
    rb"<(?:article|tbody|\w++-[\w-]++|(?:div|section|ul|ol|table|p)(?=[^<>]{0,200}?%b))\b[^<>]{0,400}+>"
    % _NAMED
)
_has_gap = re.compile(
    rb"%b(?:%b|%b)" % (_BOX, _NOTHING, _SAYS_LOADING)
    + rb"|>\s*+(?:loading[^<]{0,30}+<|\{\{)|document\.(?:write|body\.append)|\.innerHTML",
    re.IGNORECASE | re.DOTALL,
).search


class Look(Enum):
    """What a plain answer looks like."""

    WHOLE = auto()
    DOUBTFUL = auto()  # little text, and a place that a script may fill
    APP = auto()  # the place where an application would start is empty


@dataclass(slots=True)
class _Section:
    has_gained: bool = False
    misses: int = 0  # renderings in a row that added nothing
    passed_over: int = 0


class RenderChoice:
    def __init__(self) -> None:
        self._sections: dict[str, _Section] = {}
        self._poorest: dict[tuple[str, int], tuple[int, int]] = {}

    def needs_browser(self, url: str, body: bytes, document: Document) -> bool:
        if document.is_shell:
            return True
        section = self._sections.get(name := _section_of(url))
        if section and section.has_gained and section.misses < PATIENCE:
            return has_scripts(body)
        look = self._look_at(name, body, len(document.hrefs))
        if look is Look.DOUBTFUL and section and not section.has_gained and section.misses >= PATIENCE:
            section.passed_over += 1
            return section.passed_over % LOOK_AGAIN_EVERY == 0
        return look is not Look.WHOLE

    def learn(self, url: str, plain: bytes, rendered: bytes) -> bool:
        """Whether rendering added anything."""
        name = _section_of(url)
        section = self._sections[name] = self._sections.pop(name, _Section())
        if len(self._sections) > MAX_SECTIONS:
            del self._sections[next(iter(self._sections))]
        if gained := has_gained(plain, rendered):
            section.has_gained, section.misses = True, 0
        else:
            section.misses += 1
        return gained

    def _look_at(self, section: str, body: bytes, links: int) -> Look:
        """A template without its content is poorer than with it. So a large page is searched only if it
        has fewer links, or as many and fewer bytes, than each whole page of its section and kind."""
        if len(body) < _QUICK_TO_SEARCH:
            return look_of(body)
        kind, links_and_bytes = (section, links.bit_length()), (links, len(body))
        if kind in self._poorest and links_and_bytes >= self._poorest[kind]:
            return Look.WHOLE
        if (look := look_of(body)) is Look.WHOLE:
            clear_if_full(self._poorest, MAX_SECTIONS)
            self._poorest[kind] = links_and_bytes
        return look


def look_of(body: bytes) -> Look:
    """The cheapest tests come first."""
    if not has_scripts(body) or _has_many_paragraphs(body) or not (amount := amount_in(body)):
        return Look.WHOLE
    if amount.text < _LITTLE_TEXT_BESIDE_AN_APP and _has_empty_app(body):
        return Look.APP
    return Look.DOUBTFUL if amount.text < _LITTLE_TEXT and _has_gap(body) else Look.WHOLE


def has_scripts(body: bytes) -> bool:
    return b"<script" in body or b"<SCRIPT" in body


def _has_many_paragraphs(body: bytes) -> bool:
    at = 0
    for _ in range(_MANY_PARAGRAPHS):
        at = body.find(b"</p>", at) + 1
        if not at:
            return False
    return True


def has_gained(plain: bytes, rendered: bytes) -> bool:
    """By a fifth, so that a cookie banner on a whole page is no gain."""
    before, after = amount_in(plain), amount_in(rendered)
    if not (before and after):
        return len(rendered) > 1.2 * len(plain)
    return after.text > 1.2 * before.text or after.links > 1.2 * before.links


def _section_of(url: str) -> str:
    origin, path = split(url.partition("#")[0].partition("?")[0])
    return origin + path[: path.find("/", 1) + 1]
