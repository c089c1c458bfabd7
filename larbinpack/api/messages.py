"""What passes between the caller's process and the crawl's.

The caller pickles one Order to the crawl's stdin, and then writes a byte for each page that it is done with.
The crawl pickles lists of messages to its stdout.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from larbinpack.summary import Summary

NEXT, LEAVE = b"+", b"."


class Order(NamedTuple):
    arguments: dict[str, Any]
    settings: dict[str, Any]
    log_level: int
    wants_failures: bool


class Logged(NamedTuple):
    level: int
    text: str


class Ended(NamedTuple):
    error: str | None
    summary: Summary | None = None
