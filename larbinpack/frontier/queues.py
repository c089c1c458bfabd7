"""The four queues, the sequencer, and the choice of the next request.

Every entry is in the store, or in its shard's changes on the way there. Each host in use has a *host queue*
in RAM, whose *window* holds the first few of its entries that have not been handed out. That is the
invariant: a window is always a prefix of its host's order, and ``more`` says whether anything lies
beyond it. An entry that finds no place in the window counts toward a wait queue.

The frontier does no I/O. Its driver asks which host queues are ``running_low``, reads their first entries
from the store and passes them to ``fill``; it takes a ``cut`` of the changes and stores them. No read may
overlap the storing of a cut.
"""

from __future__ import annotations

import heapq
from bisect import insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from larbinpack.frontier.clock import Clocks, ClockState, HostClock
from larbinpack.frontier.shard import IN_RAM, Changes, Entry, Queue, Shard, Waiting

LARGEST_WINDOW = 64
SHARE = 8  # every eighth turn goes round the four queues, so that none starves
QUANTUM = 256  # turns that a host gets before it makes way for one that waits in the store
FAR = 10.0  # a host that is due later than this keeps one entry in RAM, and gives way when crowded
IDLE = 30.0  # an empty host queue stays this long, for the links that may yet come
SWEEP = 2500  # host queues looked at in one cut
_NOWHERE, _TIMED, _RESTING = -1, -2, -3
_URGENT = int(Queue.PRIORITY), int(Queue.PRIORITY_WAIT)
_ORDINARY = int(Queue.DISK), int(Queue.DISK_WAIT)
_IN_ORDER = tuple(map(int, Queue))


@dataclass(slots=True, eq=False)
class HostQueue:
    """One host's entries: the first of them in RAM, and the rest in the store."""

    name: str
    shard: Shard
    clock: HostClock
    window: list[Entry] = field(default_factory=list)
    taken: set[int] = field(default_factory=set)  # handed out, and not yet removed from the store
    more: bool = True
    loaded: bool = False
    held: bool = False  # while its address or robots.txt is being fetched
    leaving: bool = False
    resolved: bool = False
    keeps_place: bool = False  # it had its turn, but spent it on getting ready: next time it goes first
    place: int = _NOWHERE  # or the queue in whose line it stands
    wake: float = 0.0
    served: int = 0


class Frontier:
    def __init__(self, clocks: Clocks, budget: int, *, keeps_trying: bool = False) -> None:
        self.clocks = clocks
        self.keeps_trying = keeps_trying  # hosts that were set aside, even when there is no other work
        self.activity = 0  # rises with every entry that comes or goes
        self.max_host_queues = max(1, budget // 25)
        self.shards: dict[int, Shard] = {}
        self.host_queues: dict[str, HostQueue] = {}
        self.running_low: dict[str, HostQueue] = {}
        self.in_windows = 0
        self.crowded = False  # host queues that are due wait in the store
        self.giving_up = False  # hand out what was set aside at once, to be failed
        self._spare = budget - self.max_host_queues  # every host queue may hold one entry beyond this
        self._touched: dict[HostQueue, None] = {}
        self._live: set[HostQueue] = set()
        self._lines: list[deque[HostQueue]] = [deque() for _ in Queue]
        self._timed: list[tuple[float, int, HostQueue]] = []
        self._resting: list[HostQueue] = []
        self._unswept: list[HostQueue] = []
        self._order = count()
        self._turns = 0

    # Entries come and go

    def add(
        self,
        shard: Shard,
        name: str,
        record: bytes,
        priority: int = 0,
        urgent: bool = False,
        kept: Queue | None = None,
    ) -> None:
        host_queue = self.host_queues.get(name)
        if host_queue is None and not self.crowded and len(self.host_queues) < self.max_host_queues:
            host_queue = self.open_host_queue(shard, name)
        queue, wait_queue = _URGENT if urgent else _ORDINARY
        if kept:
            queue = wait_queue = int(kept)
        if host_queue is None:
            self.crowded = True
            shard.changes.arrivals[name] = urgent or shard.changes.arrivals.get(name, False)
            entry = Entry(-priority, shard.next_id, queue, record)
        else:
            window = host_queue.window
            fits = -priority < window[-1].rank if window else False
            fits = fits or (not host_queue.more and len(window) < self._window_size(host_queue))
            entry = Entry(
                -priority, shard.next_id, wait_queue if host_queue.loaded and not fits else queue, record
            )
            if fits:
                self._insert(host_queue, entry)
            else:
                host_queue.more = True
        self.activity += 1
        shard.next_id += 1
        shard.lengths[entry.queue] += 1
        if (added := shard.changes.added.get(name)) is None:
            shard.changes.added[name] = [entry]
        else:
            added.append(entry)

    def pop(self, now: float) -> tuple[HostQueue, Entry] | None:
        """The next entry whose host is due. Follow up with ``put_back`` or ``done``, and ``touch``."""
        self._settle(now)
        first = self._turns // SHARE % 4 if self._turns % SHARE == 0 else 0
        for queue in (first, *_IN_ORDER):
            line = self._lines[queue]
            while line:
                host_queue = line.popleft()
                if host_queue.place != queue:
                    continue
                host_queue.place = _NOWHERE
                if self._is_due(host_queue, now):
                    return host_queue, self._take(host_queue)
        return None

    def put_back(self, host_queue: HostQueue, entry: Entry) -> None:
        host_queue.taken.discard(entry.id)
        host_queue.served -= 1
        if not host_queue.more or (host_queue.window and entry < host_queue.window[-1]):
            self._insert(host_queue, entry)
        self.touch(host_queue)

    def hold(self, host_queue: HostQueue, entry: Entry) -> None:
        """Put an entry back, and serve the host queue no more until ``release``. It then goes first."""
        host_queue.held = host_queue.keeps_place = True
        self.put_back(host_queue, entry)

    def release(self, host_queue: HostQueue) -> None:
        host_queue.held = False
        self.touch(host_queue)

    def done(self, host_queue: HostQueue, entry: Entry) -> None:
        self.activity += 1
        host_queue.shard.lengths[entry.queue] -= 1
        host_queue.shard.changes.removed.setdefault(host_queue.name, []).append(entry)

    def touch(self, host_queue: HostQueue) -> None:
        """Note that the host queue, or its clock, has changed."""
        self._touched[host_queue] = None

    def next_due(self) -> float | None:
        """After ``pop`` found nothing: when to try again."""
        return self._timed[0][0] if self._timed else None

    def has_work(self, now: float) -> bool:
        """Whether a host in RAM has entries that are worth waiting for."""
        self._settle(now)
        return bool(self._live) or self.crowded

    def give_up(self) -> None:
        self.giving_up = True
        for host_queue in self.host_queues.values():
            host_queue.place = _NOWHERE
            self.touch(host_queue)

    def revive(self, shard: Shard, name: str) -> None:
        """Take up a host queue that was set aside."""
        if host_queue := self.host_queues.get(name):
            host_queue.clock.rest_until(0.0)
            host_queue.place = _NOWHERE
            self.touch(host_queue)
        else:
            shard.changes.waiting[name], shard.changes.clocks[name] = Waiting(0.0), ClockState()
        self.activity += 1

    # The sequencer

    def open_host_queues(self, due: Iterable[tuple[int, str]], are_more_due: bool) -> None:
        for number, name in due:
            self.open_host_queue(self.shards[number], name)
        self.crowded = are_more_due or any(shard.changes.arrivals for shard in self.shards.values())

    def open_host_queue(self, shard: Shard, name: str) -> HostQueue:
        if (host_queue := self.host_queues.get(name)) is None:
            host_queue = self.host_queues[name] = HostQueue(name, shard, self.clocks[name])
            shard.changes.waiting[name] = IN_RAM
            shard.changes.arrivals.pop(name, None)
            self.touch(host_queue)
            self.running_low[name] = host_queue
        return host_queue

    def wanted(self, host_queue: HostQueue) -> int:
        """How many of the host queue's first entries ``fill`` needs."""
        return LARGEST_WINDOW + len(host_queue.taken) + 1

    def fill(
        self, host_queue: HostQueue, stored: list[Entry], asked: int, state: ClockState | None, now: float
    ) -> None:
        """Rebuild a window from its first ``asked`` entries in the store and those not stored yet."""
        if not host_queue.loaded:
            host_queue.loaded = True
            if state:
                self.clocks.restore(host_queue.clock, state, host_queue.shard.opened_at)
            host_queue.clock.last = max(host_queue.clock.last, host_queue.shard.quiet_since)
            self.clocks.review(host_queue.clock, now)
        unstored: Iterable[Entry] = host_queue.shard.changes.added.get(host_queue.name, ())
        if cut_short := len(stored) >= asked:
            unstored = [entry for entry in unstored if entry < stored[-1]]
        entries = sorted(entry for entry in (*stored, *unstored) if entry.id not in host_queue.taken)
        self.in_windows -= len(host_queue.window)
        host_queue.window = []
        host_queue.window = entries[: self._window_size(host_queue)]
        self.in_windows += len(host_queue.window)
        host_queue.more = cut_short or len(entries) > len(host_queue.window)
        self.running_low.pop(host_queue.name, None)
        self.touch(host_queue)

    def cut(self, now: float) -> dict[int, Changes]:
        """All changes since the last cut, by shard. Host queues that should leave RAM do so with it."""
        for shard in self.shards.values():
            for name, entries in shard.changes.removed.items():
                self.host_queues[name].taken.difference_update(entry.id for entry in entries)
        if not self._unswept:
            self._unswept = list(self.host_queues.values())
        for host_queue in self._unswept[-SWEEP:]:
            if self.host_queues.get(host_queue.name) is host_queue:
                self._sweep(host_queue, now)
        del self._unswept[-SWEEP:]
        if len(self._timed) > 4 * self.max_host_queues:
            self._timed = [item for item in self._timed if item[2].place == _TIMED]
            heapq.heapify(self._timed)
        cuts = {number: shard.cut(now) for number, shard in self.shards.items()}
        return {number: changes for number, changes in cuts.items() if changes}

    def save_clock(self, host_queue: HostQueue) -> None:
        if host_queue.loaded:
            host_queue.shard.changes.clocks[host_queue.name] = host_queue.clock.state()

    def close_shard(self, shard: Shard) -> None:
        """Give up a shard in good order. Its last changes remain to be cut."""
        for host_queue in [
            host_queue for host_queue in self.host_queues.values() if host_queue.shard is shard
        ]:
            host_queue.more |= len(host_queue.taken) > len(shard.changes.removed.get(host_queue.name, ()))
            self._evict(host_queue)
        del self.shards[shard.number]
        shard.must_store = True

    def _sweep(self, host_queue: HostQueue, now: float) -> None:
        clock = host_queue.clock
        is_far = clock.next_turn > now + FAR and not self.giving_up
        size = 1 if is_far else self._share()
        if len(host_queue.window) > size:
            self.in_windows -= len(host_queue.window) - size
            del host_queue.window[size:]
            host_queue.more = True
        if host_queue.window or host_queue.more:
            host_queue.leaving = self.crowded and (is_far or host_queue.served >= QUANTUM)
            leave = host_queue.leaving
            self.touch(host_queue)
        else:
            leave = (
                self.crowded or len(self.host_queues) > self.max_host_queues // 2 or clock.last + IDLE < now
            )
        if (
            leave
            and host_queue.loaded
            and not (host_queue.taken or host_queue.held or clock.active or clock.expected)
        ):
            self._evict(host_queue, now)

    def _evict(self, host_queue: HostQueue, now: float = 0.0) -> None:
        self.save_clock(host_queue)
        clock, has_entries = host_queue.clock, bool(host_queue.window) or host_queue.more
        waiting = Waiting(max(now, clock.next_turn), bool(clock.aside)) if has_entries else None
        host_queue.shard.changes.waiting[host_queue.name] = waiting
        self.in_windows -= len(host_queue.window)
        host_queue.window, host_queue.more, host_queue.place = [], False, _NOWHERE
        del self.host_queues[host_queue.name]
        self.running_low.pop(host_queue.name, None)
        self._live.discard(host_queue)

    def _share(self) -> int:
        return max(1, min(LARGEST_WINDOW, self._spare // (len(self.host_queues) or 1)))

    def _window_size(self, host_queue: HostQueue) -> int:
        return max(1, min(self._share(), len(host_queue.window) + self._spare - self.in_windows))

    def _insert(self, host_queue: HostQueue, entry: Entry) -> None:
        is_full = len(host_queue.window) >= self._window_size(host_queue)
        insort(host_queue.window, entry)
        if is_full:
            host_queue.window.pop()
            host_queue.more = True
        else:
            self.in_windows += 1
        if host_queue.window[0] is entry:
            self._touched[host_queue] = None

    def _take(self, host_queue: HostQueue) -> Entry:
        entry = host_queue.window.pop(0)
        self.in_windows -= 1
        host_queue.taken.add(entry.id)
        host_queue.served += 1
        host_queue.keeps_place = False
        self._turns += 1
        self._touched[host_queue] = None
        return entry

    # Which host queue is next

    def _settle(self, now: float) -> None:
        """Put each host queue that changed, or has come due, where it belongs."""
        timed = self._timed
        while timed and timed[0][0] <= now:
            wake, _, host_queue = heapq.heappop(timed)
            if host_queue.place == _TIMED and host_queue.wake == wake:
                host_queue.place = _NOWHERE
                self._touched[host_queue] = None
        if self._resting and self._live:
            for host_queue in self._resting:
                if host_queue.place == _RESTING:
                    host_queue.place = _NOWHERE
                    self._touched[host_queue] = None
            self._resting.clear()
        touched, self._touched = self._touched, {}
        for host_queue in touched:
            window = host_queue.window
            if (window or host_queue.more) and (not host_queue.clock.aside or self.giving_up):
                self._live.add(host_queue)
            else:
                self._live.discard(host_queue)
            if (
                host_queue.more
                and len(window) <= self._share() // 8
                and not (window and host_queue.clock.delay)
            ):
                self.running_low[host_queue.name] = host_queue
            if (
                host_queue.place == _TIMED
                and host_queue.wake <= host_queue.clock.next_turn
                and not self.giving_up
            ):
                continue
            if window and host_queue.place != window[0].queue:
                host_queue.place = _NOWHERE
                if self._is_due(host_queue, now):
                    host_queue.place = window[0].queue
                    line = self._lines[host_queue.place]
                    line.insert(0 if host_queue.keeps_place else len(line), host_queue)

    def _is_due(self, host_queue: HostQueue, now: float) -> bool:
        """Whether the host queue may be served now. If only time stands in the way, it is set to wake."""
        clock = host_queue.clock
        if not host_queue.window or host_queue.held or host_queue.leaving or host_queue.shard.closing:
            return False
        if clock.aside and self.giving_up:
            return True
        if not clock.has_room:
            return False
        turn = clock.next_turn
        if turn <= now and clock.aside and not (self._live or self.keeps_trying):
            # Hosts that were set aside get new tries only beside other work, or no crawl would end.
            host_queue.place = _RESTING
            self._resting.append(host_queue)
            return False
        if turn <= now and (turn := self.clocks.book(clock, now)) <= now:
            return True
        host_queue.place, host_queue.wake = _TIMED, turn
        heapq.heappush(self._timed, (turn, next(self._order), host_queue))
        return False
