import asyncio

import pytest

from larbinpack.net import dns_window
from larbinpack.net.dns_window import Window
from tests.unit.net.support import on_loop


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr(dns_window, "PLACES", 4)
    monkeypatch.setattr(dns_window, "PATIENCE", 0.001)
    monkeypatch.setattr(dns_window, "SILENCE", 600)


def ask_all(count, timeout=0):
    """The lookups, and the queries that they have sent."""
    window, sent = Window(), asyncio.Queue()

    def send():
        sent.put_nowait(query := asyncio.get_running_loop().create_future())
        return query

    return [asyncio.create_task(window.ask(send, timeout)) for _ in range(count)], sent


async def take(sent, count):
    async with asyncio.timeout(30):
        return [await sent.get() for _ in range(count)]


@on_loop
async def test_a_slow_server_gets_no_more_than_a_window_of_queries():
    lookups, sent = ask_all(12)
    for n in range(12):
        await asyncio.sleep(0.01)
        assert sent.qsize() <= 4
        (await sent.get()).set_result(n)
    assert await asyncio.gather(*lookups) == list(range(12))


@on_loop
async def test_names_that_are_overtaken_give_up_their_places():
    lookups, sent = ask_all(8)
    (await take(sent, 4))[-1].set_result("address")
    later = await take(sent, 4)
    assert [lookup.done() for lookup in lookups] == [False] * 3 + [True] + [False] * 4
    for lookup in lookups:
        lookup.cancel()
    await asyncio.wait([*lookups, *later])
    assert all(query.cancelled() for query in later)


@on_loop
async def test_after_a_silence_all_are_asked(monkeypatch):
    monkeypatch.setattr(dns_window, "SILENCE", 0.02)
    lookups, sent = ask_all(40)
    for query in await take(sent, 40):
        query.set_result("late")
    assert await asyncio.gather(*lookups) == ["late"] * 40


@on_loop
async def test_each_query_has_its_own_time():
    lookups, sent = ask_all(6, timeout=0.02)
    errors = await asyncio.gather(*lookups, return_exceptions=True)
    assert [type(error) for error in errors] == [TimeoutError] * 6
    assert sent.qsize() == 6
