"""The spelling under which two URLs count as one, and its stable 128-bit key."""

from __future__ import annotations

import re
from collections.abc import Iterable

from w3lib.url import canonicalize_url
from xxhash import xxh3_128_intdigest

# w3lib changes nothing in such a URL but the order of its query, and is many times slower.
_PAIR = r"[\w.~-]+=[\w.~-]*"
is_plain = re.compile(
    rf"https?://[a-z0-9.-]+(?::[1-9]\d*)?/[\w.~/,=:@+!$&*-]*(?:\?{_PAIR}(?:&{_PAIR})*)?", re.ASCII
).fullmatch


def hash128(data: bytes) -> int:
    """A signed 128-bit hash that is the same in every process and release."""
    return xxh3_128_intdigest(data) - (1 << 127)


def variant(key: int, label: object) -> int:
    """Another key, for a further fact about the thing that ``key`` stands for."""
    return hash128(f"{key} {label}".encode())


def canonical(url: str) -> str:
    """What ``w3lib.url.canonicalize_url``, and so Scrapy's fingerprinter, makes of a URL."""
    if "/." in url or not is_plain(url):
        return canonicalize_url(url)
    if "&" not in url or "?" not in url:
        return url
    path, _, query = url.partition("?")
    return f"{path}?{'&'.join(sorted(query.split('&'), key=_name_and_value))}"


def _name_and_value(pair: str) -> list[str]:
    return pair.split("=")


class Spelling:
    """Canonical URLs without session and tracking parameters. ``*`` in a name stands for any text."""

    def __init__(self, ignored_params: Iterable[str] = ()) -> None:
        names = "|".join(re.escape(name).replace(r"\*", r"[\w.-]*") for name in ignored_params) or "(?!)"
        # "sid" names a session only when it looks like one: forums also number their stories with it.
        session = "|sid=[0-9a-f]{32}" if names != "(?!)" else ""
        self._in_query = re.compile(rf"[?&](?:(?:{names})=[^&]*{session})(?=&|$)", re.IGNORECASE)
        self._in_path = re.compile(rf";(?:{names})=[^/?;]*", re.IGNORECASE)

    def __call__(self, url: str) -> str:
        if "=" in url and (";" in url or self._in_query.search(url)):
            url = self.strip(url)
        return canonical(url)

    def strip(self, url: str) -> str:
        path, mark, query = url.partition("?")
        if ";" in path:
            path = self._in_path.sub("", path)
        query = self._in_query.sub("", mark + query)
        return f"{path}?{query[1:]}" if query else path
