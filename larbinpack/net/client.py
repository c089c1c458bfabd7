"""A small HTTP/1.1 client: it connects only where the guard allows, and never resends."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic

from larbinpack.errors import FetchError, Reason
from larbinpack.net import routes
from larbinpack.net.budget import ByteBudget
from larbinpack.net.connection import Connection, StaleConnection
from larbinpack.net.connector import Connector
from larbinpack.net.dns import Resolver
from larbinpack.net.download import Download
from larbinpack.net.messages import Fetched, Request
from larbinpack.net.pool import Pool
from larbinpack.net.routes import ProxyError, Route
from larbinpack.net.shortage import Shortage
from larbinpack.net.slices import TimeSlices
from larbinpack.net.tls import context
from larbinpack.urls.parse import Base, without_credentials
from larbinpack.urls.reach import Reach

__all__ = ["Client", "ClientSettings", "ProxyError", "StaleConnection"]

logger = logging.getLogger(__name__)

LARGEST_CERTIFICATE = 64 << 10
CERTIFICATE_TIMEOUT = 8.0
CERTIFICATE_REDIRECTS = 2


@dataclass(frozen=True)
class ClientSettings:
    tls: Callable[[], ssl.SSLContext] = context  # makes a new one; not called until it is needed
    timeout: float = 30.0
    max_size: int = 16 << 20
    warn_size: int = 0
    keeps_partial: bool = False
    keeps_gzip: bool = False  # beside the body, for an archive
    most_idle: int = 256
    keep_alive: float = 15.0
    bind: tuple[str, int] | None = None
    budget: int = 48 << 20  # for the bodies of all requests that have a share


class Client:
    def __init__(self, settings: ClientSettings, resolver: Resolver) -> None:
        self._settings = settings
        self.budget, self._slices = ByteBudget(settings.budget), TimeSlices()
        self._connector = Connector(resolver, settings.tls, self._slices)
        self._pool = Pool(settings.most_idle, settings.keep_alive)

    async def fetch(self, request: Request) -> Fetched:
        """Raises FetchError, or JobError if the fault is this machine's."""
        settings = self._settings
        max_size = settings.max_size if request.max_size is None else request.max_size
        download = Download(request, Fetched(request.url, 0, {}), max_size, settings.keeps_gzip)
        try:
            await self._exchange(request, download)
            fetched = await download.finish(self._slices)
        except BaseException:
            if request.share:
                request.share.keep(0)
            raise
        finally:
            download.close()
        warn_size = settings.warn_size if request.warn_size is None else request.warn_size
        if warn_size and (size := max(fetched.size, len(fetched.body))) > warn_size:
            url = without_credentials(request.url)
            logger.warning("%s has %d bytes, more than DOWNLOAD_WARNSIZE (%d)", url, size, warn_size)
        return fetched

    def close(self) -> None:
        self._pool.clear()

    async def _exchange(self, request: Request, download: Download) -> None:
        settings, fetched, began = self._settings, download.fetched, monotonic()
        route, message = routes.prepare(request, request.bind or settings.bind)
        timeout = settings.timeout if request.timeout is None else request.timeout
        keeps_partial = settings.keeps_partial if request.keeps_partial is None else request.keeps_partial
        connection = None if request.needs_new_connection else self._pool.take(route)
        try:
            async with asyncio.timeout(timeout or None) as deadline:
                connection = connection or await self._connect(route, request)
                head = await connection.ask(message, request.method)
                if head.status == 407 and route.proxy and not route.site:
                    raise routes.refusal(route.proxy, head.status)
                fetched.version, fetched.status, fetched.headers = head
                fetched.address, fetched.certificate = connection.address, connection.certificate
                fetched.latency = monotonic() - began
                await download.receive(head, connection, deadline)
        except TimeoutError:
            if not (keeps_partial and fetched.size):
                raise FetchError(Reason.TIMEOUT, f"it took longer than {timeout:g} seconds") from None
            fetched.is_partial = True
        except FetchError as error:
            is_cut = error.reason is Reason.EARLY_STOP and not isinstance(error, StaleConnection)
            if not (keeps_partial and fetched.status and is_cut):
                raise
            fetched.is_partial = True
        finally:
            if connection:
                self._pool.give_back(route, connection)

    async def _connect(self, route: Route, request: Request) -> Connection:
        download = partial(self._download_certificate, request)
        while True:
            try:
                return await self._connector.connect(route, download)
            except Shortage:
                if not self._pool:
                    raise
                self._pool.clear()

    async def _download_certificate(self, cause: Request, reach: Reach, url: str) -> bytes:
        headers = {name: values for name, values in cause.headers.items() if name == b"User-Agent"}
        request = Request(url, headers, reach, max_size=LARGEST_CERTIFICATE, timeout=CERTIFICATE_TIMEOUT)
        request.proxy, request.proxy_headers, request.bind = cause.proxy, cause.proxy_headers, cause.bind
        for _ in range(CERTIFICATE_REDIRECTS + 1):
            request.needs_new_connection = True
            fetched = await self.fetch(request)
            if fetched.status == 200:
                return fetched.body
            target = fetched.location and Base(request.url).resolve(fetched.location)
            if not (target and target.startswith("http:")):
                break
            request.url = target
        raise FetchError(Reason.HTTP_ERROR, f"status {fetched.status}")
