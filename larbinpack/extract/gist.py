"""What a page shows, reduced so that it can be held against other pages."""

import re
from functools import cache
from typing import NamedTuple

import frostwork
from xxhash import xxh32_intdigest

from larbinpack.urls.key import hash128

MOST_PASSAGES = 3000
LEAST_TEXT = 200  # characters; with fewer, what a page is about may be in its scripts
_QUERY = re.compile(r"\?.*")
# What differs between two answers for one page: comments, keys, times, and the queries of its links.
_ROTATING = re.compile(
    rb"<!--[^<>]*-->|nonce=[^\s>]+|\?[\w%]+=[^\s\"'<>]*+|\b(?=[A-Za-z]*+\d)[A-Za-z\d]{10,}+"
)


class Gist(NamedTuple):
    text: int  # a digest of what a reader sees, in any order
    whole: int  # and of that with its markup, if that is written


class Passages(NamedTuple):
    texts: list[str]  # outside its links
    media: list[str]


def outline_of(title: str | None, hrefs: list[str]) -> int:
    """A digest of its title, and of the paths that it links to, in any order."""
    paths = _QUERY.sub("", "\n".join(hrefs)).encode(errors="replace")
    total = sum(map(xxh32_intdigest, paths.split(b"\n")))
    return hash128(f"{total} {title or ''}".encode(errors="replace"))


def gist_of(body: bytes, encoding: str, with_markup: bool) -> Gist:
    found = _plan(with_links=False).extract(body, encoding).to_dict()
    texts = filter(None, map(str.strip, found["texts"]))
    seen = "\n".join(sorted([*texts, *found["media"]])).encode(errors="replace")
    is_bare = len(seen) < LEAST_TEXT
    markup = b"<".join(sorted(_ROTATING.sub(b"", body).split(b"<"))) if with_markup or is_bare else b""
    whole = hash128(seen + b"\0" + markup)
    return Gist(whole if is_bare else hash128(seen), whole)


def passages_of(body: bytes, encoding: str) -> Passages:
    found = _plan(with_links=True).extract(body, encoding).to_dict()
    texts = set(map(str.strip, found["texts"])) - {"", *map(str.strip, found["in_links"])}
    return Passages(sorted(texts)[:MOST_PASSAGES], found["media"][:MOST_PASSAGES])


def has_views(url: str, hrefs: list[str]) -> bool:
    """Whether a page links to itself with a query, so that copies of it may come."""
    page, lines = url.partition("?")[0], "\n".join(["", *hrefs])
    ways = (name := page.rpartition("/")[2]), page[page.find("/", 8) :], page.partition(":")[2], page
    return "?" in lines and (
        "\n?" in lines or (f"{name}?" in lines and any(f"\n{way}?" in lines for way in ways))
    )


@cache
def _plan(*, with_links: bool) -> frostwork.Page:
    media = ":is(img, video, audio, source, iframe, embed)::attr(src), img::attr(data-src)"
    plan = frostwork.Page().field_all("texts", ":not(script, style)::text").field_all("media", media)
    return plan.field_all("in_links", "a ::text") if with_links else plan
