"""Work on a whole job, written as a generator that yields between steps and returns its result.

A command runs it straight through. The status server runs it in turns with the crawl, whose store it uses.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Generator
from typing import TypeVar

from larbinpack.stores.base import Store

T = TypeVar("T")
Steps = Generator[None, None, T]
TURN = 0.02


def finish(steps: Steps[T]) -> T:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: T = end.value
        return result


async def finish_in_turns(store: Store, steps: Steps[T]) -> T:
    def take_turn() -> list[T]:
        ends = time.monotonic() + TURN
        try:
            while time.monotonic() < ends:
                next(steps)
        except StopIteration as end:
            return [end.value]
        return []

    while not (results := await store.call(take_turn)):
        await asyncio.sleep(0)
    return results[0]
