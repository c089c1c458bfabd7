"""Today's rules govern a resumed job."""

import logging

import pytest

from tests.support.core import Crawl
from tests.support.web import Reply, page

PATHS = [f"/{kind}/{n}" for kind in ("shop", "calendar") for n in range(5)]


def serve(web):
    web["/"] = page("Home", *PATHS, web.url("/", "other"))
    for path in PATHS:
        web[path] = page(path)


def test_a_new_deny_holds_back_what_is_queued_until_it_is_lifted(web, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    serve(web)
    assert len(Crawl(web.url(), jobdir=tmp_path, max_pages=1)().pages) == 1
    denying = Crawl([], jobdir=tmp_path, deny="calendar")()
    assert denying.urls == [web.url(path) for path in PATHS[:5]] and denying.job.summary.is_complete
    assert "LARBIN_DENY is 'calendar', not unset" in caplog.text and not denying.job.remarks
    lifted = Crawl([], jobdir=tmp_path)()
    assert lifted.urls == [web.url(path) for path in PATHS[5:]] and not lifted.job.remarks
    assert lifted.job.summary.skipped == {"out_of_scope": 1}


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"deny": "calendar"}, {}),
        ({"depth_limit": 1}, {}),
        ({"allow": "nothing"}, {}),
        ({}, {"nofollow": "ignore"}),
    ],
)
def test_a_rule_that_is_lifted_takes_up_the_links_that_it_kept_out(web, tmp_path, first, then):
    web["/"], web["/calendar"] = page("Home", "/hub"), page("Calendar")
    web["/hub"] = page("Hub", "/calendar", head='<meta name="robots" content="nofollow">' * bool(then))
    before, after = (Crawl(web.url(), jobdir=tmp_path, **rules)() for rules in (first, then))
    assert web.url("/calendar") in after.urls and web.asked() == ["/", "/hub", "/calendar"]
    assert sum(before.job.summary.skipped.values()) == 1 and not after.job.summary.skipped


def test_a_narrower_scope_holds_back_other_sites(web, tmp_path):
    serve(web)
    Crawl(web.url(), jobdir=tmp_path, scope="web", max_pages=1)()
    assert len(Crawl(web.url(), jobdir=tmp_path)().pages) == 10 and not web.asked("other")
    assert web.url("/", "other") in Crawl(web.url(), jobdir=tmp_path, scope="web")().urls


def test_a_budget_counts_earlier_pages_but_no_failures(web, tmp_path):
    serve(web)
    for path in PATHS[3:]:
        web[path] = Reply(status=500)
    assert len(Crawl(web.url(), jobdir=tmp_path, retry_times=0)().pages) == 4
    for path in PATHS[5:]:
        web[path] = page(path)
    assert len(Crawl(web.url(), jobdir=tmp_path, max_pages=6)().pages) == 2
    assert len(Crawl(web.url(), jobdir=tmp_path, max_pages=8)().pages) == 2
