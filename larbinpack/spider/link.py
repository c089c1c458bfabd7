"""A queued link and what it inherits from the page that it was found on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import orjson

from larbinpack.frontier.shard import AGAIN
from larbinpack.urls.scope import Owner

# Flags
PRIVATE = 1  # it may lead to a private address
SEED = 2  # the user named it, or a redirect from what the user named
GUESS = 4  # the user named only the host
SITEMAP = 8
CHECK = 16  # ask for its status, and read nothing


class Hop(NamedTuple):
    url: str
    status: int | str  # for a guess that failed, the reason
    again: bool


@dataclass(slots=True)
class Link:
    url: str
    depth: int = 0
    site_depth: int = 0
    referrer: str | None = None
    seed: str = ""
    tag: str | None = None
    root: str = ""
    flags: int = 0
    hops: list[Hop] = field(default_factory=list)  # the redirects that led to it
    cookies: list[Any] = field(default_factory=list)  # set along them
    again: bool = False  # its URL was accepted before: follow it, but write nothing

    @property
    def owner(self) -> Owner:
        return Owner(self.seed, self.tag, self.root)

    @property
    def redirects(self) -> list[str]:
        return [hop.url for hop in self.hops if isinstance(hop.status, int)]

    def record(self) -> bytes:
        """One line of JSON, then the URL. All the links of a page can share the first."""
        head: list[Any] = [
            self.depth,
            self.site_depth,
            self.referrer,
            self.seed,
            self.tag,
            self.root,
            self.flags,
        ]
        if self.hops:
            head += [list(map(tuple, self.hops)), self.cookies]
        return (AGAIN if self.again else b"") + orjson.dumps(head) + b"\n" + self.url.encode()

    @classmethod
    def from_record(cls, record: bytes) -> Self:
        head, _, url = record.partition(b"\n")
        link = cls(url.decode(), *orjson.loads(head.lstrip(AGAIN)))
        if link.hops:
            link.hops = [Hop(*hop) for hop in link.hops]
        link.again = head[:1] == AGAIN
        return link


@dataclass(slots=True)
class NewLink:
    """What ``LarbinSpider.filter_link`` is given. It may change ``url`` and ``priority``."""

    url: str
    text: str
    referrer: str
    depth: int
    tag: str | None
    priority: int = 0
