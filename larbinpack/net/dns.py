"""Asynchronous name lookups, cached until they expire."""

import asyncio
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic
from typing import NamedTuple

import aiodns

from larbinpack.errors import FetchError, Reason
from larbinpack.net.dns_window import Window
from larbinpack.net.shortage import check_for_shortage
from larbinpack.urls.parse import is_address

SHORTEST_TTL, LONGEST_TTL = 60.0, 3600.0
FAILURE_TTL = 0.9  # just long enough for the request that was waiting to see it
QUERIES_PER_CHANNEL = 2000
TRIES = 6  # c-ares waits from 0.25 s, twice as long each time: six outlast the usual DNS_TIMEOUT
SYSTEM_THREADS = 16
_SERVER_SAYS_NO = {aiodns.error.ARES_ESERVFAIL, aiodns.error.ARES_EREFUSED}
SILENT = "the lookup timed out"  # which says nothing of the name
_NO_SERVER = {aiodns.error.ARES_ETIMEOUT, aiodns.error.ARES_ECONNREFUSED}
_NO_SUCH_NAME = {aiodns.error.ARES_ENOTFOUND, aiodns.error.ARES_ENODATA, aiodns.error.ARES_EBADNAME}


class NoSuchName(FetchError):
    """The name does not exist, as opposed to a lookup that failed."""


class Answer(NamedTuple):
    expires: float
    addresses: tuple[str, ...]
    problem: str = ""
    is_final: bool = False

    def require(self, host: str) -> tuple[str, ...]:
        if self.addresses:
            return self.addresses
        raise (NoSuchName if self.is_final else FetchError)(Reason.NO_DNS, f"{host}: {self.problem}")


class Resolver:
    def __init__(self, timeout: float = 10.0, capacity: int = 10_000, *, caches: bool = True) -> None:
        self._timeout, self._capacity, self._caches = timeout, max(1, capacity), caches
        self._answers: dict[str, Answer] = {}
        self._asking: dict[str, asyncio.Task[Answer]] = {}
        self._window = Window()
        self._channels: dict[aiodns.DNSResolver, int] = {}  # with how many queries each has finished
        self._queries = 0
        self._threads = ThreadPoolExecutor(SYSTEM_THREADS, "larbin-dns")

    def cached(self, host: str) -> Answer | None:
        answer = self._answers.get(host)
        return answer if answer and monotonic() < answer.expires else None

    async def lookup(self, host: str) -> Answer:
        if answer := self.cached(host):
            return answer
        if is_address(host):
            return self._remember(host, Answer(float("inf"), (host,)))
        if (task := self._asking.get(host)) is None:
            task = self._asking[host] = asyncio.create_task(self._ask(host))
        return await asyncio.shield(task)

    async def close(self) -> None:
        for task in self._asking.values():
            task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)
        while self._channels:
            await self._channels.popitem()[0].close()

    @asynccontextmanager
    async def _channel(self) -> AsyncIterator[aiodns.DNSResolver]:
        """c-ares keeps every answer for up to an hour, without bound, so its channel is replaced at times."""
        if self._queries % QUERIES_PER_CHANNEL == 0:
            self._channels[aiodns.DNSResolver(timeout=1.0, tries=TRIES)] = 0
        self._queries += 1
        channel = next(reversed(self._channels))
        try:
            yield channel
        finally:
            if channel in self._channels:
                self._channels[channel] += 1
                if self._channels[channel] == QUERIES_PER_CHANNEL:
                    del self._channels[channel]
                    await channel.close()

    async def _ask(self, host: str) -> Answer:
        """c-ares knows DNS and the hosts file. The system, on a thread, knows mDNS and nsswitch too."""
        try:
            if "." not in host or host.endswith(".local"):
                answer = await self._ask_system(host) or _failure(SILENT)
            elif (answer := await self._ask_dns(host)).is_final:
                answer = await self._ask_system(host) or answer
            if not answer.addresses:
                check_for_shortage()
        finally:
            del self._asking[host]
        return self._remember(host, answer)

    async def _ask_dns(self, host: str) -> Answer:
        try:
            async with self._channel() as channel:
                send = partial(channel.getaddrinfo, host, type=socket.SOCK_STREAM)
                nodes = (await self._window.ask(send, self._timeout)).nodes
        except TimeoutError:
            return _failure(SILENT)
        except ValueError as error:
            return _failure(str(error), is_final=True)
        except aiodns.error.DNSError as error:
            code, problem = error.args if len(error.args) == 2 else (None, str(error))
            if code in _NO_SERVER:
                return _failure(SILENT)
            if code in _SERVER_SAYS_NO and not host.endswith("."):
                return await self._ask_dns(host + ".")  # c-ares gives up at a search domain that fails
            return _failure(problem, is_final=code in _NO_SUCH_NAME)
        ttl = min((node.ttl for node in nodes), default=0)
        return self._success([node.addr[0].decode() for node in nodes], ttl)

    async def _ask_system(self, host: str) -> Answer | None:
        """None if it takes too long."""
        ask = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        try:
            async with asyncio.timeout(self._timeout or None):
                found = await asyncio.get_running_loop().run_in_executor(self._threads, ask)
        except TimeoutError:
            return None
        except OSError as error:
            return _failure(error.strerror or str(error), is_final=error.errno != socket.EAI_AGAIN)
        except ValueError as error:
            return _failure(str(error), is_final=True)
        return self._success([str(address[0]) for *_, address in found], SHORTEST_TTL)

    def _success(self, addresses: list[str], ttl: float) -> Answer:
        ttl = min(max(SHORTEST_TTL, ttl), LONGEST_TTL) if self._caches else FAILURE_TTL
        return Answer(monotonic() + ttl, tuple(dict.fromkeys(addresses)), "no address")

    def _remember(self, host: str, answer: Answer) -> Answer:
        self._answers.pop(host, None)
        if len(self._answers) >= self._capacity:
            del self._answers[next(iter(self._answers))]
        self._answers[host] = answer
        return answer


def _failure(problem: str, *, is_final: bool = False) -> Answer:
    return Answer(monotonic() + FAILURE_TTL, (), problem, is_final)
