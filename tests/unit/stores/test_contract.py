"""One contract, for SQLite, a lone Redis and a Cluster."""

import time
from uuid import uuid4

import pytest
from scrapy.settings import Settings

from larbinpack.errors import JobError
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import IN_RAM, Changes, Entry, Offer, Waiting
from larbinpack.stores.base import Batch, Fenced, Outage
from larbinpack.stores.redis import RedisStore
from larbinpack.stores.roster import Roster
from larbinpack.stores.sqlite import SqliteStore
from tests.support.servers import RedisCluster

HOST = "www.a.test"


def join(settings):
    store = RedisStore(
        Settings(settings), settings.get("LARBIN_JOB", "job {1}"), settings.get("LARBIN_JOB", "a")
    )
    store.set_format()
    (roster := Roster(store)).answer_roll({})
    roster.take(range(store.shards))
    return store


class Subject:
    def __init__(self, opener):
        self._opener, self.store = opener, None
        self.reopen()

    def reopen(self):
        if self.store and self.store.has_workers:
            Roster(self.store).leave()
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
        host_queues, *rest = self.store.due([self.shard], now, limit, with_aside)
        return [name for _, name in host_queues], *rest


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster"), node_timeout=5000) as made:
        yield made


def settings_for(request):
    servers = request.getfixturevalue(request.param)
    return servers.settings | {"LARBIN_JOB": f"job {uuid4().hex} {{1}}"}


@pytest.fixture(params=["redis_server", "cluster"])
def shared(request):
    """The settings of a new job."""
    return settings_for(request)


@pytest.fixture(params=["sqlite", "redis_server", "cluster"])
def subject(request, tmp_path):
    settings = request.param != "sqlite" and settings_for(request)
    made = Subject(lambda: join(settings) if settings else SqliteStore.for_crawl(str(tmp_path / "job")))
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
    assert list(subject.store.host_queues()) == [(HOST, None)]


def test_host_queues_wake_in_order(subject):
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


def test_tables(subject):
    subject.store.commit(Batch(rows={"t": {"a": b"1", "é": b"2"}, "other": {"a": b"3"}}))
    subject.store.commit(Batch(rows={"t": {"a": b"4"}}))
    assert subject.store.raw_values("t", ["a", "missing"]) == [b"4", None]
    assert dict(subject.store.raw_rows("t")) == {"a": b"4", "é": b"2"}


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


def test_redis_applies_a_resent_commit_once(shared):
    subject = Subject(lambda: join(shared))
    for _ in range(2):
        subject.store.numbers[subject.shard] = 0
        subject.commit(added={HOST: [entry(0), entry(1)]}, removed={HOST: [entry(0)]})
    assert subject.head().entries == [entry(1)] and sum(subject.store.lengths()) == 1


@pytest.mark.parametrize("fault", ["lease", "lost writes"])
def test_redis_fences_a_worker_off(shared, fault):
    subject = Subject(lambda: join(shared))
    subject.commit(added={HOST: [entry(0)]})
    if fault == "lease":
        subject.store.run([("SET", subject.store.key(subject.shard, "lease"), "another")])
    else:
        subject.store.run([("HSET", subject.store.key(subject.shard, "meta"), "number", 0)])
    with pytest.raises(Fenced):
        subject.commit(removed={HOST: [entry(0)]})
    assert subject.head().entries == [entry(0)]


def test_redis_mail_stays_until_the_next_commit(shared):
    subject, offer = Subject(lambda: join(shared)), Offer(HOST, -(1 << 127), b"[]\nx", 2, True, 3, (5,))
    subject.store.commit(Batch(mail={subject.shard: [offer]}))
    for _ in range(2):
        subject.reopen()
        assert subject.store.read_mail([subject.shard]) == {subject.shard: [offer]}
    subject.commit()
    assert subject.store.read_mail([subject.shard]) == {}


def test_redis_spaces_the_turns_of_an_address(shared):
    began = time.monotonic()
    first, second, other = join(shared).reserve_turns([("a", 60), ("a", 60), ("b", 60)])
    (third,) = join(shared).reserve_turns([("a", 60)])
    assert (first, second, other) == (0, 60, 0) and 119.9 - (time.monotonic() - began) <= third <= 120


def test_redis_delivers_resent_mail_once(shared):
    subject, offer = Subject(lambda: join(shared)), Offer(HOST, 1, b"x", force=True)
    first, second = (Batch(mail={subject.shard: [offer]}) for _ in range(2))
    for batch in (first, first, second):
        subject.store.commit(batch)
    assert subject.store.read_mail([subject.shard]) == {subject.shard: [offer, offer]}


def test_redis_drops_no_unread_letter_when_a_read_one_was_lost(shared):
    subject, (lost, unread) = Subject(lambda: join(shared)), (Offer(HOST, key, b"x") for key in (1, 2))
    store, shard = subject.store, subject.shard
    store.commit(Batch(mail={shard: [lost]}))
    store.read_mail([shard])
    store.run([("DEL", store.key(shard, "inbox"), store.key(shard, "opened"))])
    store.commit(Batch(mail={shard: [unread]}))
    subject.commit()
    assert store.read_mail([shard]) == {shard: [unread]}


@pytest.mark.parametrize("add", [("RPUSH",), ("SADD",), ("ZADD", 0)])
def test_redis_reads_its_own_input_and_then_that_of_scrapy_redis(shared, add):
    key = f"urls of {uuid4().hex}"
    shared |= {"REDIS_START_URLS_KEY": key}
    shared |= {"REDIS_START_URLS_AS_SET": "SADD" in add, "REDIS_START_URLS_AS_ZSET": "ZADD" in add}
    store, other = join(shared), join(shared | {"LARBIN_JOB": key})
    store.run([(add[0], key, *add[1:], b"for any")])
    store.push_input([b"own"])
    assert other.read_input(5) == [b"for any"]
    for line in (b"own", b"for any"):
        assert store.read_input(5) == [line]
        store.commit(Batch(consumed=[line]))
    assert store.read_input(5) == []


def test_redis_clears_one_job(shared):
    kept, cleared = Subject(lambda: join(shared | {"LARBIN_JOB": shared["LARBIN_JOB"] + "2"})), join(shared)
    kept.commit(added={HOST: [entry(0)]})
    assert cleared.clear() > 64 and cleared.clear() == 0
    assert kept.head().entries == [entry(0)]


def test_a_script_never_sees_half_of_a_slot_that_is_moving(cluster):
    subject = Subject(lambda: join(cluster.settings))
    entries = [entry(n, rank=n) for n in range(9)]
    subject.commit(added={HOST: entries[:8]})
    with cluster.moving(subject.store.key(subject.shard)):
        for call in (subject.head, lambda: subject.commit(added={HOST: entries[8:]}), subject.store.lengths):
            with pytest.raises(Outage, match="is moving slot"):
                call()
    subject.commit(added={HOST: entries[8:]})
    assert subject.head().entries == entries
    with cluster.moving(subject.store.key(subject.shard)):
        pass
    assert subject.head().entries == entries


def test_nothing_is_acknowledged_until_a_replica_has_the_mail(cluster):
    subject = Subject(lambda: join(cluster.settings | {"LARBIN_JOB": "replicas"}))
    store, home = subject.store, cluster.holder(subject.store.key(subject.shard))
    far = next(shard for shard in range(store.shards) if cluster.holder(store.key(shard)) is not home)
    subject.commit(added={HOST: [entry(0)]})
    batch = Batch({subject.shard: Changes(removed={HOST: [entry(0)]})}, mail={far: [Offer(HOST, 1, b"x")]})
    with cluster.replicas[cluster.holder(store.key(far))].frozen(), pytest.raises(Outage, match="replica"):
        store.commit(batch)
    assert subject.head().entries == [entry(0)]
    store.commit(batch)
    assert subject.head().entries == [] and len(store.read_mail([far])[far]) == 1


def test_a_node_that_lost_confirmed_writes_is_an_error(cluster):
    store = join(cluster.settings | {"LARBIN_JOB": "lost"})
    next(
        node for node in cluster.primaries if node is not cluster.holder(store.key("fleet"))
    ).client.flushall()
    with pytest.raises(JobError, match="may lack URLs"):
        store.client.check_fitness()


@pytest.mark.parametrize("name", ["h{}.localhost", "shop{}.example", "10.0.0.{}"])
def test_redis_spreads_numbered_hosts_over_its_shards(redis_server, name):
    store = join(redis_server.settings)
    assert len({store.shard_of(name.format(number)) for number in range(20)}) >= 14  # 17 on average
