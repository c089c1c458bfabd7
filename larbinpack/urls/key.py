"""The spelling under which two URLs count as one, and its stable 128-bit key."""

import re
from collections.abc import Collection

from w3lib.url import canonicalize_url
from xxhash import xxh3_128_intdigest

# w3lib changes nothing in such a URL but the order of its query, and is many times slower.
_PAIR = r"[\w.~-]+=[\w.~-]*"
_PATH = r"(?:[\w.~/,=:@+!$&*-]++|%[89A-F][\dA-F]|%20)*+"  # the escapes of other scripts, and of a space
is_plain = re.compile(
    rf"https?://[a-z0-9.-]+(?::[1-9]\d*)?/{_PATH}(?:\?{_PAIR}(?:&{_PAIR})*)?", re.ASCII
).fullmatch

# Conferences number their talks with these, and forums their stories with "sid". They name a session only
# if the value has a long run of letters and digits, as no number, date or title does.
_MAY_NUMBER_THINGS = {"sessionid", "session_id", "sessid"}
_TOKEN = r"[^&/]{0,40}?(?:(?=[a-z]{0,11}\d)[a-z\d]{12}|[a-z]{24}|[a-z]\d+[a-z]+\d+[a-z\d]{3})"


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


def _any_of(names: list[str]) -> str:
    return "|".join(re.escape(name).replace(r"\*", r"[\w.-]*") for name in names) or "(?!)"


class Canonicalizer:
    """Canonical URLs without session and tracking parameters. ``*`` in a name stands for any text."""

    def __init__(self, ignored_params: Collection[str] = ()) -> None:
        plain = [name for name in ignored_params if name.lower() not in _MAY_NUMBER_THINGS]
        doubtful = [name for name in ignored_params if name not in plain]
        pair = rf"(?:{_any_of(plain)})=|(?:{_any_of(doubtful)})=(?={_TOKEN})"
        sid = "|sid=[0-9a-f]{32}" if plain or doubtful else ""
        self._in_query = re.compile(rf"[?&](?:(?:{pair})[^&]*{sid})(?=&|$)", re.IGNORECASE)
        self._in_path = re.compile(rf";(?:{pair})[^/?;]*", re.IGNORECASE)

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
