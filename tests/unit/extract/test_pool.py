import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from larbinpack.errors import FetchError, Reason
from larbinpack.extract import document, sitemaps
from larbinpack.extract.document import Wanted
from larbinpack.extract.pool import ReaderError, Readers
from tests.support.pdfs import encrypted, pdf

HTML, PDF = {b"Content-Type": [b"text/html"]}, {b"Content-Type": [b"application/pdf"]}
STRAY_END_TAGS = b"<b>" * 150_000 + b"</i>" * 125_000


def wait(coroutine):
    with ThreadPoolExecutor(1) as thread:  # this one's loop belongs to the reactor
        return thread.submit(asyncio.run, coroutine).result()


@pytest.fixture
def readers():
    made = Readers(1, seconds=1)
    yield made
    made.close()


async def warm_up(readers):
    """Calls go together only once some have been quick."""
    for _ in range(3):
        await readers.run(os.getpid)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_a_reader_is_light_lasting_and_deaf_to_ctrl_c(readers):
    found = wait(
        readers.run(
            document.read, "http://a.test/", HTML, b"<h1>Dial</h1>", Wanted(("markdown",), sketch=True)
        )
    )
    assert found.fields["markdown"] == "# Dial"
    assert wait(readers.run(sitemaps.read, b"http://a.test/")).pages == ["http://a.test/"]
    assert not {"scrapy", "twisted"} & wait(readers.run(eval, "set(__import__('sys').modules)"))
    pid = wait(readers.run(os.getpid))
    os.kill(pid, signal.SIGINT)
    wait(readers.run(print, "not an answer"))
    with pytest.raises(ReaderError, match="ValueError"):
        wait(readers.run(int, "x"))
    assert wait(readers.run(os.getpid)) == pid != os.getpid()
    readers.close()
    assert not is_running(pid)


def test_limits_cost_only_the_call_that_passes_them(readers):
    with pytest.raises(FetchError, match=r"too_costly: .* 1 s"):
        wait(readers.run(document.read, "http://a.test/", HTML, STRAY_END_TAGS, Wanted()))
    with pytest.raises(FetchError, match=r"too_costly: .* 512 MB"):
        wait(readers.run(bytes, 5 << 30))
    with pytest.raises(FetchError, match=r"too_costly: .* crashes"):
        wait(readers.run(os.abort))
    wait(readers.run(time.sleep, 1.2))  # waiting for a busy machine is not charged


def test_a_reader_that_was_killed_is_replaced(readers):
    os.kill(wait(readers.run(os.getpid)), signal.SIGKILL)
    assert wait(readers.run(len, "abc")) == 3


def test_closing_cancels_a_call_and_fails_no_page(readers):
    async def close_during_a_call():
        await readers.run(os.getpid)
        call = asyncio.ensure_future(readers.run(time.sleep, 60))
        await asyncio.sleep(0.1)
        readers.close()
        return await asyncio.gather(call, return_exceptions=True)

    assert isinstance(wait(close_during_a_call())[0], asyncio.CancelledError)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it ends at its time limit")
def test_a_busy_reader_dies_with_a_crawl_that_is_killed(tmp_path):
    (script := tmp_path / "unguarded.py").write_text(
        "import asyncio, os, time\n"
        "from larbinpack.extract.pool import Readers\n"
        "readers = Readers(1)\n"
        "print(asyncio.run(readers.run(os.getpid)), flush=True)\n"
        "asyncio.run(readers.run(time.sleep, 60))\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as crawl:
        pid = int(crawl.stdout.readline())
        time.sleep(0.3)
        assert is_running(pid)
        crawl.kill()
    deadline = time.monotonic() + 10
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_pdfs(readers):
    def read(body):
        return wait(
            readers.run(document.read, "http://a.test/", PDF, body, Wanted(("markdown",), documents=("pdf",)))
        )

    lines = [(24, 700, "Barometers"), (10, 660, "It is cleaned and re-"), (10, 648, "paired by hand")]
    lines += [(10, 636, "2*3 days."), (10, 600, "- Dials"), (10, 588, "- Cases")]
    found = read(pdf(lines, []))
    assert found.fields == {
        "title": "Barometers",
        "text": "Barometers\n\nIt is cleaned and repaired by hand 2*3 days.\n\n- Dials\n- Cases",
        "markdown": "# Barometers\n\nIt is cleaned and repaired by hand 2\\*3 days.\n\n- Dials\n- Cases",
    }
    assert found.cut == {"pdf_pages_without_text": 1}
    for body, why in [(pdf([]), "scanned"), (encrypted(lines), "encrypted"), (b"%PDF-1.4 no", "broken")]:
        with pytest.raises(FetchError, match=why) as caught:
            read(body)
        assert caught.value.reason is Reason.BAD_DOCUMENT


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGTERM, "early_stop"), (signal.SIGSEGV, "too_costly")]
)
def test_a_reader_that_is_killed_from_outside_fails_no_page_for_good(number, reason):
    with closing(Readers(1)) as readers, ThreadPoolExecutor() as thread, pytest.raises(FetchError) as raised:
        thread.submit(asyncio.run, readers.run(signal.raise_signal, number)).result()
    assert (raised.value.reason, raised.value.is_left) == (reason, number == signal.SIGTERM)


def test_calls_that_go_together_do_not_share_the_blame(readers):
    async def together():
        await warm_up(readers)
        calls = [(len, "a"), (os.abort,), (len, "ab"), (bytes, 5 << 30), (int, "x"), (len, "abc")]
        return await asyncio.gather(*(readers.run(*call) for call in calls), return_exceptions=True)

    assert [each if isinstance(each, int) else type(each) for each in wait(together())] == [
        *(1, FetchError, 2, FetchError, ReaderError, 3)
    ]


def test_a_second_reader_starts_for_a_call_that_waits():
    async def behind_a_slow_call(readers):
        first = await readers.run(os.getpid)
        slow = asyncio.ensure_future(readers.run(time.sleep, 60))
        await asyncio.sleep(0.1)
        return first, await readers.run(os.getpid), slow.done()

    with closing(Readers(2)) as readers:
        first, second, is_done = wait(behind_a_slow_call(readers))
    assert first != second
    assert not is_done


def test_pages_that_are_read_in_step_are_read_as_if_alone(readers):
    story = "<div class=post><h1>Dial {0}</h1><p>The workshop has repaired {0} barometers since spring.</div>"
    calls = [("http://a.test/", HTML, story.format(n).encode(), Wanted(("markdown",))) for n in range(20)]
    calls.insert(3, ("http://a.test/", PDF, b"%PDF-1.4 no", Wanted(("markdown",), documents=("pdf",))))

    async def together():
        await warm_up(readers)
        reads = (readers.run(document.read_in_steps, *call) for call in calls)
        return await asyncio.gather(*reads, return_exceptions=True)

    found = wait(together())
    assert found.pop(3).reason is Reason.BAD_DOCUMENT
    del calls[3]
    assert found == [document.read(*call) for call in calls]
