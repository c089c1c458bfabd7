"""Jobs in format 1, as the first release left them when it was killed with a retry in the queue."""

import json
import re
import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest

from tests.e2e.format1.make import HERE, PAGES, SITE, serve_the_site

WRITTEN = {f"{SITE}/", f"{SITE}/1"}
OLD_PROXY = re.compile(b"127.0.0.1:".hex().upper() + r"(3\d){5}")  # in a pickled retry


@pytest.fixture(autouse=True)
def site(web, project):
    serve_the_site(web, project)


def restore(project, web, spider):
    proxy = f"127.0.0.1:{web.port}".encode().hex()
    (project.folder / "job").mkdir()
    with closing(sqlite3.connect(project.folder / "job/larbin.sqlite")) as db:
        db.executescript(OLD_PROXY.sub(proxy, (HERE / f"{spider}.sql").read_text()))


@pytest.mark.parametrize("spider", ["larbin", "own"])
def test_a_jobdir_resumes(project, web, spider):
    restore(project, web, spider)
    values = {"seeds": SITE} if spider == "larbin" else {}
    assert "The crawl is complete" in project.crawl(spider, JOBDIR="job", **values).wait().log
    assert sorted(project.urls()) == sorted(PAGES - WRITTEN) and not WRITTEN & set(web.asked())


def test_a_redis_job_resumes(project, redis_server):
    for key, dump in json.loads((HERE / "redis.json").read_text()).items():
        redis_server.client.restore(key, 0, b64decode(dump))
    project.crawl(seeds=SITE, **redis_server.settings).wait()
    assert sorted(project.urls()) == sorted(PAGES - WRITTEN)
    assert {item["referrer"] for item in project.items() if "busy" in item["url"]} == {f"{SITE}/"}


def test_a_refresh_reads_the_old_job_and_leaves_it_as_it_is(project, web):
    restore(project, web, "larbin")
    before = (project.folder / "job/larbin.sqlite").read_bytes()
    web[f"{SITE}/"] = "<title>Home</title>Nothing is linked any more."
    project.crawl(seeds=SITE, fields="url,text", since="job", JOBDIR="new").wait()
    changes = {item["url"]: item["change"] for item in project.items()}
    assert changes == {f"{SITE}/": "changed"} | dict.fromkeys(PAGES - WRITTEN, "new")
    assert (project.folder / "job/larbin.sqlite").read_bytes() == before
