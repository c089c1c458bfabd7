"""Open a connection: to an address that the guard allows, through a proxy if there is one, then TLS."""

from __future__ import annotations

import errno
import socket
import ssl
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import aiohappyeyeballs

from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.net import guard, socks
from larbinpack.net.connection import Connection
from larbinpack.net.dns import Resolver
from larbinpack.net.routes import Place, ProxyError, Route, refusal
from larbinpack.net.shortage import check_for_shortage
from larbinpack.net.slices import TimeSlices
from larbinpack.net.wire import SocketWire, TlsWire
from larbinpack.plumbing import clear_if_full
from larbinpack.urls.reach import Reach

if TYPE_CHECKING:
    from larbinpack.net.certificates import Intermediates

NEXT_ADDRESS_AFTER = 0.25
MOST_ODD_SITES = 4096
_NO_ISSUER, _WRONG_NAME = 20, 62  # OpenSSL's X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY, HOSTNAME_MISMATCH

Download = Callable[[Reach, str], Awaitable[bytes]]


class Connector:
    def __init__(self, resolver: Resolver, tls: Callable[[], ssl.SSLContext], slices: TimeSlices) -> None:
        self._resolver, self._new_context, self._slices = resolver, tls, slices
        self._odd_sites: set[Place] = set()  # whose certificates need certificates.py

    async def connect(self, route: Route, download: Download) -> Connection:
        """``download`` fetches a certificate that the server should have sent."""
        site = route.site
        if site is None or site.scheme == "http":
            return await self._open(route)
        try:
            if site not in self._odd_sites:
                try:
                    return await self._open_tls(route, self._context)
                except ssl.SSLCertVerificationError as error:
                    if error.verify_code == _NO_ISSUER:
                        await self._fetch_intermediates(route, download)
                    elif not (error.verify_code == _WRONG_NAME and "_" in site.host):
                        raise
            return await self._open_odd_tls(route)
        except OSError as error:
            raise _tls_failure(error) from None

    @cached_property
    def _context(self) -> ssl.SSLContext:
        return self._new_context()

    @cached_property
    def _intermediates(self) -> Intermediates:
        from larbinpack.net.certificates import Intermediates

        return Intermediates(self._new_context())

    @cached_property
    def _unverified(self) -> ssl.SSLContext:
        context = self._new_context()
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context

    async def _fetch_intermediates(self, route: Route, download: Download) -> None:
        """A failed handshake does not show the certificate, so another is made, and nothing is sent on it."""
        assert route.site
        look = await self._open_tls(route, self._unverified)
        look.close()
        reach = guard.reach_after(route.reach, route.site.host, look.address)
        await self._intermediates.complete(look.certificate or b"", partial(download, reach))

    async def _open_odd_tls(self, route: Route) -> Connection:
        from larbinpack.net.certificates import check_name

        assert route.site
        self._odd_sites.discard(route.site)
        connection = await self._open_tls(route, self._intermediates.context)
        try:
            check_name(connection.certificate or b"", route.site.host.rstrip("."))
        except BaseException:
            connection.close()
            raise
        clear_if_full(self._odd_sites, MOST_ODD_SITES)
        self._odd_sites.add(route.site)
        return connection

    async def _open_tls(self, route: Route, context: ssl.SSLContext) -> Connection:
        assert route.site
        return await self._secure(await self._open(route), route.site, context)

    async def _secure(self, connection: Connection, place: Place, context: ssl.SSLContext) -> Connection:
        try:
            wire = TlsWire(connection.wire, context, place.host.rstrip("."))
            await wire.shake_hands(self._slices)
        except BaseException:
            connection.close()
            raise
        return Connection(wire, connection.address, wire.tls.getpeercert(binary_form=True))

    async def _open(self, route: Route) -> Connection:
        """A connection whose bytes reach the site, or else a proxy that takes whole URLs."""
        site, proxy = route.site, route.proxy
        if not proxy:
            assert site
            return await self._dial(site, route.reach, route)
        try:
            connection = await self._dial(proxy, Reach.ANY, route)
            connection.address = None
            if proxy.scheme == "https":
                connection = await self._secure(connection, proxy, self._context)
            if site and proxy.scheme.startswith("http"):
                await _tunnel(connection, route)
        except ProxyError:
            raise
        except FetchError as error:
            raise ProxyError(f"the proxy {proxy} fails: {error.detail}") from None
        except OSError as error:
            raise ProxyError(f"the proxy {proxy} fails: {_tls_failure(error).detail}") from None
        return Connection(connection.wire, None)

    async def _dial(self, place: Place, reach: Reach, route: Route) -> Connection:
        addresses = await guard.addresses_within(reach, place.host, self._resolver)
        try:
            if place.scheme.startswith("socks"):
                sock = await socks.connect(route, addresses[0])
            else:
                sock = await aiohappyeyeballs.start_connection(
                    [_address_info(address, place.port) for address in addresses],
                    local_addr_infos=[_address_info(*route.bind)] if route.bind else None,
                    happy_eyeballs_delay=NEXT_ADDRESS_AFTER if len(addresses) > 1 else None,
                )
            try:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                return Connection(SocketWire(sock), sock.getpeername()[0])
            except OSError:
                sock.close()
                raise
        except OSError as error:
            check_for_shortage(error)
            if route.bind and error.errno == errno.EADDRNOTAVAIL:
                raise JobError(
                    f"cannot connect from {route.bind[0]}: this machine has no such address"
                ) from None
            problem = f"cannot connect to {place}: {error.strerror or error}"
            raise FetchError(Reason.NO_CONNECTION, problem) from None


async def _tunnel(connection: Connection, route: Route) -> None:
    assert route.proxy
    start = f"CONNECT {route.site} HTTP/1.1\r\nHost: {route.site}\r\n".encode()
    try:
        head = await connection.ask(start + route.proxy_headers + b"\r\n", "CONNECT")
        if head.status >= 300:
            raise refusal(route.proxy, head.status)
    except BaseException:
        connection.close()
        raise


def _tls_failure(error: OSError) -> FetchError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError(Reason.BAD_CERTIFICATE, f"bad certificate: {error.verify_message}")
    return FetchError(Reason.EARLY_STOP, f"TLS failed: {getattr(error, 'reason', None) or error.strerror}")


def _address_info(address: str, port: int) -> Any:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)
