"""Scripts and styles, kept from one page to the next."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from time import monotonic
from weakref import WeakValueDictionary

from larbinpack.net.messages import Fetched

CAPACITY = 64 << 20
LIFETIME = 3600.0
LASTING_STATUSES = frozenset({200, 204, 301, 302, 307, 308, 404, 410})
_COST_OF_AN_ENTRY = 2048


class Cache:
    def __init__(self, capacity: int = CAPACITY) -> None:
        self._room = capacity
        self._entries: dict[Hashable, tuple[float, Fetched]] = {}  # the least recently used first
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def get(self, key: Hashable) -> Fetched | None:
        if key not in self._entries:
            return None
        if self._entries[key][0] < monotonic():
            self._drop(key)
            return None
        self._entries[key] = self._entries.pop(key)
        return self._entries[key][1]

    async def load(self, key: Hashable, fetch: Callable[[], Awaitable[Fetched]]) -> Fetched:
        """Tabs that want the same thing at once cause one request."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            if fetched := self.get(key):
                return fetched
            fetched = await fetch()
            if fetched.status in LASTING_STATUSES:
                self._keep(key, fetched)
            return fetched

    def _keep(self, key: Hashable, fetched: Fetched) -> None:
        headers = {name: values for name, values in fetched.headers.items() if name != b"Set-Cookie"}
        self._entries[key] = (monotonic() + LIFETIME, replace(fetched, headers=headers, response=None))
        self._room -= len(fetched.body) + _COST_OF_AN_ENTRY
        while self._room < 0:
            self._drop(next(iter(self._entries)))

    def _drop(self, key: Hashable) -> None:
        self._room += len(self._entries.pop(key)[1].body) + _COST_OF_AN_ENTRY
