"""A real web server on loopback for the tests. Every ``*.localhost`` name reaches it."""

import contextlib
import os
import socket
import struct
import threading
import time
import weakref
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, pairwise

HANG_UP = 0
_PORTS = cycle(range(1000))


@dataclass
class Reply:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    wait: float = 0  # before the first byte
    drip: float | None = None  # repeat the body at this interval, without end
    close: bool = False  # afterwards, and without saying so


@dataclass
class Hit:
    time: float
    method: str
    host: str
    path: str
    headers: Message
    body: bytes


def page(title, *links, head="", text=""):
    anchors = "".join(f'<a href="{link}">more</a>' for link in links)
    return f"<!doctype html><head>{head}<title>{title}</title></head><body><p>{title} {text}</p>{anchors}"


def moved(to, status=302, **headers):
    return Reply(
        status=status, headers={"Location": to, **{k.replace("_", "-"): v for k, v in headers.items()}}
    )


def in_turn(*replies):
    """Answer with each reply once, and then with the last for ever."""
    remaining = list(replies)
    return lambda hit: remaining.pop(0) if len(remaining) > 1 else remaining[0]


class Web:
    """``web["/path"]`` or ``web["name/path"]`` is HTML, a Reply, or a function from a Hit to either."""

    def __init__(self, tls=None, address="127.0.0.1"):
        self.routes, self.hits = {}, []
        self.otherwise = Reply("not found", 404)
        self.scheme, self._tls = "https" if tls else "http", tls
        self.address, self.port = address, 0
        self.stopped = threading.Event()
        self.come_up()

    def come_up(self):
        self._server = _Server((self.address, self.port), _Handler)
        self._server.web, self._server.connections = self, weakref.WeakSet()
        if self._tls:
            self._server.socket = self._tls.wrap_socket(
                self._server.socket, True, do_handshake_on_connect=False
            )
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def go_down(self):
        """Refuse connections, and drop those that are open."""
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __setitem__(self, route, reply):
        self.routes[route] = reply

    def url(self, path="/", host="site"):
        return f"{self.scheme}://{host}.localhost:{self.port}{path}"

    def tree(self, size, host="site", text=""):
        """Pages /, /1, /2, ... in which each is linked from one other. Returns their URLs."""
        paths = ["/", *(f"/{n}" for n in range(1, size))]
        for n, path in enumerate(paths):
            # Hundreds of pages that say only the number in their own URL would be a trap.
            word = "".join("abcdefghij"[int(digit)] for digit in str(n)) if size > 100 else ""
            self[host + path] = page(f"{host} {n}", *paths[2 * n + 1 : 2 * n + 3], text=text + word)
        return {self.url(path, host) for path in paths}

    def asked(self, host=None):
        """The paths asked for, in order, without robots.txt and the guess at a sitemap."""
        return [
            hit.path
            for hit in self.hits
            if hit.path not in ("/robots.txt", "/sitemap.xml") and host in (None, hit.host)
        ]

    def gaps(self, host=None):
        return [b - a for a, b in pairwise(hit.time for hit in self.hits if host in (None, hit.host))]

    def reply(self, hit):
        self.hits.append(hit)
        reply = self.routes.get(hit.host + hit.path, self.routes.get(hit.path, self.otherwise))
        reply = reply(hit) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    def stop(self):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        """Crawlers hang up, and are killed."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        web, arrived = self.server.web, time.monotonic()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host = self.headers.get("Host", "").partition(":")[0].removesuffix(".localhost")
        reply = web.reply(Hit(arrived, self.command, host, self.path, self.headers, body))
        web.stopped.wait(reply.wait)
        if reply.status == HANG_UP:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = {"Content-Type": "text/html; charset=utf-8"}
        if reply.drip is None:
            headers["Content-Length"] = len(data)
        headers |= reply.headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
        self.wfile.write(
            f"HTTP/1.1 {reply.status} -\r\n{lines}\r\n".encode() + data * (self.command != "HEAD")
        )
        with contextlib.suppress(OSError):
            while reply.drip is not None and not web.stopped.wait(reply.drip):
                self.wfile.write(data)
        self.close_connection |= reply.close or headers.get("Content-Length") != len(data)

    do_GET = do_POST = do_PUT = do_HEAD = do_OPTIONS = answer


def free_port():
    """From below the range that the system hands out, and from a part of it that is this worker's alone."""
    first = 20_000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10_000
    for number in _PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", first + number))
            return first + number
    raise OSError("no port is free")
