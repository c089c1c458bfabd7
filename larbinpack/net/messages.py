"""What the client is asked to fetch, and what it brings back."""

from dataclasses import dataclass
from pathlib import Path
from string import punctuation
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

from larbinpack.net.budget import Share
from larbinpack.urls.reach import Reach

Fields = dict[bytes, list[bytes]]  # headers, by Title-Case name


class Watcher(Protocol):
    """Sees an answer as it arrives. Each method says whether to read on."""

    def head(self, headers: Fields, length: int | None) -> bool: ...

    def body(self, chunk: bytes) -> bool: ...


class ToDisk(NamedTuple):
    """Bodies whose content type begins with one of ``types`` are streamed to a file in ``folder``."""

    folder: str
    types: tuple[str, ...]


@dataclass(slots=True)
class Request:
    url: str
    headers: Fields
    reach: Reach  # the addresses that may be connected to
    accept: tuple[str, ...] = ("",)  # prefixes of the content types whose bodies are wanted
    max_size: int | None = None  # in place of the client's
    first_bytes: int | None = None  # read this much of the body, and no more
    to_disk: ToDisk | None = None
    needs_new_connection: bool = False
    share: Share | None = None  # of the budget; without one, the body neither counts nor waits
    # Only a project's middlewares and signal handlers set these.
    method: str = "GET"
    body: bytes = b""
    timeout: float | None = None
    warn_size: int | None = None
    proxy: str | None = None
    proxy_headers: Fields | None = None
    bind: tuple[str, int] | None = None
    keeps_partial: bool | None = None
    watcher: Watcher | None = None


@dataclass(slots=True)
class Fetched:
    """An answer. Its body is decompressed, and its headers then have no Content-Encoding."""

    url: str
    status: int
    headers: Fields
    body: bytes = b""
    size: int = 0  # of the body, as it was sent
    address: str | None = None  # of the server; None behind a proxy, or from a cache
    certificate: bytes | None = None
    version: str = "1.1"
    latency: float = 0.0  # until the headers came
    file: Path | None = None  # holds the body, if it was streamed to disk
    is_unread: bool = False  # the body was not wanted
    is_partial: bool = False
    gzip: bytes = b""  # the body as it was sent, if the client keeps that
    response: Any = None  # the same as a Scrapy response, once there is one

    def header(self, name: bytes) -> str:
        values = self.headers.get(name)
        return values[-1].decode("latin-1") if values else ""

    @property
    def content_type(self) -> str:
        return self.header(b"Content-Type")

    @property
    def location(self) -> str:
        """The Location header. Bytes that are not UTF-8 are escaped, so that they go back as they came."""
        raw = self.headers.get(b"Location", [b""])[-1]
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return quote(raw, safe=punctuation)


def is_wanted(content_type: str, prefixes: tuple[str, ...]) -> bool:
    return not content_type or content_type.lower().startswith(prefixes)
