"""Jobs as each release left them when it was killed with a retry in the queue."""

import gzip
import json
import re
import sqlite3
from base64 import b64decode
from contextlib import closing
from xml.etree import ElementTree

import pytest

from tests.e2e.released.make import FEEDS, HERE, PAGES, SITE, serve_the_site

WRITTEN = {f"{SITE}/", f"{SITE}/1"}
OLD_PROXY = re.compile(b"127.0.0.1:".hex().upper() + r"(3\d){5}")  # in a pickled retry


@pytest.fixture(autouse=True)
def site(web, project):
    serve_the_site(web, project)


@pytest.fixture(params=["format1", "format2"])
def stored(request):
    return HERE / request.param


def restore(project, web, dump):
    proxy = f"127.0.0.1:{web.port}".encode().hex()
    (project.folder / "job").mkdir()
    with closing(sqlite3.connect(project.folder / "job/larbin.sqlite")) as db:
        db.executescript(
            OLD_PROXY.sub(proxy, dump.read_text().replace("{FOLDER}", str(project.folder).encode().hex()))
        )


@pytest.mark.parametrize("spider", ["larbin", "own"])
def test_a_jobdir_resumes(project, web, spider, stored):
    restore(project, web, stored / f"{spider}.sql")
    values = {"seeds": SITE} if spider == "larbin" else {}
    log = project.crawl(spider, JOBDIR="job", **values).wait().log
    assert "The crawl is complete" in log and "FORBIDDEN_EXTENSIONS" not in log
    assert sorted(project.urls()) == sorted(PAGES - WRITTEN) and not WRITTEN & set(web.asked())


def test_every_kind_of_feed_ends_whole_and_a_refused_run_changes_nothing(project, web, stored):
    restore(project, web, stored / "feeds.sql")
    files = {
        project.folder / name: b64decode(data)
        for name, data in json.loads((stored / "feeds.json").read_text()).items()
    }
    for path, data in files.items():
        path.write_bytes(data)
    values = {"seeds": SITE, "fields": "url,text", "JOBDIR": "job", "FEEDS": json.dumps(FEEDS), "out": None}
    project.crawl(LARBIN_STATUS_PORT=web.port, **values).refused("cannot serve the status")
    with closing(sqlite3.connect(project.folder / "job/larbin.sqlite")) as db:
        assert f"format{db.execute('PRAGMA user_version').fetchone()[0]}" == stored.name
    assert all(path.read_bytes() == data for path, data in files.items())
    project.crawl(**values).wait()
    read = {name: (project.folder / name).read_bytes() for name in FEEDS}
    found = [
        project.urls("all.jsonl"),
        project.urls("all.csv"),
        [page["url"] for page in json.loads(read["all.json"])],
        [url.text for url in ElementTree.fromstring(read["all.xml"]).iter("url")],
        [json.loads(line)["url"] for line in gzip.decompress(read["all.jl.gz"]).splitlines()],
    ]
    assert [sorted(urls) for urls in found] == [sorted(PAGES)] * 5
    assert all(url.encode() in read["all.pickle"] for url in PAGES)


def test_a_redis_job_resumes(project, redis_server, stored):
    for key, dump in json.loads((stored / "redis.json").read_text()).items():
        redis_server.client.restore(key, 0, b64decode(dump))
    project.crawl(seeds=SITE, **redis_server.settings).wait()
    assert sorted(project.urls()) == sorted(PAGES - WRITTEN)
    assert {item["referrer"] for item in project.items() if "busy" in item["url"]} == {f"{SITE}/"}


def test_a_refresh_reads_the_old_job_and_leaves_it_as_it_is(project, web, stored):
    restore(project, web, stored / "larbin.sql")
    before = (project.folder / "job/larbin.sqlite").read_bytes()
    web[f"{SITE}/"] = "<title>Home</title>Nothing is linked any more."
    project.crawl(seeds=SITE, fields="url,text", since="job", JOBDIR="new").wait()
    changes = {item["url"]: item["change"] for item in project.items()}
    assert changes == {f"{SITE}/": "changed"} | dict.fromkeys(PAGES - WRITTEN, "new")
    assert (project.folder / "job/larbin.sqlite").read_bytes() == before
