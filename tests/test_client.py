"""The download handler against servers that send raw bytes."""

import asyncio
import socket
import threading

import pytest
import pytest_twisted
from scrapy import Request, Spider, signals
from scrapy.crawler import CrawlerRunner
from scrapy.exceptions import StopDownload

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def serve():
    """Answers each request with the next of some byte strings, and hangs up after the last."""
    listener = socket.create_server(("127.0.0.1", 0))

    def start(*answers):
        def run():
            with listener.accept()[0] as connection:
                for answer in answers:
                    start.requests.append(connection.recv(65536))
                    connection.sendall(answer)

        threading.Thread(target=run, daemon=True).start()
        return "http://{}:{}".format(*listener.getsockname())

    start.requests = []
    with listener:
        yield start


async def fetch(*requests, receivers=()):
    """The body of each response, or the name of its exception."""
    results = []

    class Fetcher(Spider):
        name = "fetcher"

        async def start(self):
            for request in requests:
                try:
                    results.append((await request).body)
                except Exception as error:
                    results.append(type(error).__name__)
                await asyncio.sleep(0)
            yield {}

    settings = dict.fromkeys(["ROBOTSTXT_OBEY", "RETRY_ENABLED", "HTTPPROXY_ENABLED", "DOWNLOAD_DELAY"], 0)
    settings |= dict.fromkeys(["TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED", "LARBIN_PROGRESS"], False)
    crawler = CrawlerRunner(
        settings | {"ADDONS": {"larbinpack.Addon": 100}, "DOWNLOAD_TIMEOUT": 3}
    ).create_crawler(Fetcher)
    for receiver, signal in receivers:
        crawler.signals.connect(receiver, signal)
    await crawler.crawl()
    return results


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (CHUNKED + b"2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n", b"hello"),
        (b"HTTP/1.0 200 OK\r\n\r\nto the end", b"to the end"),
        (b"HTTP/1.1 200\nContent-Length: 2\n\nhi", b"hi"),
        (b"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\nhi", b"hi"),
        (OK + b"X-Long: " + b"x" * 100_000 + b"\r\nContent-Length: 2\r\n\r\nhi", b"hi"),
        (OK + b"X-Folded: a\r\n b\r\nX-Odd: \xe9\x01\r\nContent-Length: 2\r\n\r\nhi", b"hi"),
        (OK + b"Content-Length: 2\r\nContent-Length: 2\r\n\r\nhi", b"hi"),
        (OK + b"Bad Name: 1\r\nno colon\r\nContent-Length : 2\r\n\r\nhi", b"hi"),
        (OK + b"Content-Length: 2\r\n\r\nhi and more", b"hi"),
        (OK + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\nhi", "DownloadFailedError"),
        (OK + b"X: y\r\n" * 100_000, "DownloadFailedError"),
        (b"SSH-2.0-OpenSSH\r\n", "DownloadFailedError"),
        (CHUNKED + b"5\r\nhe", "ResponseDataLossError"),
    ],
    ids=lambda value: repr(value)[-30:],
)
@pytest_twisted.ensureDeferred
async def test_answers(serve, answer, result):
    assert await fetch(Request(serve(answer))) == [result]


@pytest_twisted.ensureDeferred
async def test_answers_without_bodies_leave_the_connection_usable(serve):
    sized = OK + b"Content-Length: 2\r\n\r\n"
    url = serve(
        sized, b"HTTP/1.1 304 -\r\nContent-Length: 9\r\n\r\n", b"HTTP/1.1 204 -\r\n\r\n", sized + b"hi"
    )
    assert await fetch(Request(url, method="HEAD"), *(Request(url) for _ in range(3))) == [
        b"",
        b"",
        b"",
        b"hi",
    ]


@pytest_twisted.ensureDeferred
async def test_what_is_sent(serve):
    url = serve(OK + b"\r\n")
    await fetch(Request(f"{url}?q=1#part", method="POST", body="é", headers={"X-Note": "a\r\nX-Evil: 1"}))
    first, *lines = serve.requests[0].decode().split("\r\n")
    assert first == "POST /?q=1 HTTP/1.1" and lines[-1] == "é"
    assert {f"Host: {url[7:]}", "Content-Length: 2", "X-Note: a X-Evil: 1"} < set(lines)


@pytest_twisted.ensureDeferred
async def test_a_cut_body_can_be_accepted(serve):
    request = Request(serve(OK + b"Content-Length: 9\r\n\r\nhalf"), meta={"download_fail_on_dataloss": False})
    assert await fetch(request) == [b"half"]


@pytest.mark.parametrize(
    ("signal", "body"), [(signals.headers_received, b""), (signals.bytes_received, b"half")]
)
@pytest_twisted.ensureDeferred
async def test_a_signal_can_stop_the_download(serve, signal, body):
    def stop():
        raise StopDownload(fail=False)

    url = serve(OK + b"Content-Length: 9\r\n\r\nhalf")
    assert await fetch(Request(url), receivers=[(stop, signal)]) == [body]
