"""What fetching needs of the Scrapy project that it runs in."""

from collections.abc import Callable
from typing import Protocol

from larbinpack.frontier.clock import Pace
from larbinpack.job.in_flight import InFlight, Target
from larbinpack.net.messages import Fetched, Request


class Downloader(Protocol):
    @property
    def key_of_url(self) -> Callable[[str], int] | None:
        """Set if the project has a fingerprinter of its own."""

    @property
    def watches_downloads(self) -> bool:
        """Whether it has middlewares or signal handlers that must see the larbin spider's requests."""

    @property
    def reads_robots(self) -> bool:
        """Whether it waits for ``robots_read``, for which a stored robots.txt will not do."""

    def pace_of(self, slot: str) -> Pace: ...

    def target_of(self, record: bytes) -> Target | None:
        """Read a queued request of the project's own. None if it is to be dropped."""

    async def download(self, request: Request, target: Target, flight: InFlight | None) -> Fetched:
        """Through its middlewares, among which ours takes the host's turn. Raises as the client does."""

    async def robots_read(self, fetched: Fetched, target: Target) -> None: ...
