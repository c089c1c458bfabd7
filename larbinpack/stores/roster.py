"""The roll call, and the leases of the workers that share a Redis.

A shard's lease names its holder, and lasts while that worker is on the roll. So one answer to the roll call
renews all of a worker's leases. A token that was struck off never returns: its worker joins with a new one.
"""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from larbinpack.errors import JobError
from larbinpack.stores.base import Fenced, Outage
from larbinpack.stores.redis import RedisStore
from larbinpack.stores.redis_client import RedisClient, script
from larbinpack.stores.wire import Command

LEASE = 10.0
MARGIN = 2.0  # a worker stops sending this long before its lease can end
STAND_IN = 1.0  # a thread answers for an event loop that has been busy this long
PATIENCE = 600.0  # a loop that is busy for longer is taken to hang

Reports = dict[str, dict[str, Any]]


class Roster:
    def __init__(self, store: RedisStore) -> None:
        self._store, self._key = store, store.key("fleet")
        self._answered_at: float | None = None  # None while not on the roll
        self._lease = LEASE
        self._takes_from = 0.0
        self._stopped = threading.Event()
        self._reporting = threading.Lock()  # so that no answer overtakes the last

    def answer_roll(self, report: dict[str, Any]) -> Reports:
        """Report, and get the reports of all on the roll by their tokens."""
        store, asked_at = self._store, time.monotonic()
        with self._reporting:
            (pairs,) = store.client.write(
                [self._answer(orjson.dumps(report), joins=self._answered_at is None)]
            )
            store.check_nothing_lost()
            if pairs is None:
                raise Fenced("its leases ran out")
            self._answered_at, store.deadline = asked_at, asked_at + LEASE - MARGIN
        return _reports(pairs)

    def _answer(self, report: bytes, *, joins: bool) -> Command:
        return script("roll", self._key, self._store.token, int(self._lease * 1000), report, int(joins))

    def workers(self) -> Reports:
        """The live workers, for an onlooker."""
        return working(_reports(self._store.client.run([script("present", self._key)])[0]))

    def take(self, shards: Sequence[int]) -> list[int]:
        """Take those of the shards that are free, or whose holder has gone."""
        store = self._store
        if time.monotonic() < self._takes_from:
            return []
        holders = self._pass(dict.fromkeys(shards, ""), store.token)
        if held := {shard: holder for shard, holder in holders.items() if holder != store.token}:
            # The roll is read after the leases, so a holder that is not on it has gone for good,
            # provided that the replicas know it too: hence write().
            (pairs,) = store.client.write([("HGETALL", self._key + "reports")])
            present = working({token.decode(): orjson.loads(report) for token, report in pairs.items()})
            holders |= self._pass(
                {s: holder for s, holder in held.items() if holder not in present}, store.token
            )
        return [shard for shard, holder in holders.items() if holder == store.token]

    def release(self, shards: Sequence[int]) -> None:
        for shard in shards:
            self._store.numbers.pop(shard, None)
        self._pass(dict.fromkeys(shards, self._store.token), "")

    def _pass(self, holders: Mapping[int, str], to: str) -> dict[int, str]:
        store = self._store
        replies = store.client.write([script("lease", store.key(s), old, to) for s, old in holders.items()])
        return dict(zip(holders, map(bytes.decode, replies), strict=True))

    def leave(self, ended_with: Sequence[str] = ()) -> None:
        """Give up all shards, telling the workers named that the crawl is over."""
        with self._reporting:
            self._store.deadline = 0.0
            self._store.client.write([self._answer(orjson.dumps({"ended_with": ended_with}), joins=True)])

    def start_over(self) -> None:
        """Become a new worker that holds nothing."""
        store = self._store
        self.leave()
        if store.client.has_lost_writes:
            # Redis may have forgotten leases whose holders do not know that yet.
            self._takes_from = (self._answered_at or 0.0) + LEASE
            store.client.forget_lost_writes()
        try:
            store.set_format()
        except Fenced as error:  # yet another loss
            raise Outage(str(error)) from None
        self._answered_at = None
        store.start_over()

    # A thread keeps the leases while the event loop is busy. It freezes with the process, as it should.

    def start_standing_in(self) -> None:
        threading.Thread(target=self._stand_in, name="leases", daemon=True).start()

    def stop_standing_in(self) -> None:
        self._stopped.set()

    def _stand_in(self) -> None:
        client: RedisClient | None = None  # its own, so that it waits for no other call
        while True:
            slept_at, cpu = time.monotonic(), time.process_time()
            if self._stopped.wait(STAND_IN):
                break
            slept = time.monotonic() - slept_at
            if time.process_time() - cpu > slept / 10:
                # Native code can hold up this thread too. A longer lease lets that page finish next time.
                self._lease = max(self._lease, min(2 * slept, PATIENCE))
            if (at := self._answered_at) and STAND_IN < time.monotonic() - at < PATIENCE:
                client = client or self._store.connect()
                with suppress(Outage, JobError):  # the loop will meet these itself
                    client.run([self._answer(b"", joins=False)])
        if client:
            client.close()


def working(reports: Reports) -> Reports:
    """Without the workers that have left."""
    return {token: report for token, report in reports.items() if "ended_with" not in report}


def _reports(pairs: list[bytes]) -> Reports:
    return dict(zip(map(bytes.decode, pairs[::2]), map(orjson.loads, pairs[1::2]), strict=True))
