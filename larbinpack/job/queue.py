"""The way into the frontier: the seen test, made here or by the worker that owns the host.

An offer for another worker's shard becomes mail, which the next commit posts. A cache of what was sent keeps
menus from being posted again and again.
"""

import os
from collections.abc import Callable
from functools import partial

from larbinpack.frontier.clock import Clocks
from larbinpack.frontier.queues import Frontier
from larbinpack.frontier.shard import Offer, Saved, Shard
from larbinpack.job.timing import now
from larbinpack.options import Options
from larbinpack.plumbing import clear_if_full
from larbinpack.seen.classic import ClassicTable
from larbinpack.seen.table import BitTable, Logs, SeenTable
from larbinpack.stores.base import Store

FIRST_STAGE = 1_000_000
SENT_CACHE = 200_000


def seen_table(options: Options, shards: int, name: str, logs: Logs) -> SeenTable:
    if (options.seen if name == "urls" else options.dedup) == "classic":
        return ClassicTable(name, logs)
    return BitTable(name, logs, FIRST_STAGE // shards)


class JobQueue:
    def __init__(self, options: Options, store: Store, clocks: Clocks, counts: dict[str, int]) -> None:
        self._options, self._store, self._clocks, self._counts = options, store, clocks, counts
        self.frontier = Frontier(clocks, options.ram_urls, keeps_trying=options.keep_open)
        self.on_reset: list[Callable[[], object]] = []
        self._mail: dict[int, list[Offer]] = {}
        self._sent: set[tuple[int, int | None]] = set()
        self._other_activity = 0

    @property
    def activity(self) -> int:
        """Rises with every request that is queued, mailed or acknowledged."""
        return self.frontier.activity + self._other_activity

    def take_up(self, number: int, saved: Saved) -> Shard:
        table = partial(seen_table, self._options, self._store.shards)
        shard = self.frontier.shards[number] = Shard(number, saved, table, now())
        return shard

    def shard_for(self, host_queue: str) -> Shard | None:
        """The shard that a host queue belongs to, if this process owns it."""
        return self.frontier.shards.get(self._store.shard_of(host_queue))

    def has_seen(self, host_queue: str, key: int) -> bool:
        """True is certain. False may only mean that another worker knows."""
        shard = self.shard_for(host_queue)
        return key in shard.urls if shard else (key, None) in self._sent

    def mark_seen(self, host_queue: str, key: int) -> None:
        if shard := self.shard_for(host_queue):
            shard.urls.add(key)

    def offer(self, offer: Offer) -> bool:
        """Queue a request unless it is known to be seen."""
        number = self._store.shard_of(offer.host_queue)
        if (shard := self.frontier.shards.get(number)) is None:
            return self._send(number, offer)
        if (record := shard.admit(offer)) is None:
            return False
        self.frontier.add(shard, offer.host_queue, record, offer.priority, offer.urgent)
        self._counts["scheduler/enqueued"] += 1
        return True

    def receive(self, shard: int, offers: list[Offer]) -> None:
        self.frontier.shards[shard].must_store = True  # to empty the inbox
        self._other_activity += 1
        for offer in offers:
            self.offer(offer)

    def _send(self, shard: int, offer: Offer) -> bool:
        if offer.key is None:
            offer.key = int.from_bytes(os.urandom(16), signed=True)  # mail may come twice
        elif not (offer.again_if or offer.force):
            if (offer.key, offer.level) in self._sent:
                return False
            clear_if_full(self._sent, SENT_CACHE)
            self._sent.add((offer.key, offer.level))
        self._mail.setdefault(shard, []).append(offer)
        self._other_activity += 1
        return True

    def take_mail(self) -> dict[int, list[Offer]]:
        mail, self._mail = self._mail, {}
        return mail

    def reset(self) -> None:
        """Forget all that is not committed. Requests under way will not be acknowledged."""
        self._other_activity = self.activity + 1
        self.frontier = Frontier(self._clocks, self._options.ram_urls, keeps_trying=self._options.keep_open)
        self._mail, self._sent = {}, set()
        for listener in self.on_reset:
            listener()
