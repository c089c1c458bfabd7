"""What a link is for. It is stored as flags, which only this file reads: all else asks for its ``kind``."""

from dataclasses import dataclass

_SITEMAP, _CHECK, _OPTIONAL, _ASSET = 8, 16, 64, 1024
_MASK = _SITEMAP | _CHECK | _OPTIONAL | _ASSET


@dataclass(frozen=True, eq=False)
class Kind:
    flags: int
    key_salt: str | None = None  # a URL that was only checked or guessed may yet be found as a page
    is_crawled: bool = False  # scope, depth and a refresh apply, and it takes a place in a budget
    is_reference: bool = False  # a page refers to it; it is no part of the crawl, and has a history apart
    is_optional: bool = False  # nothing says that it exists, so its absence is no failure
    is_archived: bool = False


PAGE = Kind(0, is_crawled=True, is_archived=True)
SITEMAP = Kind(_SITEMAP)
GUESSED_SITEMAP = Kind(_SITEMAP | _OPTIONAL, "check", is_optional=True)
CHECK = Kind(_CHECK, "check", is_reference=True)  # only its status is wanted
ASSET = Kind(_CHECK | _ASSET, "asset", is_reference=True, is_archived=True)

_BY_FLAGS = {kind.flags: kind for kind in (PAGE, SITEMAP, GUESSED_SITEMAP, CHECK, ASSET)}


def kind_in(flags: int) -> Kind:
    return _BY_FLAGS[flags & _MASK]
