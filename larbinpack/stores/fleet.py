"""The roll call and the leases of the workers that share a Redis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import orjson

from larbinpack.stores.redis import RedisStore

LEASE = 10.0
MARGIN = 2.0  # a worker stops sending this long before its lease can end

Reports = dict[str, dict[str, Any]]


class Fleet:
    def __init__(self, store: RedisStore) -> None:
        self._store = store
        self.beat = 0
        self.rolled_back = False

    @staticmethod
    def deadline(asked_at: float) -> float:
        return asked_at + LEASE - MARGIN

    def answer_roll(self, report: dict[str, Any], lifetime: float = LEASE) -> Reports:
        """Report, and get the reports of all live workers by their tokens."""
        report = report | {"beat": self.beat + 1}
        previous, reports = self._roll(self._store.token, orjson.dumps(report), lifetime)
        self.rolled_back |= previous < self.beat
        self.beat += 1
        return reports

    def workers(self) -> Reports:
        """The live workers, for an onlooker."""
        reports = self._roll("", b"", 0)[1]
        return {token: report for token, report in reports.items() if "ended_with" not in report}

    def _roll(self, token: str, report: bytes, lifetime: float) -> tuple[int, Reports]:
        store = self._store
        call = store.script("roll", store.key("fleet"), token, self.beat + 1, report, int(lifetime * 1000))
        ((previous, pairs),) = store.run([call])
        tokens, reports = map(bytes.decode, pairs[::2]), map(orjson.loads, pairs[1::2])
        return int(previous), dict(zip(tokens, reports, strict=True))

    def renew(self, shards: Sequence[int]) -> dict[int, int]:
        """The shards that are still held, with the lengths of their inboxes."""
        return self._lease(shards, LEASE, take=False)

    def take(self, shards: Sequence[int]) -> dict[int, int]:
        return self._lease(shards, LEASE, take=True)

    def release(self, shards: Sequence[int]) -> None:
        self._lease(shards, 0, take=False)

    def leave(self, shards: Sequence[int], ended_with: list[str]) -> None:
        """Go, telling the workers named that the crawl is over."""
        self.answer_roll({"ended_with": ended_with})
        self.release(shards)

    def _lease(self, shards: Sequence[int], seconds: float, *, take: bool) -> dict[int, int]:
        store, milliseconds = self._store, int(seconds * 1000)
        replies = store.run(
            [store.script("lease", store.key(s), store.token, milliseconds, int(take)) for s in shards]
        )
        return {shard: letters for shard, letters in zip(shards, replies, strict=True) if letters >= 0}
