"""One budget for the bodies that a crawl has in memory, from their download until they are handled.

A body that outgrows SMALL asks once, for all that it may come to, and gives back the rest when it is whole.
Nobody waits while holding a share, so there is no deadlock; and small pages never wait behind large ones.
Small bodies do not wait at all: while too many of them are in memory, the crawl starts no more downloads.
"""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Self

SMALL = 512 << 10


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0  # by large bodies
        self.held_by_small = 0
        self._waiting: deque[tuple[Share, int, asyncio.Future[None]]] = deque()

    @property
    def is_crowded(self) -> bool:
        return self.held_by_small > self.limit // 8

    def share(self) -> Share:
        """For ``Request.share``. Use it in a ``with`` block that lasts until the page has been handled."""
        return Share(self)

    def ask(self, share: Share, size: int) -> asyncio.Future[None]:
        granted = asyncio.get_running_loop().create_future()
        # One body of unknown size must not take the whole budget.
        self._waiting.append((share, min(size, self.limit // 4), granted))
        self.resize(share, 0)
        return granted

    def resize(self, share: Share, size: int) -> None:
        self.held += size - share.size
        share.size = size
        while self._waiting:
            waiter, wanted, granted = self._waiting[0]
            if not granted.cancelled():
                if self.held + wanted > self.limit:
                    break
                self.held += wanted
                waiter.size += wanted
                granted.set_result(None)
            self._waiting.popleft()


class Share:
    __slots__ = ("_budget", "_small", "size")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = self._small = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.keep(0)

    async def reserve(self, size: int) -> None:
        """Wait for room, in the order of asking. What the share held before is given up."""
        await self._budget.ask(self, size)

    def keep(self, size: int) -> None:
        """Hold exactly this much from now on, without waiting."""
        small = size if size <= SMALL else 0
        self._budget.held_by_small += small - self._small
        self._small = small
        self._budget.resize(self, size - small)
