"""Sites that make up pages without end, in ways that no single URL shows.

A page whose body has been met before marks its links, and a marked link with that same body ends the chain.
"""

import logging
import re
from collections import Counter

from larbinpack.job.link import Link
from larbinpack.plumbing import clear_if_full
from larbinpack.urls.parse import split

logger = logging.getLogger("larbinpack")

RECENT_BODIES = 50_000
MOST_PATTERNS = 10_000
PAGES_BEFORE_WARNING = 200
NESTED, CHAINED = 4, 30  # depths
_NUMBER = re.compile(r"\d+")


class Traps:
    def __init__(self) -> None:
        self._bodies: set[int] = set()
        self._pages: Counter[str] = Counter()
        self._warned: set[str] = set()

    def repeated_body(self, digest: int) -> int:
        """What the links of a page should carry: a short digest if its body has been met before, else 0."""
        if (short := digest & 0xFFFFFFFFFFFF) in self._bodies:
            return short
        clear_if_full(self._bodies, RECENT_BODIES)
        self._bodies.add(short)
        return 0

    def watch(self, page: Link) -> None:
        """Warn once of a host on which one kind of page keeps leading to more of its kind."""
        if page.referrer and ("?" in page.url or page.depth >= NESTED) and (pattern := _kind_of(page)):
            if len(self._pages) >= MOST_PATTERNS:
                self._pages = Counter(dict(self._pages.most_common(MOST_PATTERNS // 10)))
            self._pages[pattern] += 1
            if self._pages[pattern] >= PAGES_BEFORE_WARNING and page.host not in self._warned:
                self._warned.add(page.host)
                logger.warning(
                    "The URLs of %s keep multiplying, such as %s. Without pages=all that ends by itself",
                    page.host,
                    page.url,
                )


def _kind_of(page: Link) -> str | None:
    """A pattern for the page, if its referrer is of the same kind."""
    (origin, target), (their_origin, their_target) = split(page.url), split(page.referrer or page.url)
    path, their_path = target.partition("?")[0], their_target.partition("?")[0]
    if origin != their_origin:
        return None
    if path == their_path:
        return origin + path + "?"
    if page.depth >= CHAINED and (shape := _NUMBER.sub("0", path)) == _NUMBER.sub("0", their_path):
        return origin + shape
    if page.depth >= NESTED and path.startswith(their_path) and (folders := path.split("/"))[NESTED + 1 :]:
        return f"{origin}/{folders[1]}"
    return None
