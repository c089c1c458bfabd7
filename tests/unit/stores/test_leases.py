"""The roll call, leases, and the number of shards."""

import time

import pytest
from scrapy.settings import Settings

from larbinpack.errors import JobError
from larbinpack.stores import roster as module
from larbinpack.stores.base import Batch, Fenced
from larbinpack.stores.redis import RedisStore
from larbinpack.stores.roster import Roster
from tests.support.project import wait_until

LEASE = 1.0


@pytest.fixture
def join(redis_server, monkeypatch):
    monkeypatch.setattr(module, "LEASE", LEASE)
    monkeypatch.setattr(module, "STAND_IN", LEASE / 10)

    def join(shards=None):
        store = RedisStore(Settings(redis_server.settings), "job", "larbin", shards)
        store.set_format()
        (roster := Roster(store)).answer_roll({})
        return store, roster

    return join


def tries_to_take(roster, seconds):
    until = time.monotonic() + seconds
    wait_until(lambda: roster.answer_roll({}) and (roster.take([0]) or time.monotonic() > until))
    return roster.take([0]) == [0]


def test_a_shard_passes_when_it_is_released_or_its_holder_leaves(join):
    (_, first), (_, second) = join(), join()
    assert first.take([0, 1]) == [0, 1] and second.take([0, 1, 2]) == [2]
    first.release([0, 2])
    assert second.take([0, 1]) == [0] and first.take([2]) == []
    first.leave()
    assert second.take([1]) == [1] and len(second.workers()) == 1


def test_a_worker_sends_only_for_its_shards_and_while_its_lease_is_sure(join, monkeypatch):
    monkeypatch.setattr(module, "MARGIN", 0.0)
    store, roster = join()
    roster.take([0, 1])
    for shard in (0, 1):
        store.load(shard)
    roster.release([1])
    roster.answer_roll({})
    assert [store.may_send(shard) for shard in (0, 1, 2)] == [True, False, False]
    time.sleep(LEASE)
    assert not store.may_send(0)


def test_a_silent_worker_is_struck_off_for_good(join):
    (store, silent), (_, other) = join(), join()
    silent.take([0])
    assert tries_to_take(other, 10 * LEASE)
    with pytest.raises(Fenced):
        silent.answer_roll({})
    silent.start_over()
    assert store.token in silent.answer_roll({}) and silent.take([0, 1]) == [1]


def test_a_busy_worker_keeps_its_lease_unless_it_hangs(join, monkeypatch):
    (_, busy), (_, other) = join(), join()
    busy.take([0])
    busy.start_standing_in()
    assert not tries_to_take(other, 2 * LEASE)
    monkeypatch.setattr(module, "PATIENCE", LEASE)
    assert tries_to_take(other, 10 * LEASE)
    busy.stop_standing_in()


def test_an_outage_that_all_sit_through_costs_no_lease(join, redis_server):
    (_, late), (_, early) = join(), join()
    late.take([0])
    with redis_server.frozen():
        time.sleep(4.1)  # the grace in roll.lua
    assert not tries_to_take(early, LEASE)
    assert len(late.answer_roll({})) == 2


def test_leases_that_redis_forgot_are_waited_out(join, redis_server):
    began, (_, roster) = time.monotonic(), join()
    redis_server.client.flushall()
    with pytest.raises(Fenced, match="lost its latest writes"):
        roster.answer_roll({})
    roster.start_over()
    assert tries_to_take(roster, 10 * LEASE) and time.monotonic() - began >= LEASE


def test_the_number_of_shards_is_fixed_when_the_job_is_made(join, redis_server):
    rival = RedisStore(Settings(redis_server.settings), "job", "larbin")
    store, _ = join(1000)
    store.commit(Batch(rows={"urls": {str(n): b"1" for n in range(500)}}))
    rival.set_format()
    assert rival.shards == join()[0].shards == 1000 and len(dict(rival.raw_rows("urls"))) == 500
    assert len({store.shard_of(f"h{n}.localhost") for n in range(500)}) > 300
    with pytest.raises(JobError, match="made with 1000 shards, not 64"):
        join(64)


def test_a_job_that_does_not_say_has_64_shards(join, redis_server):
    RedisStore(Settings(redis_server.settings), "job", "larbin").commit(Batch(rows={"job": {"format": b"1"}}))
    with pytest.raises(JobError, match="made with 64 shards"):
        join(128)
