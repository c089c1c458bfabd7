"""An aiohttp session that connects only where it may, keeps few idle connections and never resends."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.connector import Connection
from scrapy.settings import Settings
from scrapy.utils._download_handlers import check_stop_download, normalize_bind_address
from scrapy.utils._ssl import _make_ssl_context

__all__ = ["Reply", "check_stop_download", "make_session", "normalize_bind_address", "ssl_context"]

Lookup = Callable[[str], Awaitable[Sequence[str]]]


def ssl_context(settings: Settings) -> ssl.SSLContext:
    return _make_ssl_context(settings)


class StaleConnection(aiohttp.ClientError):
    """A kept-alive connection was closed before any answer came."""


class Reply(aiohttp.ClientResponse):
    address: str | None = None
    certificate: bytes | None = None

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol: Any = connection.protocol
        peer = getattr(protocol, "larbin_peer", None)
        if not (reused := peer is not None) and (transport := connection.transport):
            tls, address = transport.get_extra_info("ssl_object"), transport.get_extra_info("peername")
            peer = protocol.larbin_peer = (address and address[0], tls and tls.getpeercert(binary_form=True))
        self.address, self.certificate = peer or (None, None)
        try:
            return await super().start(connection)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
            if reused:
                raise StaleConnection(str(error)) from error
            raise


class _Connector(aiohttp.TCPConnector):
    lookup: Lookup
    most_idle: int

    async def _resolve_host(self, host: str, port: int, traces: Any = None) -> list[ResolveResult]:
        """Every connection asks here, also one to a literal address."""
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self.lookup(host)
        ]

    async def _create_connection(self, *args: Any) -> Any:
        idle = self._conns
        excess = sum(map(len, idle.values())) - self.most_idle if len(idle) * 8 > self.most_idle else 0
        while excess > 0:
            for protocol, _ in idle.pop(next(iter(idle))):
                protocol.abort()
                excess -= 1
        return await super()._create_connection(*args)


def make_session(
    lookup: Lookup, tls: ssl.SSLContext, *, bind: Any, keep_alive: float, most_idle: int
) -> aiohttp.ClientSession:
    connector = _Connector(
        limit=0,
        ssl=tls,
        resolver=aiohttp.ThreadedResolver(),  # never asked; the default would start a DNS channel
        local_addr=bind,
        keepalive_timeout=keep_alive or None,
        force_close=not keep_alive,
    )
    connector.lookup, connector.most_idle = lookup, most_idle
    session = aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        response_class=Reply,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_field_size=1 << 16,
        max_line_size=1 << 16,
        max_headers=1000,
    )
    session._retry_connection = False  # it would resend at once, below every delay
    return session
