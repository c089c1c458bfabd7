"""Keep any one turn of the event loop short, however many tasks are ready in it."""

from __future__ import annotations

import asyncio
from time import monotonic

SLICE = 0.06


class Breather:
    """Tasks ask before a costly step. Once a turn of the loop has had its slice, they wait for the next."""

    def __init__(self) -> None:
        self._slice_ends: float | None = None

    async def wait(self) -> None:
        while self._slice_ends is not None and monotonic() >= self._slice_ends:
            await asyncio.sleep(0)
        if self._slice_ends is None:
            self._slice_ends = monotonic() + SLICE
            asyncio.get_running_loop().call_soon(self._reset)

    def _reset(self) -> None:
        self._slice_ends = None
