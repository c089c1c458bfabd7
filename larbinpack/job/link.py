"""A queued link and what it inherits from the page that it was found on."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import orjson

from larbinpack.frontier.shard import AGAIN
from larbinpack.job.kinds import Kind, kind_in
from larbinpack.urls.parse import host_of, split
from larbinpack.urls.reach import Reach
from larbinpack.urls.scope import Owner

# Flags, beside those of its kind. They are stored, so each keeps its value.
PRIVATE = 1  # it may lead to a private address
SEED = 2  # the user named it, or a redirect from what the user named
GUESS = 4  # the user named only the host
FORCED = 32  # the user has asked for it again
NO_REFERRER, REFERRER_WITHIN_ORIGIN, ORIGIN_AS_REFERRER = 128, 256, 512  # the page's referrer policy
WANTED = 2048  # it is fetched whatever its pattern has given
COUNTED = 4096  # among the links of its pattern
SHORTENED = 8192  # it stands for a URL with further parameters
REVISIT = 1 << 14  # a refresh checks it again,
HINTED = 1 << 15  # because a sitemap or a feed says that it has changed
VANISHED = 1 << 16  # it was found missing, and is yet to be judged
INHERITED = PRIVATE | NO_REFERRER | REFERRER_WITHIN_ORIGIN | ORIGIN_AS_REFERRER  # from a page by its links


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
    # Most links have none of these, and their records leave them out.
    hops: list[Hop] = field(default_factory=list)  # the redirects that led to it
    cookies: list[Any] = field(default_factory=list)  # set along them
    tries: int = 0  # that have failed since it was last given up
    rounds: int = 0  # how often it has been given up
    due: float = 0.0
    nesting: int = 0  # the sitemap indexes above it
    repeated_body: int = 0  # a digest of its referrer's body, if another URL had that too
    last_error: str = ""  # of the tries that have failed
    pattern: str = ""  # for which it is held back
    copy: list[str] = field(default_factory=list)  # it was fetched: its canonical URL, and its own digests
    again: bool = False  # its URL was accepted before: follow it, but write nothing

    @property
    def host(self) -> str:
        return host_of(split(self.url)[0])

    @property
    def kind(self) -> Kind:
        return kind_in(self.flags)

    @property
    def owner(self) -> Owner:
        return Owner(self.seed, self.tag, self.root)

    @property
    def reach(self) -> Reach:
        return Reach.PRIVATE if self.flags & PRIVATE else Reach.PUBLIC

    @property
    def redirects(self) -> list[str]:
        return [hop.url for hop in self.hops if isinstance(hop.status, int)]

    def record(self) -> bytes:
        """One line of JSON, then the URL. All the links of a page can share the first."""
        head = (self.depth, self.site_depth, self.referrer, self.seed, self.tag, self.root, self.flags)
        rare = (
            self.hops,
            self.cookies,
            self.tries,
            self.rounds,
            self.due,
            self.nesting,
            self.repeated_body,
            self.last_error,
            self.pattern,
            self.copy,
        )
        line = orjson.dumps(head + rare, tuple) if any(rare) else orjson.dumps(head)
        return b"%b%b\n%b" % (AGAIN if self.again else b"", line, self.url.encode())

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
