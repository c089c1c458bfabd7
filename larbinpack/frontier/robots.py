"""robots.txt as RFC 9309 reads it, with Crawl-delay, Sitemap and Clean-param lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from itertools import compress
from string import ascii_letters, digits
from urllib.parse import quote

import frostwork
from w3lib.encoding import html_to_unicode

MAX_BYTES = 500 * 1024
MAX_REDIRECTS = 5
LIFETIME = 24 * 3600.0
MAX_CRAWL_DELAY = 365 * 24 * 3600.0

_LINE = re.compile(
    rb"[ \t]*(?:(?P<agent>user[ _-]?agent)|(?P<allow>allow)|(?P<disallow>dis?s?all?[oa]w)"
    rb"|(?P<delay>crawl[ _-]?delay)|(?P<sitemap>site-?map)|(?P<clean>clean-param))(?:[ \t]*:|[ \t]+)",
    re.IGNORECASE,
)
_TO_NORMALIZE = re.compile(rb"%[0-9a-fA-F]{2}|[^!-~]|[\"<>`{}|\\^$']")
_is_normal = re.compile(r"[\w./?=&~,;:@+!()-]*", re.ASCII).fullmatch
_UNRESERVED = (ascii_letters + digits + "-._~").encode()
_BROWSER_WORDS = {"mozilla", "compatible", "like"}


class Access(Enum):
    RULES = "the body holds the rules"
    OPEN = "there are no rules"
    CLOSED = "nothing may be fetched until robots.txt answers"


def access_after(status: int) -> Access:
    """What the final status of robots.txt means. The body of an error is never read."""
    if 200 <= status < 300:
        return Access.RULES
    return Access.CLOSED if status == 429 or status >= 500 else Access.OPEN


def product_tokens(user_agent: str) -> frozenset[str]:
    """The names that a User-Agent answers to: its whole words, outside URLs and addresses."""
    words = re.findall(r"(?<![\w./-])[a-z_][\w-]*", re.sub(r"\S+(://|@)\S+", " ", user_agent.lower()))
    return frozenset(words) - _BROWSER_WORDS


@dataclass(slots=True)
class Rules:
    """What one robots.txt asks of us."""

    patterns: list[tuple[str, bool]] = field(default_factory=list)  # with "is allowed", strongest first
    delay: float = 0.0
    sitemaps: list[str] = field(default_factory=list)
    clean_params: list[tuple[str, str]] = field(default_factory=list)  # names joined by &, and a pattern
    _heads: tuple[str, ...] = field(init=False, repr=False, compare=False)
    _marks: list[str] = field(init=False, repr=False, compare=False)  # each pattern's longest plain part

    def __post_init__(self) -> None:
        forbidding = (pattern for pattern, allowed in self.patterns if not allowed)
        self._heads = tuple({pattern.partition("*")[0].removesuffix("$") for pattern in forbidding})
        self._marks = [max(pattern.removesuffix("$").split("*"), key=len) for pattern, _ in self.patterns]

    def clean_params_of(self, path: str) -> set[str]:
        """The parameters that are said not to change the pages on a path."""
        lines = (names for names, pattern in self.clean_params if _matches(pattern, path))
        return {name for names in lines for name in names.split("&")}

    def forbidding(self, path: str) -> str | None:
        """The Disallow pattern that decides against a path with its query, if any."""
        if not _is_normal(path):
            path = _normalize(path.encode()).replace("*", "%2A")
        if path.startswith(self._heads) and path != "/robots.txt":
            for pattern, allowed in compress(self.patterns, map(path.__contains__, self._marks)):
                if _matches(pattern, path):
                    return None if allowed else pattern
        return None


def parse(body: bytes, tokens: frozenset[str]) -> Rules:
    """The rules of the groups that name one of ``tokens``, or else of those for ``*``."""
    ours, everyone = _Group(), _Group()
    sitemaps: list[str] = []
    clean_params: dict[tuple[str, str], None] = {}
    current: set[_Group] = set()
    naming_agents = named = False
    for kind, value in _lines(body):
        if kind == "sitemap":
            sitemaps.append(value.decode(errors="replace"))
        elif kind == "clean":  # like Sitemap, it belongs to no group
            names, pattern, *_ = *value.decode(errors="replace").split(), "/", "/"
            clean_params[names, pattern] = None
        elif kind == "start":
            current = set()
        elif kind == "agent":
            if not naming_agents:
                current = set()
            naming_agents = True
            name = re.split(r"[^\w*-]", value.decode("latin-1").lower(), maxsplit=1)[0]
            if name == "*":
                current.add(everyone)
            elif name.rstrip("*") in tokens:
                current.add(ours)
                named = True
        else:
            naming_agents = False
            for group in current:
                group.read(kind, value)
    group = ours if named else everyone
    strongest_first = sorted(group.patterns, key=lambda rule: (len(rule[0]), rule[1], rule[0]), reverse=True)
    return Rules(strongest_first, group.delay, list(dict.fromkeys(sitemaps)), list(clean_params))


class _Group:
    def __init__(self) -> None:
        self.patterns: set[tuple[str, bool]] = set()
        self.delay = 0.0

    def read(self, kind: str, value: bytes) -> None:
        if kind == "delay":
            with suppress(ValueError):
                self.delay = min(max(self.delay, float(value.replace(b",", b"."))), MAX_CRAWL_DELAY)
        elif value:
            end = "$" if value.endswith(b"$") else ""
            pattern = re.sub(r"\*+", "*", _normalize(value.removesuffix(b"$"))) + end
            self.patterns.add((pattern, kind == "allow"))


def _lines(body: bytes) -> Iterator[tuple[str, bytes]]:
    if len(body) > MAX_BYTES:
        body = body[:MAX_BYTES].rpartition(b"\n")[0] or body[:MAX_BYTES]  # half a rule would say more
    encoding = frostwork.detect_encoding(body + b"\n")
    # A rule in a legacy encoding may mean its own bytes or the UTF-8 that links to it are sent in.
    readings: Iterable[bytes] = dict.fromkeys(
        [body, html_to_unicode(f"charset={encoding}", body)[1].encode()]
    )
    for reading in readings:
        yield "start", b""
        for line in re.sub(rb"\A\xef\xbb?\xbf?", b"", reading).splitlines():
            if (found := _LINE.match(line)) and found.lastgroup:
                yield found.lastgroup, line[found.end() :].partition(b"#")[0].strip()


def _normalize(path: bytes) -> str:
    def canonicalize(found: re.Match[bytes]) -> bytes:
        byte = bytes.fromhex(found[0][1:].decode()) if len(found[0]) == 3 else found[0]
        return byte if byte in _UNRESERVED else quote(byte, safe="").encode()

    return _TO_NORMALIZE.sub(canonicalize, path).decode()


def _matches(pattern: str, path: str) -> bool:
    """Match left to right without backtracking, so that no pattern can take long."""
    anchored = pattern[-1] == "$"
    head, *pieces = pattern.removesuffix("$").split("*")
    if not path.startswith(head):
        return False
    at = len(head)
    if not pieces:
        return not anchored or at == len(path)
    last = pieces.pop() if anchored else ""
    for piece in pieces:
        if (at := path.find(piece, at)) < 0:
            return False
        at += len(piece)
    return path.endswith(last, at)
