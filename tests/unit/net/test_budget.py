import asyncio
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.net.budget import ByteBudget
from tests.unit.net.support import OK, Net, on_loop, run, sized

MB = 1 << 20
PAGE = bytes(2 * MB)


@pytest.mark.parametrize(
    "answer",
    [sized(PAGE), OK + b"\r\n" + PAGE, sized(gzip.compress(PAGE), b"Content-Encoding: gzip")],
    ids=["sized", "unsized", "compressed"],
)
@on_loop
async def test_large_pages_wait_for_room_and_small_ones_pass_them(answer):
    pages, go_on = [], asyncio.Event()

    async def visit(url):
        with net.client.budget.share() as share:
            pages.append(len((await net.fetch(url, share=share, needs_new_connection=True)).body))
            await go_on.wait()

    async with Net(budget=32 * MB, timeout=2) as net:
        large, small = await net.serve(answer), await net.serve(sized(b"hi"))
        visits = asyncio.gather(*(visit(large) for _ in range(10)))
        await asyncio.sleep(2.2)  # longer than the timeout
        with net.client.budget.share() as share:
            assert await net.outcome(small, share=share) == b"hi"
        await net.until(lambda: len(pages) >= 8)
        assert len(pages) == 8
        go_on.set()
        await visits
        assert pages == [len(PAGE)] * 10 and net.client.budget.large.held == 0


@on_loop
async def test_small_pages_wait_too_while_many_are_unhandled():
    async with Net(budget=2 * MB) as net:
        url = await net.serve(*[sized(bytes(250_000))] * 5)
        shares = [net.client.budget.share() for _ in range(5)]
        for share in shares[:4]:
            await net.fetch(url, share=share)
        last = asyncio.create_task(net.fetch(url, share=shares[4]))
        assert not (await asyncio.wait([last], timeout=0.2))[0]
        shares[0].keep(0)
        assert len((await last).body) == 250_000


@on_loop
async def test_small_pages_that_have_waited_go_on_together():
    account = ByteBudget(120).small
    await account.take(60)
    waiting = [asyncio.create_task(account.take(10)) for _ in range(3)]
    await asyncio.sleep(0)
    account.adjust(-30)
    assert account.held == 30
    account.adjust(-10)
    assert account.held == 50
    await asyncio.gather(*waiting)


@given(st.lists(st.tuples(st.lists(st.integers(0, 200), max_size=3), st.none() | st.integers(0, 9))))
def test_everyone_gets_a_turn_within_the_limit_whoever_is_cancelled(plans):
    budget = ByteBudget(400)

    async def use(sizes):
        with budget.share() as share:
            for size in sizes:
                await share.reserve(size)
                assert share.size == min(size, 25) and budget.small.held <= 200
                await asyncio.sleep(0)

    async def main():
        tasks = [asyncio.create_task(use(sizes)) for sizes, _ in plans]
        for turn in range(10):
            await asyncio.sleep(0)
            for task, (_, cancelled_at) in zip(tasks, plans, strict=True):
                if cancelled_at == turn:
                    task.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert not any(isinstance(result, Exception) for result in run(main()))
    assert budget.small.held == 0
