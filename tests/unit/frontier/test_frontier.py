"""Drive the frontier and a real store with a fake clock, against a plain model."""

import random
from collections import defaultdict

import pytest

from larbinpack.frontier.clock import Clocks, Pace
from larbinpack.frontier.queues import QUANTUM, RUN, Frontier
from larbinpack.frontier.shard import Queue, Shard
from larbinpack.seen.table import BitTable
from larbinpack.stores.base import Batch
from larbinpack.stores.sqlite import SqliteStore

START = 1000.0


class Rig:
    """Does for the frontier what the scheduler and the commit cycle do."""

    def __init__(self, budget=100_000, pace=lambda name: Pace(1.0, 1), ip_delay=0.0):
        self.store, self.now = SqliteStore.for_crawl(None), START
        self._setup = budget, pace, ip_delay
        self.restart()

    def restart(self):
        budget, pace, ip_delay = self._setup
        self.clocks = Clocks(pace, ip_delay, 300)
        self.frontier = Frontier(self.clocks, budget)
        self.shard = Shard(0, self.store.load(0), lambda name, logs: BitTable(name, logs, 10), self.now)
        self.frontier.shards[0] = self.shard

    def add(self, host, label, priority=0):
        self.frontier.add(self.shard, host, str(label).encode(), priority, priority > 0)

    def commit(self):
        frontier = self.frontier
        self.store.commit(Batch(frontier.take_changes(self.now)))
        due = self.store.due(
            [0], self.now, frontier.max_host_queues - len(frontier.host_queues), frontier.has_work(self.now)
        )
        for _, name in due.host_queues:
            frontier.open_host_queue(self.shard, name)
        frontier.crowded = due.more_due

    def refill(self, meanwhile=lambda: None):
        host_queues = list(self.frontier.running_low.values())
        wanted = [(0, host_queue.name, self.frontier.wanted(host_queue)) for host_queue in host_queues]
        heads = self.store.heads(wanted)
        meanwhile()  # Redis answers later
        for host_queue, (*_, asked), head in zip(host_queues, wanted, heads, strict=True):
            self.frontier.fill(host_queue, head.entries, asked, head.clock, self.now)

    def send(self):
        if popped := self.frontier.pop(self.now):
            self.clocks.begin(popped[0].clock, self.now)
        return popped

    def finish(self, host_queue, entry, is_well=True, retry_after=None):
        sent = host_queue.clock.last
        self.clocks.end(host_queue.clock, self.now, retry_after)
        if is_well:
            self.clocks.recovered(host_queue.clock, self.now, sent)
        else:
            self.clocks.back_off(host_queue.clock, self.now, sent)
            self.clocks.set_aside_if_hopeless(host_queue.clock, self.now, "503")
        self.frontier.done(host_queue, entry)
        self.frontier.touch(host_queue)

    def fetch(self, **how):
        """One request, start to end. Returns its host queue and entry."""
        self.frontier.has_work(self.now)
        self.refill()
        if popped := self.send():
            self.finish(*popped, **how)
        return popped


@pytest.mark.parametrize("seed", range(40))
def test_every_request_comes_out_once_in_order_and_never_early(seed):
    rng = random.Random(seed)
    paces = {
        f"h{n}": Pace(rng.choice([0, 0.5, 3, 20]), rng.choice([1, 1, 3])) for n in range(rng.randint(1, 12))
    }
    budget = rng.choice([30, 100, 1000])
    rig, queued, flying, last = Rig(budget, paces.get), defaultdict(list), [], defaultdict(float)
    labels = iter(range(10**6))

    def add():
        host = rng.choice(list(paces))
        for _ in range(rng.choice([1, 1, 5, 90])):
            priority, label = rng.choice([0, 0, 0, 0, -1, 1, 2]), next(labels)
            queued[host].append((-priority, label))
            rig.add(host, label, priority)

    def send():
        if not (popped := rig.frontier.pop(rig.now)):
            return
        (host_queue, entry), pace = popped, paces[popped[0].name]
        assert (entry.rank, int(entry.record)) == min(queued[host_queue.name])
        assert rig.now >= last[host_queue.name] + pace.delay
        assert sum(other.name == host_queue.name for other, _ in flying) < pace.concurrency
        if rng.random() < 0.1:
            rig.frontier.put_back(host_queue, entry)
            return
        queued[host_queue.name].remove(min(queued[host_queue.name]))
        rig.clocks.begin(host_queue.clock, rig.now)
        last[host_queue.name] = rig.now
        flying.append(popped)

    def finish():
        if flying:
            host_queue, entry = flying.pop(rng.randrange(len(flying)))
            rig.finish(host_queue, entry)
            last[host_queue.name] = rig.now

    def wait():
        rig.now += rng.choice([0.1, 1, 15])

    def refill():
        rig.refill(meanwhile=lambda: rng.choice([add, send, finish, wait])() if adding else None)

    def crash():
        while flying:
            finish()
        rig.commit()
        rig.restart()

    adding, steps = True, [send, finish, wait, refill, rig.commit]
    for _ in range(300):
        rng.choices([*steps, add, crash], [30, 20, 10, 15, 8, 4, 0.5])[0]()
        assert (
            rig.frontier.in_windows
            == sum(len(host_queue.window) for host_queue in rig.frontier.host_queues.values())
            <= budget
        )
        assert sum(rig.shard.lengths) == sum(map(len, queued.values())) + len(flying)
    adding = False
    for _ in range(20_000):
        if not (flying or any(queued.values())):
            break
        for step in steps:
            step()
    rig.commit()
    assert not any(queued.values()) and not any(rig.store.lengths())


def test_no_due_host_starves_behind_endless_ones():
    rig, served = Rig(budget=50, pace=lambda name: Pace(0, 1)), set()  # two hosts fit in RAM
    for host in ("a", "b", "c", "d"):
        rig.add(host, 0)
    for turn in range(6 * QUANTUM):
        if popped := rig.fetch():
            served.add(popped[0].name)
            rig.add(popped[0].name, turn, priority=1)
            rig.add(popped[0].name, turn)
        if turn % 20 == 0:
            rig.now += 0.5
            rig.commit()
    assert served == {"a", "b", "c", "d"}


def test_every_host_has_a_first_turn_and_then_runs_that_share_a_connection():
    rig = Rig(pace=lambda name: Pace(0, 1))
    for host in "abc":
        for n in range(20):
            rig.add(host, n)
    order = "".join(rig.fetch()[0].name for _ in range(3 + 4 * RUN))
    assert order == "abc" + "".join(host * RUN for host in "abca")


def test_the_priority_queue_goes_first_but_the_wait_queue_gets_a_share():
    rig = Rig(pace=lambda name: Pace(0, 1))
    rig.add("deep", 0)
    rig.refill()
    for n in range(1, 200):
        rig.add("deep", n)
    assert rig.shard.lengths == [0, 0, 64, 136, 0, 0]
    for _ in range(64):
        rig.fetch()
    queues = []
    for n in range(64):
        rig.add(f"urgent{n}", n, priority=1)
        queues.append(rig.fetch()[1].queue)
    assert queues.count(Queue.PRIORITY) > 56 and Queue.DISK_WAIT in queues


def test_hosts_on_one_address_take_turns():
    rig, times = Rig(ip_delay=0.25), []
    for n in range(8):
        rig.add(f"h{n}", n)
        rig.clocks[f"h{n}"].address = "192.0.2.1"
    while len(times) < 8:
        if rig.fetch():
            times.append(rig.now - START)
        else:
            rig.now = rig.frontier.next_due()
    assert times == [n * 0.25 for n in range(8)]


def test_back_off_doubles_until_the_host_is_set_aside():
    rig, times = Rig(pace=lambda name: Pace(0, 1)), []
    for n in range(20):
        rig.add("busy", n)
    while rig.frontier.has_work(rig.now):
        if rig.fetch(is_well=False):
            times.append(rig.now - START)
        else:
            rig.now = rig.frontier.next_due()
    assert times == [0, 1, 3, 7, 15] and sum(rig.shard.lengths) == 15
    rig.commit()
    rig.restart()
    rig.now += 60
    rig.commit()
    assert rig.fetch(), "a resumed job takes the host up again"


def test_a_host_that_has_answered_is_waited_for_longer():
    rig = Rig(pace=lambda name: Pace(0, 1))
    for n in range(20):
        rig.add("host", n)
    rig.fetch()
    while rig.frontier.has_work(rig.now):
        if not rig.fetch(is_well=False):
            rig.now = rig.frontier.next_due()
    assert rig.now - START == 60


def test_failures_between_answers_do_not_set_a_host_aside():
    rig = Rig(pace=lambda name: Pace(0, 1))
    for n in range(200):
        rig.add("host", n)
    for n in range(200):
        assert rig.fetch(is_well=n % 2)
        rig.now += 1


def test_a_long_retry_after_outlives_a_crash():
    rig = Rig()
    rig.add("host", 0)
    rig.add("host", 1)
    rig.frontier.save_clock(rig.fetch(is_well=False, retry_after=3600)[0])
    rig.commit()
    rig.now += 100
    rig.restart()
    rig.commit()
    assert not rig.fetch() and not rig.frontier.has_work(rig.now)
    rig.now += 3500
    rig.restart()
    rig.commit()
    assert rig.fetch()
