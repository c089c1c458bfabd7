"""What the scheduler asks of a spider that queues links as records of its own."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from scrapy import Request, Spider

from larbinpack.errors import FetchError

LINK = "larbin_link"  # meta: the record that a request was made from


class LinkSpider(Spider):
    """A link stays a few bytes until it is due, and only then becomes a Request.

    Such a spider reports its own failures.
    """

    # If set, awaited before each download. An exception goes to the request's errback.
    vet: Callable[[Request], Awaitable[None]] | None = None

    arguments: dict[str, Any]  # as given with -a

    def prepare(self) -> None:
        """Check arguments and inputs, before anything is opened. May raise JobError."""

    def request_for(self, record: bytes, priority: int) -> Request:
        raise NotImplementedError

    def discards(self, record: bytes) -> bool:
        """Whether a due link can be dropped without more ado."""
        return False

    def take_input(self, line: bytes) -> None:
        """Queue a URL that was pushed to the running job, plain or as JSON."""
        raise NotImplementedError

    async def conclude(self, finished: bool) -> None:
        """The crawl has stopped and is committed. ``finished`` says that it ran out of work."""

    def report(self, request: Request, error: FetchError) -> None:
        """Record that a link gave no page."""
        raise NotImplementedError
