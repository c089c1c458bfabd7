"""``export``, ``retry``, ``deny``, ``pause`` and ``resume``, on jobs that run and that do not."""

import json
import re
import signal
from collections import Counter

import pytest

from tests.e2e.test_commands import check_answers, larbin
from tests.support.project import wait_until
from tests.support.web import HANG_UP, Reply, moved, page


@pytest.fixture(params=["local", pytest.param("redis", marks=pytest.mark.slow)])
def job(request):
    return {"JOBDIR": "job"} if request.param == "local" else request.getfixturevalue("redis_server").settings


def listed(project, state, *arguments, **job):
    lines = larbin(project, "export", "--state", state, *arguments, **job).splitlines()
    return sorted(map(json.loads, lines), key=lambda row: row["url"])


def urls(project, state, *arguments, **job):
    return [row["url"] for row in listed(project, state, *arguments, **job)]


def broken_site(web):
    """Two failures that are final, and two that the job keeps."""
    web["site/"], web["site/hub"] = page("home", "/hub", "/old"), page("hub", "/403", "/404", "/500", "/507")
    web["site/old"] = moved("/hub", 301)
    for status in (403, 404, 500, 507):
        web[f"site/{status}"] = Reply(status=status)


def mend(web):
    for status in (403, 404, 500, 507):
        web[f"site/{status}"] = page(f"was {status}")
    web.hits.clear()


def test_failures_are_listed_and_retried_by_the_next_run(project, web, job):
    broken_site(web)
    project.write("seeds.csv", f"url,id\n{web.url()},=1+1\n")
    project.crawl(seeds="seeds.csv", id_column="id", RETRY_TIMES=0, **job).wait()
    assert listed(project, "failed", "--status=404", **job) == [
        {"url": web.url("/404"), "referrer": web.url("/hub"), "reason": "http_error", "status": 404}
        | {"detail": "status 404", "depth": 2, "seed": web.url(), "tag": "=1+1"}
    ]
    assert (
        larbin(project, "export", "--state=failed", "-o", "f.csv", **job) == "Wrote 4 failed URLs to f.csv.\n"
    )
    assert {(row["status"], row["tag"]) for row in project.items("f.csv")} == {
        (status, "'=1+1") for status in ("403", "404", "500", "507")
    }
    assert urls(project, "fetched", **job) == [web.url(), web.url("/hub"), web.url("/old")]

    mend(web)
    assert "Queued 3 failed URLs" in larbin(project, "retry", "--status=404", "--status=5xx", **job)
    assert "not running" in larbin(project, "retry", "--status=404,500", **job)
    answers = {web.url("/404"): "failed: .*added: ", web.url("/500"): "failed: .*kept: .*the next run tries"}
    check_answers(project, answers, **job)
    assert "The crawl is complete" in project.crawl(**job).wait().log
    assert sorted(web.asked()) == ["/404", "/500", "/507"]
    assert {(each["depth"], each["seed"], each["referrer"], each["tag"]) for each in project.items()[2:]} == {
        (2, web.url(), web.url("/hub"), "=1+1")
    }
    larbin(project, "export", "--state=failed", "-o", "f.csv", **job)
    assert project.urls("f.csv") == [web.url("/403")]
    assert re.search(r"Failures +1 ", larbin(project, "status", **job))


def test_a_running_crawl_retries_just_what_is_selected(project, web, job):
    broken_site(web)
    web["busy/"] = Reply(page("slow"), wait=90)  # keeps the crawl going
    seeds = f"{web.url()},{web.url(host='busy')}"
    project.crawl(seeds=seeds, RETRY_TIMES=0, DOWNLOAD_TIMEOUT=100, **job)
    wait_until(lambda: "/507" in web.asked())
    wait_until(lambda: len(urls(project, "failed", **job)) == 4)
    web.hits.clear()
    # They fail again, and can be retried again. A new status shows when the new failure is in the store.
    for times, (old, final, kept) in enumerate([("403,500", 400, 501), ("400,501", 405, 505)], 1):
        web["site/403"], web["site/500"] = Reply(status=final), Reply(status=kept)
        assert larbin(project, "retry", f"--status={old}", **job).startswith("Queued 2 failed URLs again")
        new = {final, 404, kept, 507}
        wait_until(lambda new=new: {row["status"] for row in listed(project, "failed", **job)} == new)
        assert Counter(web.asked()) == {"/403": times, "/500": times}
    mend(web)
    assert "Queued 4 " in larbin(project, "retry", "--reason=http_error", **job)
    wait_until(lambda: len(web.asked()) >= 4 and not urls(project, "failed", **job))
    assert sorted(web.asked()) == ["/403", "/404", "/500", "/507"]


@pytest.mark.slow
def test_a_denial_holds_at_once_and_lasts_until_it_is_undone(project, web, job):
    traps, others = [f"/trap/{n}" for n in range(40)], [f"/page/{n}" for n in range(5)]
    web["site/"] = page("home", *traps, *others)
    web.otherwise = lambda hit: page(hit.path, "/trap/late") if hit.path in others else page(hit.path)
    run = project.crawl(
        seeds=web.url(), DOWNLOAD_DELAY=0.5, LARBIN_SITEMAPS=False, LARBIN_KEEP_OPEN=True, **job
    )
    wait_until(lambda: "/trap/0" in web.asked())
    assert "is paused" in larbin(project, "pause", **job)
    wait_until(lambda: json.loads(larbin(project, "status", "--json", **job))["state"] == "paused")
    before = web.asked()
    left = [path for path in traps if path not in before]
    assert larbin(project, "deny", "/trap/", **job).startswith(f"Dropped {len(left)} queued URLs.")
    assert urls(project, "queued", **job) == list(map(web.url, others))
    larbin(project, "resume", **job)
    wait_until(lambda: others[-1] in web.asked())
    run.process.send_signal(signal.SIGINT)
    run.wait(code=None)  # a denied link may still be waiting for its turn

    assert "The crawl is complete" in project.crawl(**job).wait().log
    assert web.asked() == before + others
    held = listed(project, "held", **job)
    assert len(held) == len(left) + 1 and {row["detail"] for row in held} == {"/trap/ was denied"}
    answers = {
        web.url("/trap/late"): "held: filtered: /trap/ was denied",
        web.url("/trap/x"): "skipped: .*denied",
    }
    check_answers(project, answers, **job)
    assert re.search(
        rf"Left +0\n  Held back +{len(held)} .*Denied +/trap/\n", larbin(project, "status", **job), re.S
    )
    larbin(project, "deny", "--undo", "/trap/", **job)
    project.crawl(**job).wait()
    assert len(project.urls()) == len(set(project.urls())) == 47


@pytest.mark.slow
def test_a_bare_name_that_answers_later_is_no_longer_a_failure(project, web):
    seed = f"site.localhost:{web.port}"
    web.otherwise = Reply(status=HANG_UP)
    project.crawl(seeds=seed, JOBDIR="job", RETRY_TIMES=0).wait(code=1)
    assert len(urls(project, "failed", JOBDIR="job")) == 1
    web.otherwise = Reply(status=404)
    web["/"] = page("home")
    assert "Queued 1 " in larbin(project, "retry", JOBDIR="job")
    project.crawl(JOBDIR="job").wait()
    assert project.urls() == [web.url()] and urls(project, "failed", JOBDIR="job") == []


@pytest.mark.slow
def test_mistakes_get_one_line_and_cost_nothing(project, web):
    web.tree(2)
    project.crawl(seeds=web.url(), JOBDIR="job").wait()
    for arguments, words in [
        (["export", "--state=fetched", "-o", "pages.jsonl"], "pages.jsonl holds something else"),
        (["export", "--state=fetched", "-o", "list.txt"], "name a .csv or .jsonl file"),
        (["export", "--state=fetched", "-o", "no/list.csv"], "cannot write no/list.csv"),
        (["retry", "--reason=timeouts"], "did you mean timeout?"),
        (["retry", "--status=50"], "such as 503"),
        (["deny", "("], "not a regular expression"),
        (["deny", "trap|"], "matches every URL"),
        (["deny", "--undo", "trap"], "the job denies nothing"),
        (["add", web.url().replace("//", "//me:hush@")], "stores no password"),
    ]:
        project.scrapy("larbin", *arguments, "--job=job").refused(words)
    assert len(project.items()) == 2
    added = larbin(project, "add", web.url("/1"), web.url("/new"), "--job=job")
    assert added.startswith("Added 1 URL to the job in JOBDIR job. It has already seen 1")
    assert larbin(project, "why", web.url("/1").removeprefix("http://"), "--job=job").startswith(
        f"{web.url('/1')}\n  fetched"
    )
