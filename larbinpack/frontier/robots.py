"""robots.txt as RFC 9309 reads it, with Crawl-delay, Sitemap, Clean-param and lines on use."""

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
TRAINING_AGENT = "__usage_ai-training"  # its group's rules are about training, and never about fetching
LIFETIME = 24 * 3600.0
MAX_CRAWL_DELAY = 365 * 24 * 3600.0

_LINE = re.compile(
    rb"[ \t]*(?:(?P<agent>user[ _-]?agent)|(?P<allow>allow)|(?P<disallow>dis?s?all?[oa]w)"
    rb"|(?P<delay>crawl[ _-]?delay)|(?P<sitemap>site-?map)|(?P<clean>clean-param)"
    rb"|(?P<signal>content-signal)|(?P<usage>content-usage))(?:[ \t]*:|[ \t]+)",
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
    signals: list[str] = field(default_factory=list)  # our group's Content-Signal lines,
    usages: list[str] = field(default_factory=list)  # and its Content-Usage lines
    training: list[tuple[str, bool]] = field(default_factory=list)  # as ``patterns``
    _heads: tuple[str, ...] = field(init=False, repr=False, compare=False)
    _marks: list[str] = field(init=False, repr=False, compare=False)  # each pattern's longest plain part

    def __post_init__(self) -> None:
        forbidding = (pattern for pattern, allowed in self.patterns if not allowed)
        self._heads = tuple({pattern.partition("*")[0].removesuffix("$") for pattern in forbidding})
        self._marks = [max(pattern.removesuffix("$").split("*"), key=len) for pattern, _ in self.patterns]

    @property
    def speaks_of_use(self) -> bool:
        return bool(self.signals or self.usages or self.training)

    def clean_params_of(self, path: str) -> set[str]:
        """The parameters that are said not to change the pages on a path."""
        lines = (names for names, pattern in self.clean_params if matches(pattern, path))
        return {name for names in lines for name in names.split("&")}

    def forbidding(self, path: str) -> str | None:
        """The Disallow pattern that decides against a path with its query, if any."""
        path = plain_path(path)
        if path.startswith(self._heads) and path != "/robots.txt":
            for pattern, allowed in compress(self.patterns, map(path.__contains__, self._marks)):
                if matches(pattern, path):
                    return None if allowed else pattern
        return None


def plain_path(path: str) -> str:
    """As patterns are matched against it."""
    return path if _is_normal(path) else _normalize(path.encode()).replace("*", "%2A")


def spelled(pattern: str | bytes) -> str:
    """A pattern, as it is matched."""
    value = pattern.encode(errors="replace") if isinstance(pattern, str) else pattern
    return re.sub(r"\*+", "*", _normalize(value.removesuffix(b"$"))) + "$" * value.endswith(b"$")


def parse(body: bytes, tokens: frozenset[str]) -> Rules:
    """The rules of the groups that name one of ``tokens``, or else of those for ``*``."""
    ours, everyone, training = _Group(), _Group(), _Group()
    addressed: set[_Group] = set()  # by lines on use, which end a list of agents only for their own kind
    sitemaps: list[str] = []
    clean_params: dict[tuple[str, str], None] = {}
    current: set[_Group] = set()
    naming_agents = named = follows_agent = False
    for kind, value in _lines(body):
        if kind == "sitemap":
            sitemaps.append(value.decode(errors="replace"))
        elif kind == "clean":  # like Sitemap, it belongs to no group
            names, pattern, *_ = *value.decode(errors="replace").split(), "/", "/"
            clean_params[names, pattern] = None
        elif kind == "start":
            current, addressed = set(), set()
        elif kind == "agent":
            name = re.split(r"[^\w*-]", value.decode("latin-1").lower(), maxsplit=1)[0]
            groups = {ours} if name.rstrip("*") in tokens else set()
            groups = {"*": {everyone}, TRAINING_AGENT: {training}}.get(name, groups)
            current = current | groups if naming_agents else groups
            addressed = addressed | groups if follows_agent else groups
            naming_agents, follows_agent, named = True, True, named or ours in groups
        else:
            is_on_use, follows_agent = kind in ("signal", "usage"), False
            naming_agents &= is_on_use
            for group in addressed if is_on_use else current:
                group.read(kind, value)
    group = ours if named else everyone
    rules = Rules(group.strongest_first(), group.delay, list(dict.fromkeys(sitemaps)), list(clean_params))
    rules.signals, rules.usages = list(group.on_use["signal"]), list(group.on_use["usage"])
    rules.training = training.strongest_first()
    return rules


class _Group:
    def __init__(self) -> None:
        self.patterns: set[tuple[str, bool]] = set()
        self.delay = 0.0
        self.on_use: dict[str, dict[str, None]] = {"signal": {}, "usage": {}}

    def strongest_first(self) -> list[tuple[str, bool]]:
        return sorted(self.patterns, key=lambda rule: (len(rule[0]), rule[1], rule[0]), reverse=True)

    def read(self, kind: str, value: bytes) -> None:
        if kind == "delay":
            with suppress(ValueError):
                self.delay = min(max(self.delay, float(value.replace(b",", b"."))), MAX_CRAWL_DELAY)
        elif value and kind in self.on_use:
            self.on_use[kind][value.decode(errors="replace")] = None
        elif value:
            self.patterns.add((spelled(value), kind == "allow"))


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


def matches(pattern: str, path: str) -> bool:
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
