"""Page budgets."""

from tests.support.core import Crawl
from tests.support.web import moved, page


def test_failures_and_redirects_are_not_charged(web):
    web["/"], web["/old"] = page("Home", "/dead", "/old", "/b", "/c"), moved("/a")
    web.routes |= {path: page(path) for path in ("/a", "/b", "/c")}
    crawl = Crawl(web.url(), max_pages=3)()
    assert crawl.urls == list(map(web.url, ["/", "/a", "/b"]))
    assert crawl.job.summary.is_complete and crawl.job.summary.skipped == {"over_budget": 1}


def test_a_seeds_budget_spans_its_hosts_and_a_hosts_does_not(web):
    web.tree(5), web.tree(5, "sub.site")
    web["site/"] = page("Home", web.url("/", "sub.site"), "/1", "/2")
    assert len(Crawl(web.url(), max_pages=3)().pages) == 3
    assert len(Crawl(web.url(), max_host_pages=3)().pages) == 6


def test_a_budget_counts_earlier_runs_and_can_be_raised(web, tmp_path):
    urls = web.tree(9)
    runs = [
        Crawl(web.url(), jobdir=tmp_path, **limit)()
        for limit in ({"stop_after": 2}, {"max_pages": 5}, {"max_pages": 5}, {})
    ]
    assert [len(run.pages) for run in runs] == [2, 3, 0, 4] and {
        url for run in runs for url in run.urls
    } == urls
    assert not runs[-1].job.summary.skipped
