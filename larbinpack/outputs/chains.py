"""Follow a URL through the job's notes to where it ended."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import orjson

from larbinpack.components.outcomes import HISTORY
from larbinpack.errors import Reason
from larbinpack.frontier.shard import side_lane
from larbinpack.spider.history import CHECKS
from larbinpack.stores.base import Store
from larbinpack.urls.parse import host_of, split

Note = dict[str, Any]


class Ending(NamedTuple):
    hops: list[tuple[int, str]]  # each redirect's status and target
    url: str
    note: Note  # empty if the URL is still queued


class Chains:
    def __init__(self, store: Store, spell: Callable[[str], str]) -> None:
        self.store, self._spell = store, spell
        self.note = lru_cache(maxsize=100_000)(self._note)

    def _note(self, url: str, tables: Sequence[str]) -> Note:
        for table in tables:
            if value := self.store.recall(table, [self._spell(url)])[0]:
                return dict(orjson.loads(value))
        return {}

    def follow(self, url: str, *, checks: bool = False) -> Ending:
        """With ``checks``, go on beyond the scope, as far as the audit did."""
        hops: list[tuple[int, str]] = []
        visited = set()
        while True:
            note = self.note(url, (HISTORY, CHECKS) if checks else (HISTORY,))
            if "next" not in note:
                return Ending(hops, url, note)
            if url in visited:
                loop = {"reason": Reason.BAD_REDIRECT, "detail": "the redirects form a loop"}
                return Ending(hops, url, loop)
            visited.add(url)
            url = note["next"]
            if note.get("status"):
                hops.append((note["status"], url))

    def why_waiting(self, url: str) -> str | None:
        """Why the host of a URL that is still queued was set aside, if it was."""
        origin = split(url)[0]
        return self._aside.get(side_lane(host_of(origin), origin)) or self._aside.get(host_of(origin))

    @cached_property
    def _aside(self) -> dict[str, str]:
        return {lane: clock.aside for lane, clock in self.store.lanes() if clock and clock.aside}
