"""The four queues, the sequencer, and the choice of the next request.

Every entry is in the store, or in its shard's changes on the way there. Each host in use has a *host queue*
in RAM, whose *window* holds the first few of its entries that have not been handed out. That is the
invariant: a window is always a prefix of its host's order, and ``more`` says whether anything lies
beyond it. An entry that finds no place in the window counts toward a wait queue.

The frontier does no I/O. Its driver asks which host queues are ``running_low``, reads their first entries
from the store and passes them to ``fill``; it takes the pending changes and stores them. No read may
overlap their storing.
"""

import heapq
from bisect import insort
from collections import deque
from collections.abc import Iterable
from itertools import count

from larbinpack.frontier.clock import Clocks, ClockState
from larbinpack.frontier.host_queue import NOWHERE, RESTING, TIMED, HostQueue
from larbinpack.frontier.shard import IN_RAM, Changes, Entry, Queue, Shard, Waiting

LARGEST_WINDOW = 64
SHARE = 8  # every eighth turn goes round the four queues, so that none starves
QUANTUM = 256  # turns that a host gets before it makes way for one that waits in the store
RUN = 8  # turns for which a host that is due goes first, so that they share a connection
FAR = 10.0  # a host that is due later than this keeps one entry in RAM, and gives way when crowded
IDLE = 30.0  # an empty host queue stays this long, for the links that may yet come
SWEEP = 2500  # host queues looked at for one commit
_URGENT = int(Queue.PRIORITY), int(Queue.PRIORITY_WAIT)
_ORDINARY = int(Queue.DISK), int(Queue.DISK_WAIT)
_IN_ORDER = tuple(map(int, Queue))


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
        host = self.host_queues.get(name)
        if host is None and not self.crowded and len(self.host_queues) < self.max_host_queues:
            host = self.open_host_queue(shard, name)
        queue, wait_queue = _URGENT if urgent else _ORDINARY
        if kept:
            queue = wait_queue = int(kept)
        if host is None:
            self.crowded = True
            shard.changes.arrivals[name] = urgent or shard.changes.arrivals.get(name, False)
            entry = Entry(-priority, shard.next_id, queue, record)
        else:
            window = host.window
            fits = -priority < window[-1].rank if window else False
            fits = fits or (not host.more and len(window) < self._window_size(host))
            entry = Entry(-priority, shard.next_id, wait_queue if host.loaded and not fits else queue, record)
            if fits:
                self._insert(host, entry)
            else:
                host.more = True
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
                host = line.popleft()
                if host.place != queue:
                    continue
                host.place = NOWHERE
                if self._is_due(host, now):
                    return host, self._take(host)
        return None

    def put_back(self, host: HostQueue, entry: Entry) -> None:
        host.taken.discard(entry.id)
        host.served -= 1
        if not host.more or (host.window and entry < host.window[-1]):
            self._insert(host, entry)
        self.touch(host)

    def hold(self, host: HostQueue, entry: Entry) -> None:
        """Put an entry back, and serve the host queue no more until ``release``. It then goes first."""
        host.held = host.keeps_place = True
        self.put_back(host, entry)

    def release(self, host: HostQueue) -> None:
        host.held = False
        self.touch(host)

    def done(self, host: HostQueue, entry: Entry) -> None:
        self.activity += 1
        host.shard.lengths[entry.queue] -= 1
        host.shard.changes.removed.setdefault(host.name, []).append(entry)

    def touch(self, host: HostQueue) -> None:
        """Note that the host queue, or its clock, has changed."""
        self._touched[host] = None

    def next_due(self) -> float | None:
        """After ``pop`` found nothing: when to try again."""
        return self._timed[0][0] if self._timed else None

    def has_work(self, now: float) -> bool:
        """Whether a host in RAM has entries that are worth waiting for."""
        self._settle(now)
        return bool(self._live) or self.crowded

    def give_up(self) -> None:
        self.giving_up = True
        for host in self.host_queues.values():
            host.place = NOWHERE
            self.touch(host)

    def revive(self, shard: Shard, name: str) -> None:
        """Take up a host queue that was set aside."""
        if host := self.host_queues.get(name):
            host.clock.rest_until(0.0)
            host.place = NOWHERE
            self.touch(host)
        else:
            shard.changes.waiting[name], shard.changes.clocks[name] = Waiting(0.0), ClockState()
        self.activity += 1

    # The sequencer

    def open_host_queues(self, due: Iterable[tuple[int, str]], are_more_due: bool) -> None:
        for number, name in due:
            self.open_host_queue(self.shards[number], name)
        self.crowded = are_more_due or any(shard.changes.arrivals for shard in self.shards.values())

    def open_host_queue(self, shard: Shard, name: str) -> HostQueue:
        if (host := self.host_queues.get(name)) is None:
            host = self.host_queues[name] = HostQueue(name, shard, self.clocks[name])
            shard.changes.waiting[name] = IN_RAM
            shard.changes.arrivals.pop(name, None)
            self.touch(host)
            self.running_low[name] = host
        return host

    def wanted(self, host: HostQueue) -> int:
        """How many of the host queue's first entries ``fill`` needs."""
        return LARGEST_WINDOW + len(host.taken) + 1

    def fill(
        self, host: HostQueue, stored: list[Entry], asked: int, state: ClockState | None, now: float
    ) -> None:
        """Rebuild a window from its first ``asked`` entries in the store and those not stored yet."""
        if not host.loaded:
            host.loaded = True
            if state:
                self.clocks.restore(host.clock, state, host.shard.opened_at)
            host.clock.last = max(host.clock.last, host.shard.quiet_since)
            self.clocks.review(host.clock, now)
        unstored: Iterable[Entry] = host.shard.changes.added.get(host.name, ())
        if cut_short := len(stored) >= asked:
            unstored = [entry for entry in unstored if entry < stored[-1]]
        entries = sorted(entry for entry in (*stored, *unstored) if entry.id not in host.taken)
        self.in_windows -= len(host.window)
        host.window = []
        host.window = entries[: self._window_size(host)]
        self.in_windows += len(host.window)
        host.more = cut_short or len(entries) > len(host.window)
        self.running_low.pop(host.name, None)
        self.touch(host)

    def take_changes(self, now: float) -> dict[int, Changes]:
        """All changes since the last call, by shard. Host queues that should leave RAM do so with it."""
        for shard in self.shards.values():
            for name, entries in shard.changes.removed.items():
                self.host_queues[name].taken.difference_update(entry.id for entry in entries)
        if not self._unswept:
            self._unswept = list(self.host_queues.values())
        for host in self._unswept[-SWEEP:]:
            if self.host_queues.get(host.name) is host:
                self._sweep(host, now)
        del self._unswept[-SWEEP:]
        if len(self._timed) > 4 * self.max_host_queues:
            self._timed = [item for item in self._timed if item[2].place == TIMED]
            heapq.heapify(self._timed)
        taken = {number: shard.take_changes(now) for number, shard in self.shards.items()}
        return {number: changes for number, changes in taken.items() if changes}

    def save_clock(self, host: HostQueue) -> None:
        if host.loaded:
            host.shard.changes.clocks[host.name] = host.clock.state()

    def close_shard(self, shard: Shard) -> None:
        """Give up a shard in good order. Its last changes remain to be taken."""
        for host in [host for host in self.host_queues.values() if host.shard is shard]:
            host.more |= len(host.taken) > len(shard.changes.removed.get(host.name, ()))
            self._evict(host)
        del self.shards[shard.number]
        shard.must_store = True

    def _sweep(self, host: HostQueue, now: float) -> None:
        clock = host.clock
        is_far = clock.next_turn > now + FAR and not self.giving_up
        size = 1 if is_far else self._share()
        if len(host.window) > size:
            self.in_windows -= len(host.window) - size
            del host.window[size:]
            host.more = True
        if host.window or host.more:
            host.leaving = self.crowded and (is_far or host.served >= QUANTUM)
            leave = host.leaving
            self.touch(host)
        else:
            leave = (
                self.crowded or len(self.host_queues) > self.max_host_queues // 2 or clock.last + IDLE < now
            )
        if leave and host.loaded and not (host.taken or host.held or clock.active or clock.expected):
            self._evict(host, now)

    def _evict(self, host: HostQueue, now: float = 0.0) -> None:
        self.save_clock(host)
        clock, has_entries = host.clock, bool(host.window) or host.more
        waiting = Waiting(max(now, clock.next_turn), bool(clock.aside)) if has_entries else None
        host.shard.changes.waiting[host.name] = waiting
        self.in_windows -= len(host.window)
        host.window, host.more, host.place = [], False, NOWHERE
        del self.host_queues[host.name]
        self.running_low.pop(host.name, None)
        self._live.discard(host)

    def _share(self) -> int:
        return max(1, min(LARGEST_WINDOW, self._spare // (len(self.host_queues) or 1)))

    def _window_size(self, host: HostQueue) -> int:
        return max(1, min(self._share(), len(host.window) + self._spare - self.in_windows))

    def _insert(self, host: HostQueue, entry: Entry) -> None:
        is_full = len(host.window) >= self._window_size(host)
        insort(host.window, entry)
        if is_full:
            host.window.pop()
            host.more = True
        else:
            self.in_windows += 1
        if host.window[0] is entry:
            self._touched[host] = None

    def _take(self, host: HostQueue) -> Entry:
        entry = host.window.pop(0)
        self.in_windows -= 1
        host.taken.add(entry.id)
        host.served += 1
        host.keeps_place = host.served % RUN != 1  # not after its first turn: breadth comes first
        self._turns += 1
        self._touched[host] = None
        return entry

    # Which host queue is next

    def _settle(self, now: float) -> None:
        """Put each host queue that changed, or has come due, where it belongs."""
        timed = self._timed
        while timed and timed[0][0] <= now:
            wake, _, host = heapq.heappop(timed)
            if host.place == TIMED and host.wake == wake:
                host.place = NOWHERE
                self._touched[host] = None
        if self._resting and self._live:
            for host in self._resting:
                if host.place == RESTING:
                    host.place = NOWHERE
                    self._touched[host] = None
            self._resting.clear()
        touched, self._touched = self._touched, {}
        for host in touched:
            window = host.window
            if (window or host.more) and (not host.clock.aside or self.giving_up):
                self._live.add(host)
            else:
                self._live.discard(host)
            if host.more and len(window) <= self._share() // 8 and not (window and host.clock.delay):
                self.running_low[host.name] = host
            if host.place == TIMED and host.wake <= host.clock.next_turn and not self.giving_up:
                continue
            if window and host.place != window[0].queue:
                host.place = NOWHERE
                if self._is_due(host, now):
                    host.place = window[0].queue
                    line = self._lines[host.place]
                    line.insert(0 if host.keeps_place else len(line), host)

    def _is_due(self, host: HostQueue, now: float) -> bool:
        """Whether the host queue may be served now. If only time stands in the way, it is set to wake."""
        clock = host.clock
        if not host.window or host.held or host.leaving or host.shard.closing:
            return False
        if clock.aside and self.giving_up:
            return True
        if not clock.has_room:
            return False
        turn = clock.next_turn
        if turn <= now and clock.aside and not (self._live or self.keeps_trying):
            # Hosts that were set aside get new tries only beside other work, or no crawl would end.
            host.place = RESTING
            self._resting.append(host)
            return False
        if turn <= now and (turn := self.clocks.book(clock, now)) <= now:
            return True
        host.place, host.wake = TIMED, turn
        heapq.heappush(self._timed, (turn, next(self._order), host))
        return False
