"""Keep any one turn of the event loop short, however many tasks are ready in it."""

import asyncio
from time import monotonic

SLICE = 0.06


class TimeSlices:
    """Tasks ask before a costly step. Once a turn of the loop has had its slice, they wait for the next."""

    def __init__(self) -> None:
        self._slice_ends: float | None = None
        self._is_reserved = False

    async def wait(self, later_cost: float = 0.0) -> None:
        """``later_cost`` is the time that the step will take in the loop's callbacks, which cannot wait."""
        while self._is_reserved or monotonic() >= (ends := self._slice()):
            await asyncio.sleep(0)
        self._slice_ends = ends - later_cost

    async def next_turn(self, later_cost: float = 0.0) -> None:
        await asyncio.sleep(0)
        await self.wait(later_cost)

    async def go_first(self) -> None:
        """Begin the next turn's slice, for a step that may take all of it."""
        self._is_reserved = True
        try:
            await asyncio.sleep(0)
        finally:
            self._is_reserved = False
        self._slice()

    def _slice(self) -> float:
        if self._slice_ends is None:
            self._slice_ends = monotonic() + SLICE
            asyncio.get_running_loop().call_soon(self._reset)
        return self._slice_ends

    def _reset(self) -> None:
        self._slice_ends = None
