"""What a page tells its reader to do, in its headers or its meta tags."""

import re
from html import escape

import frostwork

Headers = dict[bytes, list[bytes]]  # names in Title-Case

_AGENT_PREFIX = re.compile(r"\s*([\w-]+)\s*:")
_CANONICAL_HEADER = re.compile(r'<([^<>]*)>[^,<]*?;\s*rel="?canonical\b', re.IGNORECASE)
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")
_REFERRER_POLICIES = {
    "no-referrer",
    "no-referrer-when-downgrade",
    "same-origin",
    "origin",
    "strict-origin",
    "origin-when-cross-origin",
    "strict-origin-when-cross-origin",
    "unsafe-url",
}
_LEGACY_POLICIES = {
    "never": "no-referrer",
    "default": "strict-origin-when-cross-origin",
    "always": "unsafe-url",
    "origin-when-crossorigin": "origin-when-cross-origin",
}


def header(headers: Headers, name: bytes) -> str:
    """The last value of a header, or an empty string."""
    values = headers.get(name)
    return values[-1].decode("latin-1") if values else ""


def robots_directives(headers: Headers, in_page: list[str], agents: frozenset[str]) -> set[str]:
    """What meta robots and X-Robots-Tag say to us, with ``none`` spelled out."""
    lines = list(in_page)
    for value in headers.get(b"X-Robots-Tag", ()):
        is_for_us = True  # until an agent is named, whose rules run on to the next name
        for part in re.split("[,;]", value.decode("latin-1").lower()):
            addressee = _AGENT_PREFIX.match(part)
            if addressee and not addressee[1].startswith(_DIRECTIVES_WITH_VALUES):
                is_for_us = addressee[1] in agents or addressee[1] == "robots"
                part = part[addressee.end() :]
            if is_for_us:
                lines.append(part)
    words = {word for line in lines for word in re.findall(r"[^\s,;]+", re.sub(r":\s*", ":", line.lower()))}
    return words | {"noindex", "nofollow"} if "none" in words else words


def canonical_href(headers: Headers, in_page: list[str]) -> str:
    if links := headers.get(b"Link"):
        in_page = in_page + _CANONICAL_HEADER.findall(b",".join(links).decode("latin-1"))
    return next(filter(None, map(str.strip, in_page)), "")


def referrer_policy(headers: Headers, in_page: list[str]) -> str | None:
    """The last policy that browsers know. A meta tag overrides the header."""
    names = [
        name.strip().lower()
        for value in headers.get(b"Referrer-Policy", ())
        for name in value.decode("latin-1").split(",")
    ]
    for content in in_page:
        name = content.strip().lower()
        names.append(_LEGACY_POLICIES.get(name, name))
    for name in reversed(names):
        if name in _REFERRER_POLICIES:
            return name
    return None


def soonest_refresh(
    url: str, headers: Headers, in_page: tuple[float, str] | None
) -> tuple[float, str] | None:
    """The delay and URL of the Refresh header or of the page's own refresh."""
    if values := headers.get(b"Refresh"):
        content = escape(values[-1].decode(errors="replace"))  # the header has the meta tag's syntax
        found = frostwork.navigation(f'<meta http-equiv=refresh content="{content}">', url).meta_refresh
        if found and (in_page is None or found.delay < in_page[0]):
            return found.delay, found.url
    return in_page
