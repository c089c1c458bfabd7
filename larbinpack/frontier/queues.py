"""The four queues, the sequencer, and the choice of the next request.

Every entry is in the store, or in its shard's changes on the way there. Each host in use has a *lane*
in RAM, whose *window* holds the first few of its entries that have not been handed out. That is the
invariant: a window is always a prefix of its host's order, and ``more`` says whether anything lies
beyond it. An entry that finds no place in the window counts toward a wait queue.

The frontier does no I/O. Its driver asks which lanes are ``running_low``, reads their first entries from
the store and passes them to ``fill``; it takes a ``cut`` of the changes and stores them. No read may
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
IDLE = 30.0  # an empty lane stays this long, for the links that may yet come
SWEEP = 2500  # lanes looked at in one cut
_NOWHERE, _TIMED, _RESTING = -1, -2, -3
_URGENT = int(Queue.PRIORITY), int(Queue.PRIORITY_WAIT)
_ORDINARY = int(Queue.DISK), int(Queue.DISK_WAIT)
_IN_ORDER = tuple(map(int, Queue))


@dataclass(slots=True, eq=False)
class Lane:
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
        self.max_lanes = max(1, budget // 25)
        self.shards: dict[int, Shard] = {}
        self.lanes: dict[str, Lane] = {}
        self.running_low: dict[str, Lane] = {}
        self.in_windows = 0
        self.crowded = False  # lanes that are due wait in the store
        self.giving_up = False  # hand out what was set aside at once, to be failed
        self._spare = budget - self.max_lanes  # every lane may hold one entry beyond this
        self._touched: dict[Lane, None] = {}
        self._live: set[Lane] = set()
        self._lines: list[deque[Lane]] = [deque() for _ in Queue]
        self._timed: list[tuple[float, int, Lane]] = []
        self._resting: list[Lane] = []
        self._unswept: list[Lane] = []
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
        lane = self.lanes.get(name)
        if lane is None and not self.crowded and len(self.lanes) < self.max_lanes:
            lane = self.open_lane(shard, name)
        queue, wait_queue = _URGENT if urgent else _ORDINARY
        if kept:
            queue = wait_queue = int(kept)
        if lane is None:
            self.crowded = True
            shard.changes.arrivals[name] = urgent or shard.changes.arrivals.get(name, False)
            entry = Entry(-priority, shard.next_id, queue, record)
        else:
            window = lane.window
            fits = -priority < window[-1].rank if window else False
            fits = fits or (not lane.more and len(window) < self._window_size(lane))
            entry = Entry(-priority, shard.next_id, wait_queue if lane.loaded and not fits else queue, record)
            if fits:
                self._insert(lane, entry)
            else:
                lane.more = True
        self.activity += 1
        shard.next_id += 1
        shard.lengths[entry.queue] += 1
        if (added := shard.changes.added.get(name)) is None:
            shard.changes.added[name] = [entry]
        else:
            added.append(entry)

    def pop(self, now: float) -> tuple[Lane, Entry] | None:
        """The next entry whose host is due. Follow up with ``put_back`` or ``done``, and ``touch``."""
        self._settle(now)
        first = self._turns // SHARE % 4 if self._turns % SHARE == 0 else 0
        for queue in (first, *_IN_ORDER):
            line = self._lines[queue]
            while line:
                lane = line.popleft()
                if lane.place != queue:
                    continue
                lane.place = _NOWHERE
                if self._is_due(lane, now):
                    return lane, self._take(lane)
        return None

    def put_back(self, lane: Lane, entry: Entry) -> None:
        lane.taken.discard(entry.id)
        lane.served -= 1
        if not lane.more or (lane.window and entry < lane.window[-1]):
            self._insert(lane, entry)
        self.touch(lane)

    def hold(self, lane: Lane, entry: Entry) -> None:
        """Put an entry back, and serve the lane no more until ``release``. It then goes first."""
        lane.held = lane.keeps_place = True
        self.put_back(lane, entry)

    def release(self, lane: Lane) -> None:
        lane.held = False
        self.touch(lane)

    def done(self, lane: Lane, entry: Entry) -> None:
        self.activity += 1
        lane.shard.lengths[entry.queue] -= 1
        lane.shard.changes.removed.setdefault(lane.name, []).append(entry)

    def touch(self, lane: Lane) -> None:
        """Note that the lane, or its clock, has changed."""
        self._touched[lane] = None

    def next_due(self) -> float | None:
        """After ``pop`` found nothing: when to try again."""
        return self._timed[0][0] if self._timed else None

    def has_work(self, now: float) -> bool:
        """Whether a host in RAM has entries that are worth waiting for."""
        self._settle(now)
        return bool(self._live) or self.crowded

    def give_up(self) -> None:
        self.giving_up = True
        for lane in self.lanes.values():
            lane.place = _NOWHERE
            self.touch(lane)

    def revive(self, shard: Shard, name: str) -> None:
        """Take up a lane that was set aside."""
        if lane := self.lanes.get(name):
            lane.clock.rest_until(0.0)
            lane.place = _NOWHERE
            self.touch(lane)
        else:
            shard.changes.waiting[name], shard.changes.clocks[name] = Waiting(0.0), ClockState()
        self.activity += 1

    # The sequencer

    def open_lanes(self, due: Iterable[tuple[int, str]], are_more_due: bool) -> None:
        for number, name in due:
            self.open_lane(self.shards[number], name)
        self.crowded = are_more_due or any(shard.changes.arrivals for shard in self.shards.values())

    def open_lane(self, shard: Shard, name: str) -> Lane:
        if (lane := self.lanes.get(name)) is None:
            lane = self.lanes[name] = Lane(name, shard, self.clocks[name])
            shard.changes.waiting[name] = IN_RAM
            shard.changes.arrivals.pop(name, None)
            self.touch(lane)
            self.running_low[name] = lane
        return lane

    def wanted(self, lane: Lane) -> int:
        """How many of the lane's first entries ``fill`` needs."""
        return LARGEST_WINDOW + len(lane.taken) + 1

    def fill(self, lane: Lane, stored: list[Entry], asked: int, state: ClockState | None, now: float) -> None:
        """Rebuild a window from the lane's first ``asked`` entries in the store and those not stored yet."""
        if not lane.loaded:
            lane.loaded = True
            if state:
                self.clocks.restore(lane.clock, state, lane.shard.opened_at)
            lane.clock.last = max(lane.clock.last, lane.shard.quiet_since)
            self.clocks.review(lane.clock, now)
        unstored: Iterable[Entry] = lane.shard.changes.added.get(lane.name, ())
        if cut_short := len(stored) >= asked:
            unstored = [entry for entry in unstored if entry < stored[-1]]
        entries = sorted(entry for entry in (*stored, *unstored) if entry.id not in lane.taken)
        self.in_windows -= len(lane.window)
        lane.window = []
        lane.window = entries[: self._window_size(lane)]
        self.in_windows += len(lane.window)
        lane.more = cut_short or len(entries) > len(lane.window)
        self.running_low.pop(lane.name, None)
        self.touch(lane)

    def cut(self, now: float) -> dict[int, Changes]:
        """All changes since the last cut, by shard. Lanes that should leave RAM do so with it."""
        for shard in self.shards.values():
            for name, entries in shard.changes.removed.items():
                self.lanes[name].taken.difference_update(entry.id for entry in entries)
        if not self._unswept:
            self._unswept = list(self.lanes.values())
        for lane in self._unswept[-SWEEP:]:
            if self.lanes.get(lane.name) is lane:
                self._sweep(lane, now)
        del self._unswept[-SWEEP:]
        if len(self._timed) > 4 * self.max_lanes:
            self._timed = [item for item in self._timed if item[2].place == _TIMED]
            heapq.heapify(self._timed)
        cuts = {number: shard.cut(now) for number, shard in self.shards.items()}
        return {number: changes for number, changes in cuts.items() if changes}

    def save_clock(self, lane: Lane) -> None:
        if lane.loaded:
            lane.shard.changes.clocks[lane.name] = lane.clock.state()

    def close_shard(self, shard: Shard) -> None:
        """Give up a shard in good order. Its last changes remain to be cut."""
        for lane in [lane for lane in self.lanes.values() if lane.shard is shard]:
            lane.more |= len(lane.taken) > len(shard.changes.removed.get(lane.name, ()))
            self._evict(lane)
        del self.shards[shard.number]
        shard.must_store = True

    def _sweep(self, lane: Lane, now: float) -> None:
        clock = lane.clock
        is_far = clock.next_turn > now + FAR and not self.giving_up
        size = 1 if is_far else self._share()
        if len(lane.window) > size:
            self.in_windows -= len(lane.window) - size
            del lane.window[size:]
            lane.more = True
        if lane.window or lane.more:
            lane.leaving = self.crowded and (is_far or lane.served >= QUANTUM)
            leave = lane.leaving
            self.touch(lane)
        else:
            leave = self.crowded or len(self.lanes) > self.max_lanes // 2 or clock.last + IDLE < now
        if leave and lane.loaded and not (lane.taken or lane.held or clock.active or clock.expected):
            self._evict(lane, now)

    def _evict(self, lane: Lane, now: float = 0.0) -> None:
        self.save_clock(lane)
        clock, has_entries = lane.clock, bool(lane.window) or lane.more
        waiting = Waiting(max(now, clock.next_turn), bool(clock.aside)) if has_entries else None
        lane.shard.changes.waiting[lane.name] = waiting
        self.in_windows -= len(lane.window)
        lane.window, lane.more, lane.place = [], False, _NOWHERE
        del self.lanes[lane.name]
        self.running_low.pop(lane.name, None)
        self._live.discard(lane)

    def _share(self) -> int:
        return max(1, min(LARGEST_WINDOW, self._spare // (len(self.lanes) or 1)))

    def _window_size(self, lane: Lane) -> int:
        return max(1, min(self._share(), len(lane.window) + self._spare - self.in_windows))

    def _insert(self, lane: Lane, entry: Entry) -> None:
        is_full = len(lane.window) >= self._window_size(lane)
        insort(lane.window, entry)
        if is_full:
            lane.window.pop()
            lane.more = True
        else:
            self.in_windows += 1
        if lane.window[0] is entry:
            self._touched[lane] = None

    def _take(self, lane: Lane) -> Entry:
        entry = lane.window.pop(0)
        self.in_windows -= 1
        lane.taken.add(entry.id)
        lane.served += 1
        lane.keeps_place = False
        self._turns += 1
        self._touched[lane] = None
        return entry

    # Which lane is next

    def _settle(self, now: float) -> None:
        """Put each lane that changed, or has come due, where it belongs."""
        timed = self._timed
        while timed and timed[0][0] <= now:
            wake, _, lane = heapq.heappop(timed)
            if lane.place == _TIMED and lane.wake == wake:
                lane.place = _NOWHERE
                self._touched[lane] = None
        if self._resting and self._live:
            for lane in self._resting:
                if lane.place == _RESTING:
                    lane.place = _NOWHERE
                    self._touched[lane] = None
            self._resting.clear()
        touched, self._touched = self._touched, {}
        for lane in touched:
            window = lane.window
            if (window or lane.more) and (not lane.clock.aside or self.giving_up):
                self._live.add(lane)
            else:
                self._live.discard(lane)
            if lane.more and len(window) <= self._share() // 8 and not (window and lane.clock.delay):
                self.running_low[lane.name] = lane
            if lane.place == _TIMED and lane.wake <= lane.clock.next_turn and not self.giving_up:
                continue
            if window and lane.place != window[0].queue:
                lane.place = _NOWHERE
                if self._is_due(lane, now):
                    lane.place = window[0].queue
                    line = self._lines[lane.place]
                    line.insert(0 if lane.keeps_place else len(line), lane)

    def _is_due(self, lane: Lane, now: float) -> bool:
        """Whether the lane may be served now. If only time stands in the way, it is set to wake."""
        clock = lane.clock
        if not lane.window or lane.held or lane.leaving or lane.shard.closing:
            return False
        if clock.aside and self.giving_up:
            return True
        if not clock.has_room:
            return False
        turn = clock.next_turn
        if turn <= now and clock.aside and not (self._live or self.keeps_trying):
            # Hosts that were set aside get new tries only beside other work, or no crawl would end.
            lane.place = _RESTING
            self._resting.append(lane)
            return False
        if turn <= now and (turn := self.clocks.book(clock, now)) <= now:
            return True
        lane.place, lane.wake = _TIMED, turn
        heapq.heappush(self._timed, (turn, next(self._order), lane))
        return False
