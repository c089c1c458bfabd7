"""Idle connections, bounded in number and in time."""

import asyncio
from collections import OrderedDict
from time import monotonic

from larbinpack.net.connection import Connection
from larbinpack.net.routes import Route


class Pool:
    def __init__(self, most_idle: int, keep_alive: float) -> None:
        self._most_idle, self._keep_alive = most_idle, keep_alive
        self._by_route: dict[Route, list[Connection]] = {}
        self._by_age: OrderedDict[Connection, Route] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._by_age)

    def take(self, route: Route) -> Connection | None:
        while connections := self._by_route.get(route):
            connection = self._remove(connections[-1])
            if connection.wire.is_quiet():
                return connection
            connection.close()
        return None

    def give_back(self, route: Route, connection: Connection) -> None:
        if not (connection.is_reusable and self._keep_alive):
            connection.close()
            return
        connection.idle_since = monotonic()
        self._by_route.setdefault(route, []).append(connection)
        self._by_age[connection] = route
        if len(self._by_age) > self._most_idle:
            self._remove(next(iter(self._by_age))).close()
        if not self._timer:
            self._expire()

    def clear(self) -> None:
        for connection in list(self._by_age):
            self._remove(connection).close()
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _remove(self, connection: Connection) -> Connection:
        route = self._by_age.pop(connection)
        self._by_route[route].remove(connection)
        if not self._by_route[route]:
            del self._by_route[route]
        return connection

    def _expire(self) -> None:
        self._timer = None
        while self:
            oldest = next(iter(self._by_age))
            if (left := (oldest.idle_since or 0) + self._keep_alive - monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(left, self._expire)
                return
            self._remove(oldest).close()
