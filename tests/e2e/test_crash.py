"""Kill real crawls, run the same command again, and count what is missing."""

import json
import resource
import signal
import sqlite3
import time

import pytest

from tests.support.project import wait_until
from tests.support.web import Reply, in_turn, moved, page

SPIDERS = """
import asyncio, os, pkgutil, scrapy
from pathlib import Path

class Own(scrapy.Spider):
    name = "own"

    async def start(self):
        for url in self.seeds.split(","):
            yield scrapy.Request(url, dont_filter=True)

    def parse(self, response):
        if hasattr(self, "state"):
            self.state.setdefault("urls", set()).add(response.url)
        yield {"url": response.url, "text": 'two "quoted"\\nlines'}
        yield from response.follow_all(css="a")

    def closed(self, reason):
        Path("state.txt").write_text(str(len(getattr(self, "state", {}).get("urls", ()))))

class Slow:
    async def process_item(self, item):
        await asyncio.sleep(0.7 if item["url"].endswith("3") else 0)
        return item

class Broken:
    def process_item(self, item):
        return 1 / 0 if item["url"].endswith("/1") else item

class SlowlyBroken:
    is_first = True

    async def process_item(self, item):
        if item["title"] == "copy" and self.is_first:
            self.is_first = False
            await asyncio.sleep(1.5)
            raise ValueError
        return item

def kill_after(path, when):
    \"\"\"Die, in the first run only, as a function returns with when(result, *arguments) true.\"\"\"
    owner, name = path.rsplit(".", 1)
    real = getattr(owner := pkgutil.resolve_name(owner), name)

    def dying(*arguments):
        result = real(*arguments)
        if not Path("killed").exists() and when(result, *arguments):
            Path("killed").touch()
            os.kill(os.getpid(), 9)
        return result

    setattr(owner, name, dying)
"""
JOB = {"JOBDIR": "job", "DOWNLOAD_DELAY": 0.02}
SLOW = {"ITEM_PIPELINES": '{"project_spiders.Slow": 500}'}
STORE = "larbinpack.stores.sqlite:SqliteStore"


@pytest.fixture(autouse=True)
def spiders(project):
    project.write("project_spiders.py", SPIDERS)


def kill_midway(run, web, pages=45):
    until = len(web.hits) + pages
    wait_until(lambda: len(web.hits) >= until)
    run.kill()


@pytest.mark.parametrize("spider", ["larbin", "own"])
@pytest.mark.parametrize("out", ["pages.jsonl", "pages.csv"])
def test_kills_with_items_in_a_slow_pipeline_and_torn_records(project, web, spider, out):
    urls, values = web.tree(130), {"seeds": web.url(), "out": out, "FEED_MODE": "create", **JOB, **SLOW}
    for _ in range(2):
        kill_midway(project.crawl(spider, **values), web)
        with (project.folder / out).open("a") as feed:
            feed.write('{"url": "torn' if out.endswith("l") else 'torn,"half\n')
    project.crawl(spider, **values).wait()
    assert set(project.urls(out)) == urls and web.asked().count("/") == 1
    if spider == "larbin":
        assert len(project.urls(out)) == len(urls)
    else:
        assert (project.folder / "state.txt").read_text() == "130"


AWKWARD_POINTS = {
    "inside a commit": (f"{STORE}._apply", "store, changes: changes.removed"),
    "between flush and commit": (
        "larbinpack.scrapy_ext.feeds:Feeds._flush",
        "feeds: feeds._exporter.slots and feeds._exporter.slots[0].itemcount > 9",
    ),
    "inside a snapshot": (f"{STORE}.commit", "store, batch: 'urls.bits.0' in store.logs(0)"),
    "reading the seeds": (
        "larbinpack.crawling.seeds.seeder:Seeder._take_row",
        "*arguments: arguments[-1].line == 30",
    ),
}


@pytest.mark.parametrize("point", AWKWARD_POINTS)
def test_a_kill_at_an_awkward_point(project, web, point):
    path, condition = AWKWARD_POINTS[point]
    project.configure(
        f"""
        import project_spiders
        from larbinpack.job import queue
        from larbinpack.seen import table
        from larbinpack.crawling.seeds import seeder
        queue.FIRST_STAGE, table.SLICE_BYTES, seeder.SLICE, seeder.MOST_UNCOMMITTED = 64, 200, 10, 10
        project_spiders.kill_after("{path}", lambda _, {condition})
        """
    )
    urls = {url for n in range(40) for url in web.tree(3, f"h{n}")}
    project.write("seeds.txt", "\n".join(web.url("/", f"h{n}") for n in range(40)))
    project.crawl(seeds="seeds.txt", **JOB).wait(code=-9)
    project.crawl(seeds="seeds.txt", **JOB).wait()
    assert sorted(project.urls()) == sorted(urls)


@pytest.mark.parametrize("spider", ["larbin", "own"])
def test_a_kill_between_a_redirect_or_retry_and_its_successor(project, web, spider):
    web["a/"], web["a/there"] = moved("/there"), page("there")
    web["b/"] = in_turn(Reply(status=503, headers={"Retry-After": 4}), page("b"))
    values = {"seeds": f"{web.url('/', 'a')},{web.url('/', 'b')}", "JOBDIR": "job", "DOWNLOAD_DELAY": 2}
    values |= {"LARBIN_SITEMAPS": False, "LARBIN_MAX_WAIT": 30}
    run = project.crawl(spider, LARBIN_IP_DELAY=0, ROBOTSTXT_OBEY=False, **values)
    wait_until(lambda: len(web.hits) == 2)
    time.sleep(1.2)
    run.kill()
    project.crawl(spider, ROBOTSTXT_OBEY=False, **values).wait()
    assert set(project.urls()) == {web.url("/there", "a"), web.url("/", "b")}
    assert web.asked("a") == ["/", "/there"] and min(web.gaps("a")) >= 2 and min(web.gaps("b")) >= 4


def test_overwriting_and_feeds_that_cannot_be_continued(project, web):
    urls = web.tree(90)
    project.write("pages.jsonl", "stale\n")
    command = ["crawl", "larbin", f"-aseeds={web.url()}", "-O", "pages.jsonl", "-O", "pages.json"]
    kill_midway(project.scrapy(*command, **JOB), web)
    project.scrapy(*command, **JOB).wait()
    assert "already finished" in project.scrapy(*command, **JOB).wait().log
    assert sorted(project.urls()) == sorted(urls)
    assert sorted(item["url"] for item in json.loads((project.folder / "pages.json").read_text())) == sorted(
        urls
    )
    project.write("other.jsonl", "precious\n")
    project.scrapy(*command[:3], "-O", "other.jsonl", **JOB).refused("-O would erase other.jsonl")


def test_a_feed_that_is_stored_only_at_the_end(project, web):
    storage = """
        from scrapy.extensions.feedexport import BlockingFeedStorage
        class Bucket(BlockingFeedStorage):
            def __init__(self, uri, *, feed_options): ...
            def _store_in_thread(self, file):
                file.seek(0)
                open("uploaded.jsonl", "wb").write(file.read())
        FEED_STORAGES = {"bucket": Bucket}
    """
    project.configure(storage)
    urls, values = web.tree(90), {"seeds": web.url(), "out": "bucket://name/pages.jsonl", **JOB}
    kill_midway(project.crawl(**values), web)
    project.crawl(**values).wait()
    assert sorted(project.urls("uploaded.jsonl")) == sorted(urls)


def test_batch_numbers_go_on(project, web):
    urls = web.tree(90)
    values = {"seeds": web.url(), "out": "part-%(batch_id)02d.csv", "FEED_EXPORT_BATCH_ITEM_COUNT": 20, **JOB}
    kill_midway(project.crawl(**values), web, 50)
    project.crawl(**values).wait()
    assert set(project.urls("part-*.csv")) == urls
    assert all(len(project.items(path.name)) <= 20 for path in project.folder.glob("part-*.csv"))


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c(project, web, presses):
    urls = web.tree(20)
    web["stuck/"] = in_turn(Reply(wait=600), page("Stuck"))
    values = {"seeds": f"{web.url()},{web.url('/', 'stuck')}", "DOWNLOAD_TIMEOUT": 600, **JOB}
    run = project.crawl("own", **values)
    wait_until(lambda: len(web.asked()) > 8)
    for _ in range(presses):
        run.process.send_signal(signal.SIGINT)
        time.sleep(0.2)
    assert "run the same command again" in run.wait(seconds=20).log and "Traceback" not in run.log
    project.crawl("own", **values).wait()
    assert sorted(project.urls()) == sorted([*urls, web.url("/", "stuck")])


@pytest.mark.parametrize("text", ["x" * 20_000, ""], ids=["feed", "store"])
def test_a_full_disk(project, web, text):
    """A limit on file size fails writes just as a full disk does."""
    urls, values = web.tree(150, text=text), {"seeds": web.url(), **JOB}
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))}
    log = project.crawl(popen=limit, **values).wait(code=1).log
    assert (
        "cannot write to the feed" if text else "cannot use JOBDIR job"
    ) in log and "Nothing is lost" in log
    project.crawl(**values).wait()
    assert set(project.urls()) == urls


def test_a_jobdir_that_cannot_be_used(project, web):
    web.tree(3)
    values, file = {"seeds": web.url(), **JOB}, project.folder / "job" / "larbin.sqlite"
    first = project.crawl(LARBIN_KEEP_OPEN=True, **values)
    wait_until(lambda: len(web.asked()) == 3)
    project.crawl(**values).refused("in use by another crawl")
    first.process.terminate()
    first.wait()
    project.crawl("own", **values).refused("started with the spider 'larbin'")
    whole = file.read_bytes()
    (newer := sqlite3.connect(file)).execute("PRAGMA user_version = 99")
    newer.close()
    project.crawl(**values).refused("format 99", "upgrade")
    for damaged in (b"", b"junk" * 999, whole[: len(whole) // 2]):
        file.write_bytes(damaged)
        project.crawl(**values).refused("damaged")
        assert file.read_bytes() == damaged
    (project.folder / "stock" / "requests.queue").mkdir(parents=True)
    project.crawl(seeds=web.url(), JOBDIR="stock").refused("Scrapy's own scheduler")
    assert len(project.urls()) == len(web.asked()) == 3


def test_a_copy_waits_for_its_original_and_is_written_if_that_is_not(project, web):
    web["/"], web["/1"], web["/2"] = page("Home", "/1", "/2"), page("copy"), page("copy")
    project.crawl(seeds=web.url(), ITEM_PIPELINES='{"project_spiders.SlowlyBroken": 500}').wait()
    assert project.urls() == [web.url(), web.url("/2")]


def test_an_exception_in_a_pipeline_is_a_failure_and_keeps_no_copy_out(project, web):
    web["/"], web["/1"], web["/2"] = page("Home", "/1", "/2"), page("copy"), page("copy")
    settings = {"ITEM_PIPELINES": '{"project_spiders.Broken": 500}', "LARBIN_FAILURES": "failed.jsonl"}
    project.crawl(seeds=web.url(), **settings).wait()
    assert [(f["url"], f["reason"]) for f in project.items("failed.jsonl")] == [(web.url("/1"), "code_error")]
    assert project.urls() == [web.url(), web.url("/2")]
