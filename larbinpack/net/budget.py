"""One budget for the bodies that a crawl has in memory, from their download until they are handled.

A small body asks for room when it has come, before it is decompressed. One that outgrows SMALL asks at that
moment, for all that it may come to, and gives back the rest when it is whole. Nobody waits while holding
room, so there is no deadlock. Each kind has its own account: a slow download holds up no ordinary page.
"""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Self

SMALL = 512 << 10
PATIENCE = 0.5  # seconds
AT_ONCE = 8  # so many of the largest bodies may be under way, though together they pass the limit


class ByteBudget:
    def __init__(self, limit: int) -> None:
        # Small bodies that have waited go on together. One by one, each would take a fourteenth longer.
        self.small, self.large = Account(limit // 2, resumes_at=limit // 6), Account(limit // 2)

    def share(self) -> Share:
        """For ``Request.share``. Use it in a ``with`` block that lasts until the page has been handled."""
        return Share(self)

    def account_for(self, size: int) -> Account:
        return self.small if size <= SMALL else self.large


class Account:
    """Gives out room in the order of asking. Once full, it waits a while to be down to ``resumes_at``."""

    def __init__(self, limit: int, resumes_at: int | None = None) -> None:
        self.limit, self.held = limit, 0
        self._resumes_at = limit if resumes_at is None else resumes_at
        self._timer: asyncio.TimerHandle | None = None
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    async def take(self, size: int) -> None:
        if not self._waiting and self.held + size <= self.limit:
            self.held += size
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiting.append((size, granted))
        try:
            await granted
        except asyncio.CancelledError:
            self.adjust(0 if granted.cancelled() else -size)
            raise

    def adjust(self, change: int) -> None:
        self.held += change
        if self.held <= self._resumes_at:
            self._grant()
        elif self._waiting and not self._timer:  # a pipeline may keep its pages until more have come
            self._timer = self._waiting[0][1].get_loop().call_later(PATIENCE, self._grant)

    def _grant(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._waiting:
            size, granted = self._waiting[0]
            if not granted.cancelled():
                if self.held + size > self.limit:
                    break
                self.held += size
                granted.set_result(None)
            self._waiting.popleft()


class Share:
    __slots__ = ("_account", "_budget", "size")

    def __init__(self, budget: ByteBudget) -> None:
        self._budget, self._account, self.size = budget, budget.small, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.keep(0)

    async def reserve(self, size: int) -> None:
        """Wait for room. What the share held before is given up."""
        self.keep(0)
        account = self._budget.account_for(size)
        size = min(size, account.limit // AT_ONCE)
        await account.take(size)
        self._account, self.size = account, size

    def keep(self, size: int) -> None:
        """Hold exactly this much from now on, without waiting."""
        before, account = self._account, self._budget.account_for(size)
        if account is before:
            account.adjust(size - self.size)
        else:
            account.adjust(size)
            before.adjust(-self.size)
        self._account, self.size = account, size
