import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from larbinpack.net.slices import SLICE, TimeSlices


def turns_of(*steps):
    """Run the steps together, and give the turn of the loop in which each one ends."""

    async def main():
        loop, turns, turn = asyncio.get_running_loop(), count(), 0

        def tick():
            nonlocal turn
            turn = next(turns)
            loop.call_soon(tick)

        async def run(step):
            await step
            return turn

        tick()
        return await asyncio.gather(*map(run, steps))

    with ThreadPoolExecutor() as threads:  # this thread's loop is the reactor's
        return threads.submit(asyncio.run, main()).result()


def test_steps_that_each_fill_a_slice_get_a_turn_each():
    breather = TimeSlices()
    turns = turns_of(*(breather.wait(later_cost=SLICE) for _ in range(5)))
    assert len(set(turns)) == 5


def test_the_step_that_goes_first_passes_those_that_wait():
    breather, order = TimeSlices(), []

    async def step(name, pause):
        await pause
        order.append(name)

    waiting = [step(number, breather.wait(later_cost=SLICE)) for number in range(3)]
    turns_of(*waiting, step("commit", breather.go_first()))
    assert order[:2] == [0, "commit"]
