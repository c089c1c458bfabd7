"""Open connections, directly or through a proxy, and keep a bounded number of idle ones."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any, NamedTuple

import aiohappyeyeballs

from larbinpack.net.connection import Connection, Dropped
from larbinpack.net.messages import Fields
from larbinpack.urls.reach import Reach

NEXT_ADDRESS_AFTER = 0.25


class Place(NamedTuple):
    host: str
    port: int
    is_secure: bool


class Route(NamedTuple):
    """Requests with the same route may share connections."""

    place: Place
    reach: Reach  # so a connection to a private address never serves a public link
    bind: tuple[str, int] | None = None
    tunnel_to: Place | None = None  # then ``place`` is a proxy
    tunnel_headers: bytes = b""


class Pool:
    def __init__(
        self,
        addresses: Callable[[Reach, str], Awaitable[Sequence[str]]],
        tls: Callable[[], ssl.SSLContext],
        *,
        most_idle: int,
        keep_alive: float,
    ) -> None:
        """``addresses`` gives, for a reach and a host, the only addresses that will be connected to."""
        self._addresses, self._tls = addresses, tls
        self._most_idle, self._keep_alive = most_idle, keep_alive
        self._buffer = memoryview(bytearray(256 << 10))
        self._idle: dict[Route, list[Connection]] = {}  # the longest unused first
        self._count = 0

    def take(self, route: Route) -> Connection | None:
        """An idle connection, if there is one."""
        connections = self._idle.get(route)
        while connections:
            connection = connections.pop()
            self._count -= 1
            if not connections:
                del self._idle[route]
            if connection.is_reusable and monotonic() < connection.idle_since + self._keep_alive:
                return connection
            connection.close()
        return None

    def give_back(self, route: Route, connection: Connection) -> None:
        if not (connection.is_reusable and self._keep_alive):
            return connection.close()
        connection.idle_since = now = monotonic()
        self._idle[route] = [*self._idle.pop(route, ()), connection]
        self._count += 1
        while self._idle:
            oldest = next(iter(self._idle))
            if self._count <= self._most_idle and now < self._idle[oldest][-1].idle_since + self._keep_alive:
                break
            self._drop(oldest)
        return None

    def close(self) -> None:
        for route in list(self._idle):
            self._drop(route)

    def _drop(self, route: Route) -> None:
        for connection in self._idle.pop(route):
            connection.close()
            self._count -= 1

    async def connect(self, route: Route) -> Connection:
        place, loop = route.place, asyncio.get_running_loop()
        targets = [
            _address_info(address, place.port) for address in await self._addresses(route.reach, place.host)
        ]
        sock = await aiohappyeyeballs.start_connection(
            targets,
            local_addr_infos=[_address_info(*route.bind)] if route.bind else None,
            happy_eyeballs_delay=NEXT_ADDRESS_AFTER if len(targets) > 1 else None,
        )
        connection = Connection(self._buffer)
        try:
            connection.address = sock.getpeername()[0]
            await loop.create_connection(lambda: connection, sock=sock, **self._security(place))
        except BaseException:
            sock.close()
            raise
        if route.tunnel_to:
            try:
                await self._tunnel(connection, route.tunnel_to, route.tunnel_headers)
            except BaseException:
                connection.close()
                raise
        if session := connection.transport.get_extra_info("ssl_object"):
            connection.certificate = session.getpeercert(binary_form=True)
        return connection

    def _security(self, place: Place) -> dict[str, Any]:
        return {"ssl": self._tls(), "server_hostname": place.host.rstrip(".")} if place.is_secure else {}

    async def _tunnel(self, connection: Connection, place: Place, headers: bytes) -> None:
        target = f"[{place.host}]:{place.port}" if ":" in place.host else f"{place.host}:{place.port}"
        request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode() + headers + b"\r\n"
        await connection.exchange(request, _TunnelAnswer(), has_body=False)
        secured = await asyncio.get_running_loop().start_tls(
            connection.transport, connection, self._tls(), server_hostname=place.host.rstrip(".")
        )
        assert secured
        connection.transport, connection.is_reusable = secured, False


class _TunnelAnswer:
    def head(self, status: int, fields: Fields) -> bool:
        if status >= 300:
            raise Dropped(f"the proxy answers {status} to CONNECT")
        return False

    def body(self, chunk: bytes) -> bool:
        return False


def _address_info(address: str, port: int) -> Any:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)
