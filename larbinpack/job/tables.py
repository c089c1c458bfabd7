"""The job's tables as the crawl sees them: what is stored, and what waits for the next commit.

A row that is put can be read at once. It is stored by the commit that acknowledges the work behind it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import orjson

from larbinpack.job.supervisor import Supervisor
from larbinpack.stores.base import Args, Store, T
from larbinpack.stores.tables import JOB, Table, V, Value

Rows = dict[str, dict[str, bytes]]  # by table and key
REREAD_EVERY = 1.0


class Tables:
    def __init__(self, store: Store, supervisor: Supervisor) -> None:
        self.store, self._supervisor = store, supervisor
        self.before_commit: list[Callable[[], None]] = []  # for those who put their rows only then
        self._pending: Rows = {}
        self._committing: Rows = {}

    async def call(self, method: Callable[[*Args], T], *args: *Args) -> T:
        return await self._supervisor.call(self.store, method, *args)

    def put(self, table: Table[V], key: str, row: V) -> None:
        self._pending.setdefault(table.name, {})[key] = orjson.dumps(row)

    def delete(self, table: Table[Any], key: str) -> None:
        self._pending.setdefault(table.name, {})[key] = b""

    def put_value(self, value: Value[V], row: V) -> None:
        self.put(JOB, value.key, row)

    async def get(self, table: Table[V], keys: Sequence[str]) -> list[V | None]:
        fresh = self._fresh(table, keys)
        stored = await self.call(self.store.raw_values, table.name, keys)
        fresh |= self._fresh(table, keys)
        rows = (fresh.get(key, row) for key, row in zip(keys, stored, strict=True))
        return [orjson.loads(row) if row else None for row in rows]

    async def get_value(self, value: Value[V]) -> V | None:
        row: V | None = (await self.get(JOB, [value.key]))[0]
        return row

    async def watch(self, table: Table[V]) -> AsyncIterator[dict[str, V]]:
        """The rows of a small table that commands write to, again and again."""
        while True:
            await asyncio.sleep(REREAD_EVERY)
            yield await self.call(lambda: dict(self.store.rows(table)))

    def _fresh(self, table: Table[Any], keys: Sequence[str]) -> dict[str, bytes]:
        versions = [rows[table.name] for rows in (self._committing, self._pending) if table.name in rows]
        return {key: rows[key] for rows in versions for key in keys if key in rows}

    def take_changes(self) -> Rows:
        """The rows for a commit. They can still be read while it is under way."""
        self._committing, self._pending = self._pending, {}
        return self._committing

    def reset(self) -> None:
        self._committing, self._pending = {}, {}
