"""Follow a URL through the job's history to where it ended."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from larbinpack.errors import Reason
from larbinpack.frontier.shard import side_queue
from larbinpack.stores.base import Store
from larbinpack.stores.tables import CHECKS, HISTORY, Record, Table
from larbinpack.urls.parse import host_of, split


class Ending(NamedTuple):
    hops: list[tuple[int, str]]  # each redirect's status and target
    url: str
    record: Record  # empty if the URL is still queued


class Chains:
    def __init__(self, store: Store, canonicalize: Callable[[str], str]) -> None:
        self.store, self.canonicalize = store, canonicalize
        self.record = lru_cache(maxsize=100_000)(self._record)

    def _record(self, url: str, tables: Sequence[Table[Record]]) -> Record:
        for table in tables:
            if record := self.store.row(table, self.canonicalize(url)):
                return record
        return {}

    def follow(self, url: str, *, checks: bool = False) -> Ending:
        """With ``checks``, go on beyond the scope, as far as the audit did."""
        hops: list[tuple[int, str]] = []
        visited = set()
        while True:
            record = self.record(url, (HISTORY, CHECKS) if checks else (HISTORY,))
            if "next" not in record:
                return Ending(hops, url, record)
            if url in visited:
                loop = Record(reason=Reason.BAD_REDIRECT, detail="the redirects form a loop")
                return Ending(hops, url, loop)
            visited.add(url)
            url = record["next"]
            if status := record.get("status"):
                hops.append((status, url))

    def why_waiting(self, url: str) -> str | None:
        """Why the host of a URL that is still queued was set aside, if it was."""
        origin = split(url)[0]
        return self._aside.get(side_queue(host_of(origin), origin)) or self._aside.get(host_of(origin))

    @cached_property
    def _aside(self) -> dict[str, str]:
        return {
            host_queue: clock.aside for host_queue, clock in self.store.host_queues() if clock and clock.aside
        }
