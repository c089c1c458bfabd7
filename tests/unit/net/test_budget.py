import asyncio
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.net.budget import Budget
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

    async with Net(budget=8 * MB, timeout=1) as net:
        large, small = await net.serve(answer), await net.serve(sized(b"hi"))
        visits = asyncio.gather(*(visit(large) for _ in range(10)))
        await asyncio.sleep(1.2)  # longer than the timeout
        with net.client.budget.share() as share:
            assert await net.outcome(small, share=share) == b"hi"
        assert len(pages) == 4
        go_on.set()
        await visits
        assert pages == [len(PAGE)] * 10 and net.client.budget.held == 0


@on_loop
async def test_small_pages_crowd_the_budget_until_they_are_handled():
    async with Net(budget=8 * MB) as net:
        budget, url = net.client.budget, await net.serve(*[sized(bytes(400_000))] * 3)
        with budget.share() as first, budget.share() as second, budget.share() as third:
            crowded = []
            for share in (first, second, third):
                await net.fetch(url, share=share)
                crowded.append(budget.is_crowded)
        assert crowded == [False, False, True] and not budget.is_crowded


@given(st.lists(st.tuples(st.lists(st.integers(0, 200), max_size=3), st.none() | st.integers(0, 9))))
def test_everyone_gets_a_turn_within_the_limit_whoever_is_cancelled(plans):
    budget = Budget(100)

    async def use(sizes):
        with budget.share() as share:
            for size in sizes:
                await share.reserve(size)
                assert share.size == min(size, 25) and budget.held <= 100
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
    assert budget.held == 0
