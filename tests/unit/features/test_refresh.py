"""``since``: what is asked for again, how, and what counts as a change."""

import pytest

from larbinpack.errors import JobError
from tests.support.core import Crawl
from tests.support.web import Reply, moved, page


def tagged(body):
    tag = f'"{hash(body)}"'
    return lambda hit: (
        Reply(status=304) if hit.headers["If-None-Match"] == tag else Reply(body, headers={"ETag": tag})
    )


@pytest.fixture
def refresh(web, tmp_path):
    """Each call is a new job, and a refresh of the one before."""
    jobs = []

    def crawl(seeds=None, **settings):
        web.hits.clear()
        since = jobs[-1] if jobs else None
        jobs.append(tmp_path / str(len(jobs)))
        return Crawl(
            seeds or web.url(), jobdir=jobs[-1], since=since, retry_times=0, max_wait=0, **settings
        )()

    web["/"] = tagged(page("Home", "/a", "/b", "/c"))
    for path in ("/a", "/b", "/c"):
        web[path] = tagged(page(path))
    return crawl


def test_new_changed_gone_and_unchanged(web, refresh):
    refresh()
    web["/a"], web["/b"], web["/d"] = page("A anew", "/d"), Reply(status=410), page("D")
    crawl = refresh()
    assert crawl.changes == {"/a": "changed", "/b": "gone", "/d": "new"}
    assert crawl.stats["downloader/response_status_count/304"] == 2
    assert not refresh().pages and "/b" not in web.asked()


def test_only_a_permanent_redirect_makes_a_page_gone(web, refresh):
    refresh()
    web["/a"], web["/b"] = moved("/c", 301), moved("/c", 302)
    (gone,) = refresh().pages
    assert (gone.url, gone.change, gone.moved_to) == (web.url("/a"), "gone", web.url("/c"))


def test_a_page_that_could_not_be_had_is_remembered_for_the_next_refresh(web, refresh):
    refresh()
    well, web["/a"], web["/b"] = web.routes["/a"], Reply(status=500), Reply(status=500)
    assert not refresh().pages
    web["/a"], web["/b"] = well, Reply(status=404)
    assert refresh().changes == {"/b": "gone"}


def test_under_other_rules_a_304_hides_no_link(web, refresh):
    refresh(deny="/b")
    assert refresh().changes == {"/b": "new"} and not any(hit.headers["If-None-Match"] for hit in web.hits)


def test_todays_rules_and_seeds_decide_what_is_asked_for_again(web, refresh):
    web["other/"], web["/a"], web["/deep"] = page("Other"), page("A", "/deep"), page("Deep")
    refresh([web.url(), web.url("/", "other")])
    assert not refresh(allow="/[ab]|deep", depth_limit=1).pages
    assert sorted(web.asked()) == ["/", "/a", "/b"] and not web.asked("other")


def test_a_job_without_history_is_refused(refresh):
    refresh(history=False)
    with pytest.raises(JobError, match="holds no history"):
        refresh()
