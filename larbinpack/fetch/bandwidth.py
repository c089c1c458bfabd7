"""Larbin's limit on bandwidth.

A request is charged as it is sent, and the sum is put right once its answer has come. Nothing is sent while
we are overdrawn, and debt carries over.
"""

import asyncio

from larbinpack.job.supervisor import Engine
from larbinpack.job.timing import now

HEADERS = 600
CREDIT = 0.25  # seconds of unused bandwidth that are saved up


class Bandwidth:
    """A response's size is known only afterwards, so each request is charged the recent average."""

    def __init__(self, rate: int, engine: Engine) -> None:
        self._rate, self._engine = rate, engine
        self._paid_until = 0.0
        self._average = min(50_000.0, rate / 4)
        self._line = asyncio.Lock()

    async def wait(self) -> float:
        async with self._line:
            while (debt := self._paid_until - now()) > 0 and not self._engine.is_closing():
                await asyncio.sleep(min(debt, CREDIT / 10))
            self._paid_until = max(self._paid_until, now() - CREDIT) + self._average / self._rate
            return self._average

    def settle(self, charged: float, size: int) -> None:
        size += HEADERS
        self._paid_until += (size - charged) / self._rate
        self._average += (size - self._average) / 4
