"""Servers that send raw bytes, and a way to run a test on an event loop of its own."""

import asyncio
import functools
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress

from larbinpack.errors import FetchError
from larbinpack.net.client import Client, ClientSettings
from larbinpack.net.dns import Answer, Resolver
from larbinpack.net.messages import Request
from larbinpack.urls.reach import Reach

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def run(coroutine):
    """On a thread, since Twisted's reactor may own the main thread's loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, asyncio.wait_for(coroutine, 60)).result()


def on_loop(test):
    return functools.wraps(test)(lambda *args, **kwargs: run(test(*args, **kwargs)))


def sized(body, *headers, status=200):
    lines = [b"HTTP/1.1 %d -" % status, *headers, b"Content-Length: %d" % len(body), b"", body]
    return b"\r\n".join(lines)


def reset(writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


class Loopback(Resolver):
    """Every name is this machine."""

    async def lookup(self, host):
        return Answer(float("inf"), ("127.0.0.1",))


class Net(AsyncExitStack):
    """A client, and the servers that it talks to."""

    def __init__(self, **settings):
        super().__init__()
        self.client = Client(ClientSettings(**{"timeout": 20} | settings), Loopback())
        self.callback(self.client.close)
        self.requests, self.connections, self.open = [], 0, 0

    async def listen(self, talk, tls=None):
        """Returns the port on which ``talk(reader, writer)`` is given each connection."""

        async def connected(reader, writer):
            self.connections += 1
            self.open += 1
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await talk(reader, writer)
            writer.close()
            self.open -= 1

        server = await asyncio.start_server(connected, "127.0.0.1", 0, ssl=tls, backlog=512)
        self.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def serve(self, *answers, tls=None, host="127.0.0.1"):
        """On each connection, answer request after request, then hang up. A function is given the writer."""

        async def talk(reader, writer):
            for answer in answers:
                self.requests.append(await reader.readuntil(b"\r\n\r\n"))
                if callable(answer):
                    await answer(writer)
                else:
                    writer.write(answer)

        return f"{'https' if tls else 'http'}://{host}:{await self.listen(talk, tls)}"

    async def fetch(self, url, headers=None, reach=Reach.PRIVATE, **details):
        return await self.client.fetch(Request(url, headers or {}, reach, **details))

    async def outcome(self, url, **details):
        """The body, or the failure in words."""
        try:
            return (await self.fetch(url, **details)).body
        except FetchError as error:
            return str(error)

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.005)


def then_silence(answer):
    async def send(writer):
        writer.write(answer)
        await asyncio.sleep(60)

    return send
