"""refresh=AGE as users meet it: over many runs, in both stores, and with the commands."""

import sqlite3
from contextlib import closing

import pytest

from tests.e2e.test_commands import larbin
from tests.support.web import Reply, page


@pytest.mark.slow
def test_two_workers_refresh_a_job_on_redis(project, web, redis_server):
    seeds = ",".join(web.url("/", host) for host in "abcd")
    urls = {url for host in "abcd" for url in web.tree(8, host)}
    job = {"LARBIN_FRONTIER": "redis", "REDIS_URL": redis_server.url}

    def refresh(name):
        for run in [project.crawl(out=f"{name}-{n}.jsonl", seeds=seeds, refresh=0, **job) for n in (1, 2)]:
            run.wait()
        return sorted((item["url"], item["change"]) for item in project.items(f"{name}-*.jsonl"))

    assert refresh("first") == sorted((url, "new") for url in urls)
    web["a/5"], web["c/6"] = page("a 5 anew"), Reply(status=404)
    web.hits.clear()
    assert refresh("second") == [(web.url("/5", "a"), "changed"), (web.url("/6", "c"), "gone")]
    assert len(web.asked()) == 32
    assert "0 new, 1 changed, 1 gone, 30 unchanged" in larbin(project, "status", **job)


def test_the_summary_status_and_why_tell_how_fresh_a_job_is(project, web):
    web.tree(5)
    project.crawl(seeds=web.url(), refresh=0, JOBDIR="job").wait()
    web["site/3"] = page("site 3 anew")
    log = project.crawl(seeds=web.url(), refresh=0, JOBDIR="job").wait().log
    for text in (log, larbin(project, "status", JOBDIR="job")):
        assert "0 new, 1 changed, 0 gone, 4 unchanged" in text and "0; the oldest check is from 20" in text
    answer = larbin(project, "why", web.url("/3"), JOBDIR="job")
    assert all(words in answer for words in ("checked: 20", "changed: 20", "due: in the next run"))


@pytest.mark.slow
def test_a_job_does_not_grow_with_its_runs(project, web):
    web.tree(40)
    web.routes["site/"] += '<a href="http://elsewhere.test/">out</a><a href="/missing">broken</a>'
    sizes = []
    for _ in range(16):
        project.crawl(seeds=web.url(), refresh=0, JOBDIR="job").wait()
        with closing(sqlite3.connect(project.folder / "job/larbin.sqlite")) as db:
            tables = ("notes", "times", "entries", "lanes", "logs")
            sizes.append([db.execute(f"SELECT count(*) FROM {table}").fetchone() for table in tables])
    assert sizes[12] == sizes[15] and len(project.items()) == 40
    assert "1 (1 http_error)" in larbin(project, "status", JOBDIR="job")
