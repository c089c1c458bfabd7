"""DNS and the address policy, in crawls inside the test process.

The names are served by a real DNS server on loopback. No packet leaves it: connections are faked at
the socket, which goes to the test's web whatever address was asked for.
"""

import socket
import struct
import threading

import aiodns
import aiohappyeyeballs
import pytest
import pytest_twisted
from scrapy import signals
from scrapy.crawler import CrawlerRunner

from larbinpack import JobError, LarbinSpider
from larbinpack.net import dns
from tests.support.web import moved, page

PUBLIC, REFUSING, PRIVATE, LINK_LOCAL = "93.184.216.34", "93.184.216.35", "10.0.0.1", "169.254.0.7"


@pytest.fixture
def names(monkeypatch):
    """The addresses of each name. Names that start with "hang" get no answer."""
    table, server = {}, socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 0))

    def serve():
        while (received := server.recvfrom(512))[0]:
            query, peer = received
            question = query[12 : query.index(b"\0", 12) + 5]
            label = question[1 : 1 + question[0]].decode().lower()
            addresses = table.get(label, []) if question.endswith(b"\0\1\0\1") else []
            records = [struct.pack(">HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(a) for a in addresses]
            header = struct.pack(">5H", 0x8180 if label in table else 0x8183, 1, len(records), 0, 0)
            if not label.startswith("hang"):
                server.sendto(query[:2] + header + question + b"".join(records), peer)

    (thread := threading.Thread(target=serve, daemon=True)).start()
    real = aiodns.DNSResolver
    nameserver = "{}:{}".format(*server.getsockname())
    monkeypatch.setattr(
        dns.aiodns, "DNSResolver", lambda **options: real([nameserver], domains=[], **options)
    )

    async def knows_no_more(resolver, host):
        """The system's resolver would ask the machine's own name server."""

    monkeypatch.setattr(dns.Resolver, "_ask_system", knows_no_more)
    yield table
    server.sendto(b"", server.getsockname())
    thread.join()
    server.close()


@pytest.fixture
def connected(monkeypatch, web):
    """The addresses that the crawler meant to connect to."""
    meant = []

    async def connect(targets, **_):
        class Disguised(socket.socket):
            def getpeername(self):
                return address, 80

        for *_, (address, _port) in targets:
            meant.append(address)
            if address != REFUSING:
                connection = Disguised(fileno=socket.create_connection(("127.0.0.1", web.port)).detach())
                connection.setblocking(False)
                return connection
        raise ConnectionRefusedError

    monkeypatch.setattr(aiohappyeyeballs, "start_connection", connect)
    return meant


async def crawl(seeds, **settings):
    """Returns the outcome of each URL, in order."""
    outcomes = {}

    class Spider(LarbinSpider):
        def failure(self, error):
            outcomes[error.url] = error.reason

    def scraped(item):
        outcomes[item["url"]] = "page"

    defaults = {"ADDONS": {"larbinpack.Addon": 100}, "DOWNLOAD_DELAY": 0, "HTTPPROXY_ENABLED": False}
    defaults |= {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False, "LARBIN_DEDUP": "off"}
    crawler = CrawlerRunner(defaults | settings).create_crawler(Spider)
    crawler.signals.connect(scraped, signals.item_scraped)
    await crawler.crawl(seeds=seeds, scope="web")
    return outcomes


@pytest_twisted.ensureDeferred
async def test_a_public_page_cannot_lead_to_a_private_address(web, names, connected):
    names |= {"public": [PUBLIC], "robots": [PUBLIC], "inside": [PRIVATE], "mixed": [PRIVATE, PUBLIC]}
    refused = [f"http://{host}/" for host in (PRIVATE, "inside.test", "[::1]", "127.0.0.1", "robots.test:81")]
    web["public.test/"] = page("Public", *refused, "/hop", "http://0x7f.1/", "http://mixed.test/")
    web["public.test/hop"] = moved(f"http://{LINK_LOCAL}/hop")
    web["public.test/robots.txt"] = f"Sitemap: http://{PRIVATE}/sitemap.xml"
    web["robots.test/robots.txt"] = moved("http://inside.test/robots.txt")
    web["mixed.test/"] = page("Mixed")
    outcomes = await crawl("http://public.test/")
    refused += [f"http://{LINK_LOCAL}/hop", f"http://{PRIVATE}/sitemap.xml"]
    pages = ["http://public.test/", "http://mixed.test/"]
    assert outcomes == dict.fromkeys(refused, "private_address") | dict.fromkeys(pages, "page")
    assert set(connected) == {PUBLIC}


@pytest_twisted.ensureDeferred
async def test_a_private_seed_may_lead_to_private_pages_but_not_link_local_ones(web, names, connected):
    names |= {"inside": [PRIVATE], "wiki": ["10.0.0.2"], "public": [PUBLIC]}
    web["inside.test/"] = page("Inside", "http://wiki.test/", f"http://{LINK_LOCAL}/", "http://public.test/")
    web["wiki.test/"], web["public.test/"] = page("Wiki"), page("Public", "http://inside.test/admin")
    outcomes = await crawl("http://inside.test/")
    assert [url for url, outcome in outcomes.items() if outcome != "page"] == [
        f"http://{LINK_LOCAL}/",
        "http://inside.test/admin",
    ]
    assert "/admin" not in web.asked() and LINK_LOCAL not in connected and len(outcomes) == 5


@pytest_twisted.ensureDeferred
async def test_hanging_names_starve_nobody_and_other_addresses_are_tried(web, names, connected):
    names["live"] = [REFUSING, PUBLIC]
    web["live.test/"] = page("Live")
    seeds = [*(f"http://hang{n}.test/" for n in range(150)), "http://nowhere.test/", "http://live.test/"]
    outcomes = await crawl(seeds, DNS_TIMEOUT=1.5, CONCURRENT_REQUESTS=2, RETRY_TIMES=0)
    assert dict(list(outcomes.items())[:2]) == {"http://nowhere.test/": "no_dns", "http://live.test/": "page"}
    assert list(outcomes.values())[2:] == ["no_dns"] * 150


@pytest_twisted.ensureDeferred
async def test_when_embedded_bad_input_is_an_ordinary_exception():
    with pytest.raises(JobError, match="no seeds"):
        await crawl([])
