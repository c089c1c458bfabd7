"""``larbinpack.crawl`` and ``larbinpack.acrawl``."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import islice

import pytest

import larbinpack
from larbinpack.monitor.status import is_marked_live
from tests.support.project import ENVIRONMENT, ROOT, wait_until
from tests.support.servers import require
from tests.support.web import Reply, page


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in os.environ.keys() - ENVIRONMENT.keys():
        monkeypatch.delenv(name)


def script(text, *arguments):
    return [sys.executable, "-W", "error", "-c", textwrap.dedent(text), *map(str, arguments)]


def test_pages_failures_and_the_log(web, caplog):
    web["/"], web["/a"] = page("home", "/a", "/missing", "/no"), page("a")
    failures = []
    with caplog.at_level(logging.INFO, "larbinpack"):
        crawl = larbinpack.crawl(
            web.url(), fields=["url", "title"], deny=["/no"], delay=0.2, on_failure=failures.append
        )
        pages = list(crawl)
    assert pages == [{"url": web.url(), "title": "home"}, {"url": web.url("/a"), "title": "a"}]
    assert isinstance(pages[0], larbinpack.Page) and pages[1].title == "a" and min(web.gaps()) >= 0.2
    assert [(each.url, each.status, each.referrer) for each in failures] == [
        (web.url("/missing"), 404, web.url())
    ]
    assert caplog.messages[-1].startswith("The crawl is complete, but for 1 URL")


def test_what_goes_wrong_is_raised(web):
    with pytest.raises(TypeError, match="did you mean max_pages"):
        larbinpack.crawl(web.url(), max_page=1)
    with pytest.raises(larbinpack.JobError, match="'titel' is not one of"):
        next(larbinpack.crawl(web.url(), fields=["titel"]))
    with pytest.raises(larbinpack.JobError, match=r"Every seed failed: .*status 404"):
        next(larbinpack.crawl([web.url(), web.url("/other")], delay=0))


@pytest.mark.parametrize("store", ["local", pytest.param("redis", marks=pytest.mark.slow)])
def test_a_page_is_done_once_the_next_is_asked_for(web, tmp_path, request, store):
    urls = web.tree(60)
    job = tmp_path / "job" if store == "local" else request.getfixturevalue("redis_server").url
    first = [each.url for each in islice(larbinpack.crawl(web.url(), job=job, delay=0), 20)]
    second = [each.url for each in larbinpack.crawl(job=job, delay=0)]
    assert sorted(first[:-1] + second) == sorted(urls)


def test_the_crawl_waits_for_a_slow_consumer(web):
    urls = web.tree(300)
    pages = larbinpack.crawl(web.url(), delay=0, pages="all")
    first = next(pages)
    wait_until(lambda: len(web.asked()) >= 32)
    time.sleep(1.5)
    assert len(web.asked()) < 40
    assert {first.url, *(each.url for each in pages)} == urls


@pytest.mark.slow
def test_both_work_again_and_again_in_silence_and_leave_nothing(web, tmp_path):
    web.tree(40)
    text = """
        import asyncio, gc, logging, os, signal, sys, threading
        import larbinpack.job.outcomes
        from larbinpack import acrawl, crawl

        def state():
            return (
                threading.active_count(), sorted(os.listdir("/dev/fd")), gc.get_threshold(), dict(os.environ),
                [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)],
                logging.root.handlers[:], logging.root.level, "twisted" in sys.modules,
            )

        async def main():
            first = []
            async for page in acrawl(url, job="job", delay=0):
                if len(first) == 5:
                    break
                first.append(page.url)
            rest = [page.url async for page in acrawl(url, job="job", delay=0)]
            assert len(first + rest) == len({*first, *rest}) == 40

            async def wait_for_input():
                async for page in acrawl(settings={"LARBIN_KEEP_OPEN": True}): ...

            try:
                await asyncio.wait_for(wait_for_input(), 2)
            except TimeoutError:
                return [page.url for page in crawl(url, depth=0)]

        url, before = sys.argv[1], state()
        for page in crawl(url):
            break
        assert asyncio.run(main()) == [url]
        assert state() == before and os.listdir() == ["job"]
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            sys.exit(7)
    """
    done = subprocess.run(script(text, web.url()), cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 7)


@pytest.mark.slow
def test_the_crawl_stops_when_its_caller_is_killed(web, tmp_path):
    urls, job = web.tree(10), tmp_path / "job"
    text = """
        import sys, time, larbinpack
        for number, page in enumerate(larbinpack.crawl(sys.argv[1], job=sys.argv[2], delay=0)):
            if number == 3:
                print(flush=True)
                time.sleep(60)
            print(page.url)
    """
    with subprocess.Popen(script(text, web.url(), job), stdout=subprocess.PIPE, text=True) as caller:
        first = [line.strip() for line in iter(caller.stdout.readline, "\n")]
        assert is_marked_live(job)
        caller.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_marked_live(job))
    assert sorted(first + [each.url for each in larbinpack.crawl(job=job, delay=0)]) == sorted(urls)


def test_a_crawl_that_dies_does_not_look_finished(web, tmp_path, monkeypatch):
    web.tree(3)
    (tmp_path / "fatal.py").write_text("import os\nclass Fatal:\n def process_item(self, item): os._exit(9)")
    monkeypatch.syspath_prepend(tmp_path)

    async def crawl():
        settings = {"ITEM_PIPELINES": {"fatal.Fatal": 100}}
        return [each async for each in larbinpack.acrawl(web.url(), delay=0, settings=settings)]

    with pytest.raises(larbinpack.JobError, match="ended with code 9"), ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, crawl()).result()


@pytest.mark.slow
def test_in_a_jupyter_kernel(web, tmp_path):
    require(find_spec("ipykernel"), "ipykernel")
    from jupyter_client.manager import start_new_kernel

    web.tree(5)
    manager, client = start_new_kernel(cwd=tmp_path)

    def cell(code, on_output=lambda: None):
        printed = []

        def hear(message):
            if message["msg_type"] == "stream":
                printed.append(message["content"]["text"])
                on_output()

        reply = client.execute_interactive(code, timeout=60, output_hook=hear)["content"]
        return reply.get("ename") or "".join(printed)

    try:
        assert cell(f"import larbinpack; url = {web.url()!r}") == ""
        assert cell("print(len([page async for page in larbinpack.acrawl(url, delay=0)]))") == "5\n"
        slowly = "for page in larbinpack.crawl(url, delay=30, job='job', settings={'ROBOTSTXT_OBEY': False}):"
        assert cell(f"{slowly} print(page.url, flush=True)", manager.interrupt_kernel) == "KeyboardInterrupt"
        assert not is_marked_live(tmp_path / "job")
        assert cell("print(len(list(larbinpack.crawl(job='job', delay=0))))") in ("4\n", "5\n")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_a_type_checker_knows_the_functions(tmp_path):
    (tmp_path / "use.py").write_text(
        "import larbinpack\n"
        "reveal_type(next(larbinpack.crawl('a.test', fields=['url'], delay=0.5, job='job')))\n"
        "larbinpack.acrawl('a.test', delay='slow')\n"
    )
    command = [sys.executable, "-m", "mypy", str(tmp_path / "use.py")]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "larbinpack.crawling.page.Page" in said and 'Argument "delay"' in said and "Found 1 error" in said


def test_urls_that_are_left_raise_after_the_last_page_and_the_summary_is_data(web):
    web["/"] = page("Home", "/missing", "/later")
    web["/later"] = Reply(status=429, headers={"Retry-After": 3600})
    pages, summaries = [], []
    with pytest.raises(larbinpack.JobError, match="not complete: 1 URL left") as raised:
        pages.extend(larbinpack.crawl(web.url(), delay=0, max_pages=9, on_summary=summaries.append))
    (summary,) = summaries
    assert len(pages) == summary.pages == 1 and raised.value.summary == summary and not summary.is_complete
    assert summary.failed == {"http_error": 1} and sum(summary.left.values()) == 1
