"""The client against servers that send raw bytes."""

import asyncio
import gzip
import os
import resource
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from larbinpack.errors import JobError
from larbinpack.net.connection import StaleConnection
from larbinpack.net.messages import ToDisk
from larbinpack.urls.reach import Reach
from tests.unit.net.support import CHUNKED, OK, Net, on_loop, reset, sized, then_silence

ZIPPED = gzip.compress(b"hello", mtime=0)
GZIP = b"Content-Encoding: gzip"
HALF = OK + b"Content-Length: 9\r\n\r\nhalf"
CUT = "early_stop: the server hung up before the end of the body"


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (CHUNKED + b"2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n", b"hello"),
        (CHUNKED + b"2 ; a=b\r\nhi\r\n0\r\n", b"hi"),
        (b"HTTP/1.0 200 OK\r\n\r\nto the end", b"to the end"),
        (b"http/1.1 200\nContent-Length: 2\n\nhi", b"hi"),
        (b"\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + sized(b"hi"), b"hi"),
        (sized(b"hi", b"X-Long: " + b"x" * 100_000), b"hi"),
        (sized(b"hi", b"X-Folded: a\r\n b", b"X-Odd: \xe9\x01"), b"hi"),
        (sized(b"hi", b"Content-Length: 2, 02"), b"hi"),
        (OK + b"Bad Name: 1\r\nno colon\r\nContent-Length : 2\r\n\r\nhi and more", b"hi"),
        (OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n19\r\n" + ZIPPED + b"\r\n0\r\n\r\n", b"hello"),
        (sized(b"<p>plain", GZIP), b"<p>plain"),
        (sized(ZIPPED[:15], GZIP, status=301), b""),
        (sized(gzip.compress(ZIPPED, mtime=0), b"Content-Encoding: gzip, identity", GZIP), b"hello"),
        (sized(b"hi", b"Content-Encoding: UTF-8"), b"hi"),
        (OK + GZIP + b"\r\n\r\n" + ZIPPED[:15], "early_stop: the compressed body is cut short"),
        (sized(ZIPPED, *[GZIP] * 5), "too_costly: the body is compressed more than 4 times"),
        (sized(b"hi", b"Content-Length: 3"), "early_stop: the answer has several lengths"),
        (OK + b"X: y\r\n" * 100_000, "early_stop: the headers are longer than 262144 bytes"),
        (b"HTTP/1.1 100 -\r\n\r\n" * 20_000, "early_stop: the headers are longer than 262144 bytes"),
        (b"SSH-2.0-OpenSSH\r\n", "early_stop: the answer is not HTTP"),
        (CHUNKED + b"2\r\nhello\r\n0\r\n\r\n", "early_stop: a chunk is longer than its size"),
        (CHUNKED + b"5\r\nhello\r\n", CUT),
        (HALF, CUT),
        (b"", "early_stop: the server hung up"),
    ],
    ids=lambda value: repr(value)[-30:],
)
@on_loop
async def test_answers(answer, result):
    async with Net() as net:
        assert await net.outcome(await net.serve(answer)) == result


@pytest.mark.parametrize(("answer", "is_whole"), [(OK + b"\r\nhalf", True), (HALF, False)])
@on_loop
async def test_a_reset_ends_only_a_body_that_has_no_length(answer, is_whole):
    async def send(writer):
        writer.write(answer)
        reset(writer)

    async with Net() as net:
        outcome = await net.outcome(await net.serve(send))
        assert outcome == b"half" if is_whole else outcome.startswith("early_stop")


@on_loop
async def test_answers_without_bodies_leave_the_connection_usable():
    async with Net() as net:
        url = await net.serve(
            OK + b"Content-Length: 2\r\n\r\n",
            b"HTTP/1.1 304 -\r\nContent-Length: 9\r\n\r\n",
            b"HTTP/1.1 204 -\r\n\r\n",
            sized(b"GIF89a", b"Content-Type: image/gif"),
            sized(b"hi"),
        )
        bodies = [await net.outcome(url, method="HEAD")]
        bodies += [await net.outcome(url, accept=("text/",)) for _ in range(4)]
        assert bodies == [b"", b"", b"", b"", b"hi"] and net.connections == 1


@on_loop
async def test_what_is_sent():
    async def echo(reader, writer):
        writer.write(sized(await reader.readuntil("é".encode())))

    async with Net() as net:
        host = f"127.0.0.1:{await net.listen(echo)}"
        details = {"method": "POST", "body": "é".encode(), "headers": {b"X-Note": [b"a\r\nX-Evil: 1"]}}
        first, *lines = (await net.outcome(f"http://me:pw@{host}?q=1#part", **details)).decode().split("\r\n")
    assert first == "POST /?q=1 HTTP/1.1"
    assert lines == [f"Host: {host}", "X-Note: a X-Evil: 1", "Content-Length: 2", "", "é"]


@pytest.mark.parametrize(("raw", "location"), [(b"/caf\xe9?a=%20", "/caf%E9?a=%20"), ("/é".encode(), "/é")])
@on_loop
async def test_location(raw, location):
    async with Net() as net:
        url = await net.serve(sized(b"", b"Location: " + raw, status=302))
        assert (await net.fetch(url)).location == location


@pytest.mark.parametrize("answer", [HALF, then_silence(HALF)], ids=["hang-up", "timeout"])
@on_loop
async def test_a_cut_body_is_kept_only_on_request(answer):
    async with Net(timeout=0.5) as net:
        url = await net.serve(answer)
        fetched, refused = await asyncio.gather(net.fetch(url, keeps_partial=True), net.outcome(url))
        assert (fetched.body, fetched.is_partial) == (b"half", True)
        assert refused.startswith(("early_stop", "timeout"))


@pytest.mark.parametrize(("reads_body", "body"), [(False, b""), (True, b"half")])
@on_loop
async def test_a_watcher_can_stop_the_download(reads_body, body):
    watcher = SimpleNamespace(head=lambda headers, length: reads_body, body=lambda chunk: False)
    async with Net() as net:
        assert await net.outcome(await net.serve(then_silence(HALF)), watcher=watcher) == body


@on_loop
async def test_limits_on_size(caplog):
    noise = os.urandom(400_000)
    async with Net(max_size=300_000, warn_size=1000) as net:
        for answer in (sized(noise), OK + b"\r\n" + noise, sized(gzip.compress(bytes(400_000)), GZIP)):
            assert (await net.outcome(await net.serve(answer))).startswith("too_big")
        assert not caplog.messages
        for answer in (sized(noise), sized(gzip.compress(noise), GZIP)):
            body = await net.outcome(await net.serve(answer), first_bytes=2000)
            assert len(body) >= 2000 and noise.startswith(body)
    assert ["DOWNLOAD_WARNSIZE (1000)" in message for message in caplog.messages] == [True, True]


@on_loop
async def test_a_public_link_reaches_no_private_address_even_by_an_open_connection():
    async with Net() as net:
        url = await net.serve(sized(b"secret"), sized(b"secret"))
        assert await net.outcome(url) == b"secret"
        assert (await net.outcome(url, reach=Reach.PUBLIC)).startswith("private_address")
        assert len(net.requests) == 1


@on_loop
async def test_a_closed_idle_connection_is_not_used_and_one_that_closes_late_is_stale():
    async with Net() as net:
        url = await net.serve(sized(b"hi"))
        await net.fetch(url)
        await asyncio.sleep(0.05)
        assert await net.outcome(url) == b"hi"
        url = await net.serve(sized(b"hi"), b"")
        await net.fetch(url)
        with pytest.raises(StaleConnection):
            await net.fetch(url)


@on_loop
async def test_idle_connections_are_bounded_and_expire():
    async with Net(most_idle=8) as net:
        urls = [await net.serve(*[sized(b"")] * 3) for _ in range(12)]
        for url in urls + urls[4:]:
            await net.fetch(url)
        await net.until(lambda: net.open == 8)
        assert net.connections == 12
    async with Net(keep_alive=0.05) as net:
        await net.fetch(await net.serve(sized(b""), sized(b"")))
        await net.until(lambda: net.open == 0)


@contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@on_loop
async def test_a_lack_of_files_is_not_the_urls_failure():
    async with Net() as net:
        url = await net.serve(sized(b"hi"))
        with pytest.raises(JobError, match="Too many open files"), limited(resource.RLIMIT_NOFILE, 3):
            await net.fetch(url)


@on_loop
async def test_a_body_goes_to_disk_or_stops_the_job(tmp_path):
    to_disk = ToDisk(str(tmp_path), ("image/",))
    async with Net() as net:
        url = await net.serve(sized(bytes(100_000), b"Content-Type: image/png", b"Connection: close"))
        with pytest.raises(JobError, match="cannot write in"), limited(resource.RLIMIT_FSIZE, 99_999):
            await net.fetch(url, to_disk=to_disk)
        with pytest.raises(JobError, match="No such file"):
            await net.fetch(url, to_disk=ToDisk(str(tmp_path / "gone"), ("",)))
        fetched = await net.fetch(url, to_disk=to_disk)
    assert list(tmp_path.iterdir()) == [fetched.file] and fetched.file.read_bytes() == bytes(100_000)
