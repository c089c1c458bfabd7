"""``scrapy larbin ...``, as real processes."""

import json
import os
import re
import signal

import pytest

from larbinpack.cli.workers import numbered
from larbinpack.monitor.status import is_marked_live
from tests.e2e.test_monitor_server import OWN_SPIDER, Server
from tests.support.project import wait_until
from tests.support.web import Reply, moved, page


@pytest.fixture(params=["local", pytest.param("redis", marks=pytest.mark.slow)])
def job(request):
    """The settings that name a job."""
    return {"JOBDIR": "job"} if request.param == "local" else request.getfixturevalue("redis_server").settings


def larbin(project, *arguments, **settings):
    return project.scrapy("larbin", *arguments, **settings).wait().log


def why(project, urls, *arguments, **settings):
    """What is said of each URL."""
    answers = re.split(r"^http\S+\n", larbin(project, "why", *urls, *arguments, **settings), flags=re.M)[1:]
    return dict(zip(urls, answers, strict=True))


def check_answers(project, expected, *arguments, **settings):
    for url, answer in why(project, expected, *arguments, **settings).items():
        assert re.match(expected[url], answer.strip(), re.S), (url, answer)


def test_why_tells_every_fate(project, web, job):
    web["site/robots.txt"] = "User-agent: *\nDisallow: /docs/private\n"
    links = [
        "a?utm_source=x",
        "copy",
        "old",
        "missing",
        "private/1",
        "/blog",
        "x/x/x/x/x/x/",
        "f.zip",
        "no-1",
    ]
    web["start/"] = moved(web.url("/docs/"))
    web["site/docs/"] = page("docs", *links)
    web["site/docs/a?utm_source=x"] = web["site/docs/copy"] = page("a")
    web["site/docs/old"], web["site/docs/new"] = moved("new", 301), page("new")
    web["busy/"] = Reply(status=429, headers={"Retry-After": 5000})
    project.crawl(seeds=f"{web.url(host='start')},{web.url(host='busy')}", deny="no-", **job).wait(code=3)
    larbin(project, "add", web.url("/later", "new"), **job)
    expected = {
        web.url("/docs/a#top"): f"fetched: status 200\n  found on {web.url('/docs/')}, at depth 1",
        web.url("/docs/copy"): "duplicate: ",
        web.url("/docs/old"): f"redirected: 301 to {web.url('/docs/new')}\n  fetched",
        web.url("/docs/missing"): "failed: http_error: status 404",
        web.url("/docs/private/1"): "skipped: forbidden_robots: Disallow: /docs/private",
        web.url("/docs/private/2"): "skipped: forbidden_robots: .*robots.txt says Disallow: /docs/private",
        web.url("/blog"): "skipped: out_of_scope: .*that is site.localhost:[0-9]+/docs/",
        web.url("/docs/x/x/x/x/x/x/"): "skipped: trap: ",
        web.url("/docs/f.zip"): "skipped: bad_extension: ",
        web.url("/docs/no-1"): "skipped: filtered: it matches deny",
        web.url("/docs/orphan"): "not found: ",
        web.url(host="busy"): "queued: in the disk(_wait)? queue, behind 0 .*set aside: it asked for a pause",
        web.url("/later", "new"): "added: ",
    }
    check_answers(project, expected, **job)
    status = larbin(project, "status", **job)
    assert "is not running: its last run ended (finished)" in status
    assert re.search(r"Input +1 added.*\n  Blocked +busy.localhost: set aside: .*; next try in 1h", status)


@pytest.mark.parametrize(
    ("values", "fates"),
    [
        ({"LARBIN_HISTORY": False, "LARBIN_SEEN": "classic"}, {"/1": "seen: .*LARBIN_HISTORY off"}),
        ({"max_pages": 1}, {"/1": "held: over_budget: max_pages is 1"}),
        ({"DEPTH_LIMIT": 1, "scope": "web"}, {"/3": "skipped: too_deep: .*raise the depth limit"}),
        ({"scope": "seeds"}, {"/1": "skipped: out_of_scope: .*seeds alone"}),
    ],
)
def test_why_goes_by_the_crawls_own_settings(project, web, values, fates):
    web.tree(4)
    project.crawl(seeds=web.url(), JOBDIR="job", **values).wait()
    check_answers(project, {web.url(path): fate for path, fate in fates.items()}, JOBDIR="job")


def test_the_job_of_a_projects_own_spider(project, web, job):
    project.write("project_spiders.py", OWN_SPIDER)
    web["site/"] = page("home", web.url("/waits", "busy"))
    web["busy/waits"] = Reply(status=429, headers={"Retry-After": 5000})
    project.crawl("own", url=web.url(), **job).wait()
    expected = {
        web.url(): "seen: ",
        web.url("/waits", "busy"): "queued: ",
        web.url("/wait", "busy"): "not found",
    }
    check_answers(project, expected, "--spider=own", **job)
    project.scrapy("larbin", "add", "--spider=own", web.url(), **job).refused("only the larbin spider")


def test_add_and_status_on_a_job_that_runs_is_killed_and_resumes(project, web):
    web.otherwise = lambda hit: page(hit.path)
    run = project.crawl(seeds=web.url(), JOBDIR="job", LARBIN_KEEP_OPEN=True)
    wait_until(web.asked)
    # -s before the subcommand, and options between the URLs
    added = larbin(project, "-s", "JOBDIR=job", "add", web.url("/a"), "--tag", "mine", web.url("/b"))
    assert added == "Added 2 URLs to the job in JOBDIR job.\n"
    wait_until(lambda: json.loads(larbin(project, "status", "--json", JOBDIR="job"))["pages"] == 3)
    assert larbin(project, "status", JOBDIR="job").startswith("The larbin job in JOBDIR job is idle")
    assert [item["tag"] for item in project.items()] == [None, "mine", "mine"]

    run.kill()
    assert not is_marked_live(project.folder / "job")
    assert "is not running: it was killed" in larbin(project, "status", JOBDIR="job")
    project.write("more.txt", f"# from a pipe\n{web.url('/a')}\n{web.url('/c')}\n")
    with (project.folder / "more.txt").open() as lines:
        assert "not running" in larbin(project, "add", "-", "--force", JOBDIR="job", popen={"stdin": lines})
    project.crawl(JOBDIR="job").wait()
    status = json.loads(larbin(project, "status", "--json", JOBDIR="job"))
    assert (status["pages"], status["duplicates"]) == (4, 1)
    assert [run["state"] for run in status["runs"]] == ["lost", "ended"]


@pytest.mark.slow
def test_mistakes_get_one_line(project, web, redis_server):
    web["/"] = page("home")
    project.crawl(seeds=web.url(), JOBDIR="job").wait()
    local, redis = {"JOBDIR": "job"}, {"REDIS_URL": redis_server.url}
    for arguments, settings, words in [
        (["status"], {}, "-s JOBDIR=job"),
        (["status"], {"JOBDIR": "typo"}, "typo holds no larbinpack job"),
        (["status"], redis, "no job named 'larbin'"),
        (["stats"], {}, "invalid choice"),
        (["why", "\x1b[2J"], local, r"'\x1b[2J' is not"),
        (["add", web.url("/good"), "ftp://site.localhost/"], local, "nothing was added"),
        (["add", "--depth=x", web.url()], local, "--depth"),
        (["clear"], local, "delete the folder"),
        (["workers", "2"], redis | {"ADDONS": "{}"}, "larbinpack.Addon"),
        (["workers", "0"], redis, "from 1 to 64"),
        (["workers", "2", "nobody"], redis, "no spider named 'nobody'"),
        (["workers", "2", "-o", "-:jsonl"], redis, "stdout"),
    ]:
        project.scrapy("larbin", *arguments, **settings).refused(words)
    assert "Input" not in larbin(project, "status", **local) and not (project.folder / "typo").exists()
    redis_server.kill()
    run = project.scrapy("larbin", "workers", 2, REDIS_URL=redis_server.url.replace("//", "//:hush@"))
    run.refused("cannot reach Redis")
    assert "hush" not in run.log


@pytest.mark.slow
def test_help(project):
    options = {"status": "--json", "add": "--force", "why": "robots.txt", "workers": "pages-1.jsonl"}
    options |= {"clear": "afresh", "replay": "-o", "export": "--state", "retry": "--reason", "deny": "--undo"}
    options |= {"crawl": "--delay", "pause": "restarts", "resume": "--job"}
    overview = larbin(project)
    for name, words in options.items():
        text = larbin(project, name, "--help")
        assert f"    {name} " in overview and f"usage: scrapy larbin {name}" in text and words in text


@pytest.mark.slow
def test_workers_stop_on_ctrl_c_resume_and_are_cleared(project, web, redis_server):
    # At a page a second, the first host has pages left whenever Ctrl-C comes.
    urls = set().union(*(web.tree(6 if n else 200, host=f"h{n}") for n in range(24)))
    project.write("seeds.txt", "\n".join(web.url(host=f"h{n}") for n in range(24)))
    job = {"REDIS_URL": redis_server.url}
    command = ["larbin", "workers", 2, "-a", "seeds=seeds.txt", "-o", "pages.jsonl"]
    slow = {"DOWNLOAD_DELAY": 1, "LARBIN_IP_DELAY": 0, "LARBIN_KEEP_OPEN": True, "LARBIN_STATUS_PORT": 0}
    run = project.scrapy(*command, **job, **slow, popen={"process_group": 0})
    try:
        Server(run).status(lambda status: len(status["workers"]) == 2 and status["pages"])
        assert larbin(project, "status", **job).count("  Worker ") == 2
        project.scrapy("larbin", "clear", **job).refused("2 live workers")
        project.scrapy(*command, **job).refused("other workers are writing pages-1.jsonl")
    finally:
        os.killpg(run.process.pid, signal.SIGINT)  # as a terminal does
    log = run.wait(3).log
    assert log.count("stopped (shutdown)") == 2 and log.count("Status page") == 1

    log = project.scrapy(*command, **job).wait().log
    assert sorted(project.urls("pages-[12].jsonl")) == sorted(urls)
    assert re.search(rf"\n  Pages +{len(urls)} .*\n  Output +pages-1.jsonl, pages-2.jsonl\n$", log, re.S)

    redis_server.client.set("someone else's", 1)
    assert larbin(project, "clear", **job).startswith("Deleted the job")
    assert redis_server.client.keys() == [b"someone else's"]
    project.scrapy("larbin", "clear", **job).refused("no job named")


@pytest.mark.slow
def test_a_worker_that_fails_shows_in_the_exit_code(project, web, redis_server):
    own_feed = 'name = "own"; custom_settings = {"FEEDS": {"own.jsonl": {"format": "jsonl"}}}'
    project.write("project_spiders.py", OWN_SPIDER.replace('name = "own"', own_feed))
    (project.folder / "own-2.jsonl").mkdir()
    urls = web.tree(3)
    arguments = ["larbin", "workers", 2, "own", "-a", f"url={web.url()}"]
    run = project.scrapy(*arguments, REDIS_URL=redis_server.url)
    run.refused("worker 2 ended with code 1")
    assert "[2] larbinpack: " in run.log
    assert {item.get("url") for item in project.items("own-1.jsonl")} == {*urls, None}


def test_each_worker_has_its_own_name_for_a_path():
    paths = ["pages.jsonl", "a.b/.out.csv", "log", "out/%(batch_id)d.jsonl"]
    assert [numbered(path, 2) for path in paths] == [
        *("pages-2.jsonl", "a.b/.out-2.csv", "log-2", "out/%(batch_id)d-2.jsonl")
    ]
