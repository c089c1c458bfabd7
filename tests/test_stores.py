"""One contract, for both stores."""

import time

import pytest
from scrapy.settings import Settings

from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import IN_RAM, Changes, Entry, Offer, Waiting
from larbinpack.stores.base import Batch, Fenced
from larbinpack.stores.fleet import Fleet
from larbinpack.stores.redis import RedisStore
from larbinpack.stores.sqlite import SqliteStore

HOST = "www.a.test"


def join(server):
    store = RedisStore(Settings({"REDIS_URL": server.url}), "job {1}", "larbin")
    Fleet(store).take(range(store.shards))
    return store


class Subject:
    def __init__(self, opener):
        self._opener, self.store = opener, None
        self.reopen()

    def reopen(self):
        if self.store and self.store.shared:
            Fleet(self.store).release(range(self.store.shards))
        if self.store:
            self.store.close()
        self.store = self._opener()
        self.shard = self.store.shard_of(HOST)
        return self.store.load(self.shard)

    def commit(self, **changes):
        self.store.commit(Batch({self.shard: Changes(meta={"at": 50.0}, **changes)}))

    def head(self, count=10):
        return self.store.heads([(self.shard, HOST, count)])[0]

    def due(self, now, limit=10, with_aside=False):
        lanes, *rest = self.store.due([self.shard], now, limit, with_aside)
        return [name for _, name in lanes], *rest


@pytest.fixture(params=["sqlite", "redis"])
def subject(request, tmp_path):
    server = request.getfixturevalue("redis_server") if request.param == "redis" else None
    made = Subject(lambda: join(server) if server else SqliteStore.for_crawl(str(tmp_path / "job")))
    yield made
    made.store.close()


def entry(number, rank=0, queue=2):
    return Entry(rank, number, queue, f'["a.test/","https://{HOST}/"]\nhttp://{HOST}/{number}'.encode())


def test_entries_come_in_order_until_they_are_removed(subject):
    entries = [entry(0), entry(1, -2, 0), entry(1 << 40, 10), entry(3, 9), entry(4)]
    subject.commit(waiting={HOST: IN_RAM}, added={HOST: entries})
    assert subject.head().entries == list(subject.store.entries(HOST)) == sorted(entries)
    subject.commit(added={HOST: [entry(5)]}, removed={HOST: [entry(5), entries[1], entries[4]]})
    assert subject.head(2).entries == [entries[0], entries[3]]
    assert subject.reopen().lengths == subject.store.lengths() == [0, 0, 3, 0, 0, 0]


def test_a_large_commit(subject):
    entries = [entry(n) for n in range(20_000)]
    subject.commit(arrivals={HOST: False}, added={HOST: entries})
    assert list(subject.store.entries(HOST)) == entries
    assert list(subject.store.lanes()) == [(HOST, None)]


def test_lanes_wake_in_order(subject):
    waiting = {"late": Waiting(90), "early": Waiting(10), "parked": Waiting(20, True), "here": IN_RAM}
    subject.commit(waiting=waiting, arrivals={"new": False, "urgent": True, "late": False})
    assert subject.due(60) == (["urgent", "early", "new"], False, True)
    assert subject.due(60, limit=1) == (["urgent"], True, True)
    assert "parked" in subject.due(60, with_aside=True)[0]
    subject.commit(waiting=dict.fromkeys(["late", "early", "new", "urgent"]))
    assert subject.due(100) == ([], False, False)
    subject.reopen()
    assert sorted(subject.due(0)[0]) == ["here", "parked"]


def test_clocks_logs_and_meta_survive(subject):
    clock = ClockState(1.5, 2.5, 0.0, 10.0, "why", 3.0)
    subject.commit(waiting={HOST: None}, clocks={HOST: clock}, url_logs=[("a", b"\0"), ("b", b"1")])
    subject.commit(url_logs=[("a", b"\xff")], content_logs=[("b", None)])
    saved = subject.reopen()
    assert {name: list(parts) for name, parts in saved.logs.items()} == {"a": [b"\0", b"\xff"]}
    assert (saved.meta, subject.head().clock) == ({"at": 50.0}, clock)


def test_notes(subject):
    subject.store.commit(Batch(notes={"t": {"a": b"1", "é": b"2"}, "other": {"a": b"3"}}))
    subject.store.commit(Batch(notes={"t": {"a": b"4"}}))
    assert subject.store.recall("t", ["a", "missing"]) == [b"4", None]
    assert dict(subject.store.notes("t")) == {"a": b"4", "é": b"2"}


def test_budgets(subject):
    store = subject.store
    assert [store.spend("b", spender, 2) for spender in "xxyzx"] == [True, True, True, False, True]
    store.refund("b", "z")
    assert not store.spend("b", "z", 2)
    store.refund("b", "x")
    assert store.spend("b", "z", 2)


def test_input_stays_until_it_is_consumed(subject):
    subject.store.push_input([b"a", b"b", b"a"])
    assert subject.store.read_input(2) == subject.store.read_input(2) == [b"a", b"b"]
    subject.store.commit(Batch(consumed=[b"a", b"b"]))
    assert subject.store.read_input(5) == [b"a"]


def test_redis_applies_a_resent_commit_once(redis_server):
    subject = Subject(lambda: join(redis_server))
    for _ in range(2):
        subject.store.numbers[subject.shard] = 0
        subject.commit(added={HOST: [entry(0), entry(1)]}, removed={HOST: [entry(0)]})
    assert subject.head().entries == [entry(1)] and sum(subject.store.lengths()) == 1


@pytest.mark.parametrize("fault", ["lease", "lost writes"])
def test_redis_fences_a_worker_off(redis_server, fault):
    subject = Subject(lambda: join(redis_server))
    subject.commit(added={HOST: [entry(0)]})
    if fault == "lease":
        redis_server.client.set(subject.store.key(subject.shard, "lease"), "another")
    else:
        redis_server.client.hset(subject.store.key(subject.shard, "meta"), "number", 0)
    with pytest.raises(Fenced):
        subject.commit(removed={HOST: [entry(0)]})
    assert subject.head().entries == [entry(0)]


def test_redis_mail_stays_until_the_next_commit(redis_server):
    subject, offer = Subject(lambda: join(redis_server)), Offer(HOST, -(1 << 127), b"[]\nx", 2, True, 3, (5,))
    subject.store.commit(Batch(mail={subject.shard: [offer]}))
    for _ in range(2):
        subject.reopen()
        assert subject.store.read_mail([subject.shard]) == {subject.shard: [offer]}
    subject.commit()
    assert subject.store.read_mail([subject.shard]) == {}


def test_redis_spaces_the_turns_of_an_address(redis_server):
    began = time.monotonic()
    first, second, other = join(redis_server).reserve_turns([("a", 60), ("a", 60), ("b", 60)])
    (third,) = join(redis_server).reserve_turns([("a", 60)])
    assert (first, second, other) == (0, 60, 0) and 119.9 - (time.monotonic() - began) <= third <= 120


@pytest.mark.parametrize("name", ["h{}.localhost", "shop{}.example", "10.0.0.{}"])
def test_redis_spreads_numbered_hosts_over_its_shards(redis_server, name):
    store = join(redis_server)
    assert len({store.shard_of(name.format(number)) for number in range(20)}) >= 14  # 17 on average
