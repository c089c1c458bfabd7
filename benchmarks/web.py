"""The web that the benchmarks crawl, served over HTTP, HTTPS and DNS. Each page is a function of its URL.

lab.py starts this inside a network namespace that has only loopback.
"""

import asyncio
import gzip
import json
import mimetypes
import random
import re
import socket
import ssl
import struct
import sys
import threading
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from tests.support import offices
from tests.support.pdfs import pdf

TLS_DOMAIN = "lab.test"  # a wildcard certificate cannot stand for all of .test
FILE_TYPES = {".png": "image/png", ".pdf": "application/pdf", ".md": "text/markdown", **offices.TYPES}
ROBOTS = b"User-agent: *\nDisallow: /account/\nDisallow: /*&sort=\n"


@dataclass
class Shape:
    hosts: int = 300
    pages: int = 1_000_000  # on each host
    kilobytes: int = 45
    children: int = 8  # new links on a page; the menu and the popular links come on top
    has_files: bool = False  # each page has an image and links to a PDF
    latency: float = 0.05
    scheme: str = "http"
    gzip: bool = False
    folder: str | None = None  # serve the files of one real site instead
    samples: str | None = None  # or a folder of real pages, one for each host
    certificate: str | None = None

    def home(self, n):
        return f"https://h{n}.{TLS_DOMAIN}/" if self.scheme == "https" else f"http://h{n}.test/"

    def seeds(self, count):
        return [self.home(n) for n in range(min(count, self.hosts))]


class Site:
    def __init__(self, shape):
        self.shape, rng = shape, random.Random(0)
        self.words = words = [
            "".join(rng.choices("aeioulnrstdgkmp", k=rng.randint(2, 10))) for _ in range(5000)
        ]

        def prose(count):
            return " ".join(rng.choices(words, k=count))

        self.sections = [
            f'<section class="card"><h2>{prose(4)}</h2><p>{prose(60)} <b>{prose(2)}</b> &mdash; {prose(45)}'
            f'</p><ol><li class="point">{prose(12)}</li><li><i>{prose(12)}</i></li></ol></section>\n'
            for _ in range(2000)
        ]

    @staticmethod
    def path(n):
        return (
            "/" if n == 0 else f"/item?n={n}&view=full" if n % 6 == 0 else f"/topics/{n % 9}/article-{n}.html"
        )

    def body(self, host, path):
        page = ROBOTS if path == "/robots.txt" else None if path == "/sitemap.xml" else self._page(host, path)
        return gzip.compress(page, 1) if page and self.shape.gzip else page

    def _page(self, host, path):
        shape = self.shape
        if shape.folder:
            file = Path(shape.folder, unquote(path.partition("?")[0]).lstrip("/"))
            file = file / "index.html" if file.is_dir() else file
            return file.read_bytes() if file.suffix in (".html", *FILE_TYPES) and file.is_file() else None
        if path.endswith(".png"):
            return random.Random(host + path).randbytes(20_000)
        if path.endswith(".pdf"):
            return pdf_of(random.Random(host + path).choices(self.words, k=5000))
        n = int("".join(filter(str.isdigit, path.rpartition("/")[2])) or 0)
        rng, first = random.Random(f"{host} {n}"), shape.children * n + 1
        numbers = [*range(first, min(first + shape.children, shape.pages)), *range(min(45, shape.pages))]
        numbers += [int(rng.paretovariate(0.6)) % shape.pages for _ in range(min(28, shape.pages))]
        links = [f"{'../..' if n % 6 and k % 4 == 0 else ''}{self.path(k)}" for k in numbers]
        links += [shape.home(rng.randrange(shape.hosts)) for _ in range(5)]
        links += ["/account/", "#content", "mailto:editor@example.test"]
        anchors = "".join(
            f'<li><a class="link" href="{link.replace("&", "&amp;")}">More</a></li>' for link in links
        )
        text = "".join(rng.choices(self.sections, k=max(0, shape.kilobytes - 6)))
        if shape.has_files:
            text += f'<img src="/files/{n}.png"><a href="/files/{n}.pdf">Report</a>'
        head = f'<!doctype html><html><head><meta charset="utf-8"><title>{host} {n}</title></head>'
        return f"{head}<body><nav><ul>{anchors}</ul></nav><main>{text}</main></body></html>".encode()


def pdf_of(words):
    """Pages of 50 lines of 10 words."""
    lines = [
        (11, 760 - 14 * (n % 50), " ".join(words[10 * n : 10 * n + 10])) for n in range(len(words) // 10)
    ]
    return pdf(*(lines[at : at + 50] for at in range(0, len(lines), 50)))


class Samples:
    """A host serves one real page at every path, with a few new links added. Always with gzip."""

    def __init__(self, shape):
        self.shape, self._pages = shape, []
        for file in sorted(Path(shape.samples).glob("*.html")):
            packer = zlib.compressobj(5, wbits=31)
            start = packer.compress(self._at_home(file.read_bytes())) + packer.flush(zlib.Z_FULL_FLUSH)
            self._pages.append((start, packer))
        if not self._pages:
            sys.exit(f"there are no .html files in {shape.samples}")

    @staticmethod
    def _at_home(page):
        """Links to the host that the page links to most become links to whichever host serves it."""
        hosts = Counter(re.findall(rb"<a [^>]*?href=.(?:https?:)?//(?:www\.)?([\w.-]+)", page))
        for host, _ in hosts.most_common(1):
            page = re.sub(rb"(?:https?:)?//(?:www\.)?%b/?" % re.escape(host), b"/", page)
        return page

    def body(self, host, path):
        if path == "/robots.txt":
            return gzip.compress(ROBOTS)
        number = re.match(r"h(\d+)\.", host)  # a page's own links may lead to any other host
        if not number or mimetypes.guess_type(path.partition("?")[0])[0] not in (None, "text/html"):
            return None
        start, packer = self._pages[int(number[1]) % len(self._pages)]
        packer, story = packer.copy(), zlib.crc32(path.encode())
        links = "".join(f'<a href="/story/{story}-{n}">More</a> ' for n in range(self.shape.children))
        return start + packer.compress(f"<p>{host} {story} {links}</p>".encode()) + packer.flush()


class Http(asyncio.Protocol):
    def __init__(self, site):
        self.site = site

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        if not self.received.endswith(b"\r\n\r\n"):
            return
        request, self.received = self.received.decode(), b""
        host = request.lower().partition("\nhost: ")[2].partition("\r")[0]
        path, shape = request.split(" ", 2)[1], self.site.shape
        body, kind = (
            self.site.body(host, path),
            FILE_TYPES.get(path[path.rfind(".") :], "text/html; charset=utf-8"),
        )
        status, body = ("404 Not Found", b"") if body is None else ("200 OK", body)
        extra = "Content-Encoding: gzip\r\n" if body and (shape.gzip or shape.samples) else ""
        head = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nServer: bench\r\n{extra}"
        reply = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        asyncio.get_running_loop().call_later(shape.latency, self.send, reply)

    def send(self, reply):
        if not self.transport.is_closing():
            self.transport.write(reply)


def serve_names(listener):
    """Gives each name an address of its own in 127.0.0.0/8. On a thread, so handshakes do not hold it up."""
    while True:
        query, peer = listener.recvfrom(512)
        end = query.index(b"\0", 12) + 5
        question, answer = query[12:end], b""
        if question.endswith(b"\0\1\0\1"):
            address = 0x7F010000 + zlib.crc32(question.lower()) % 0xFD0000
            answer = struct.pack(">HHHIHI", 0xC00C, 1, 1, 3600, 4, address)
        head = query[:2] + struct.pack(">5H", 0x8180, 1, bool(answer), 0, 0)
        listener.sendto(head + question + answer, peer)


async def serve(shape):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this server runs only where loopback is the only network")
    loop, site, tls = asyncio.get_running_loop(), Samples(shape) if shape.samples else Site(shape), None
    if shape.certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(shape.certificate)
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("127.0.0.1", 53))
    threading.Thread(target=serve_names, args=[names], daemon=True).start()
    await loop.create_server(lambda: Http(site), "0.0.0.0", 443 if tls else 80, ssl=tls, backlog=4096)
    print("ready", flush=True)
    await asyncio.sleep(3600)


if __name__ == "__main__":
    asyncio.run(serve(Shape(**json.loads(sys.argv[1]))))
