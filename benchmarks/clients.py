"""CPU per download of our client and of aiohttp, with nothing parsed: ``python -m benchmarks.clients``."""

import asyncio
import ssl
import time
from contextlib import asynccontextmanager

import aiohttp

from benchmarks.lab import Lab, isolate
from larbinpack.net.client import Client, ClientSettings
from larbinpack.net.dns import Resolver
from larbinpack.net.messages import Request
from larbinpack.urls.reach import Reach

HOSTS, ROUNDS = 200, 25


@asynccontextmanager
async def ours(context):
    resolver = Resolver()
    client = Client(ClientSettings(tls=lambda: context), resolver)
    yield lambda url: client.fetch(Request(url, {b"Accept-Encoding": [b"gzip"]}, Reach.PRIVATE))
    client.close()
    await resolver.close()


@asynccontextmanager
async def theirs(context):
    async def fetch(url):
        async with session.get(url) as response:
            await response.read()

    connector = aiohttp.TCPConnector(limit=0, ssl=context)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield fetch


async def measure(client, urls, context):
    """CPU ms for a host's first download, and for each later one."""
    costs = []
    async with client(context) as fetch:
        for rounds in (1, ROUNDS):
            began = time.process_time()
            for _ in range(rounds):
                await asyncio.gather(*map(fetch, urls))
            costs.append(1000 * (time.process_time() - began) / rounds / len(urls))
    return costs


isolate()
for scheme in ("http", "https"):
    with Lab(scheme=scheme, hosts=HOSTS, gzip=True) as lab:
        context = ssl.create_default_context(cafile=lab.folder / "ca.pem" if scheme == "https" else None)
        for name, client in {"ours": ours, "aiohttp": theirs}.items():
            first, later = asyncio.run(measure(client, lab.shape.seeds(HOSTS), context))
            print(
                f"{scheme:5} {name:8} {first:.2f} ms on a new connection, {later:.2f} on an open one",
                flush=True,
            )
