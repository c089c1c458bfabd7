"""What a page shows, reduced so that it can be held against other pages."""

import re
from functools import cache
from typing import NamedTuple

import frostwork

from larbinpack.urls.key import hash128

MOST_PASSAGES = 3000
LEAST_TEXT = 200  # characters; with fewer, what a page is about may be in its scripts
# What differs between two answers for one page: comments, keys, times, and the queries of its links.
_ROTATING = re.compile(
    rb"<!--[^<>]*-->|nonce=[^\s>]+|\?[\w%]+=[^\s\"'<>]*+|\b(?=[A-Za-z]*+\d)[A-Za-z\d]{10,}+"
)


class Gist(NamedTuple):
    text: int  # a digest of what a reader sees, in any order
    whole: int  # and of that with where its links lead, and with its markup if that is written
    passages: list[str]  # outside its links
    media: list[str]


def gist_of(body: bytes, encoding: str, hrefs: list[str], *, with_markup: bool) -> Gist:
    found = _plan().extract(body, encoding).to_dict()
    texts, media = list(filter(None, map(str.strip, found["texts"]))), found["media"]
    seen = "\n".join(sorted(texts + media)).encode(errors="replace")
    targets = "\n".join(sorted({href.partition("?")[0] for href in hrefs})).encode(errors="replace")
    is_bare = len(seen) < LEAST_TEXT
    markup = b"<".join(sorted(_ROTATING.sub(b"", body).split(b"<"))) if with_markup or is_bare else b""
    whole, in_links = hash128(seen + targets + markup), set(map(str.strip, found["in_links"]))
    passages = [text for text in dict.fromkeys(texts) if text not in in_links]
    return Gist(whole if is_bare else hash128(seen), whole, passages[:MOST_PASSAGES], media[:MOST_PASSAGES])


def has_views(url: str, hrefs: list[str]) -> bool:
    """Whether a page links to itself with a query, so that copies of it may come."""
    if "?" not in (joined := "\n" + "\n".join(hrefs)):
        return False
    host, _, path = url.partition("://")[2].partition("?")[0].partition("/")
    ways = ("\n", f"\n/{path}", f"{host}/{path}", "\n" + path.rpartition("/")[2])
    return any(f"{way}?" in joined for way in ways)


@cache
def _plan() -> frostwork.Page:
    return (
        frostwork.Page()
        .field_all("texts", ":not(script, style)::text")
        .field_all("in_links", "a ::text")
        .field_all("media", ":is(img, video, audio, source, iframe, embed)::attr(src), img::attr(data-src)")
    )
