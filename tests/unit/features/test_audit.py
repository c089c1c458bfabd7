"""What an audit asks for, and its verdict on each target."""

import csv

import pytest

from tests.support.core import Crawl
from tests.support.web import Reply, moved, page

CSS, PNG = {"Content-Type": "text/css"}, Reply(b"PNG", headers={"Content-Type": "image/png"})


@pytest.fixture
def audit(web, tmp_path):
    def verdicts(**settings):
        report = tmp_path / "links.csv"
        Crawl(web.url(), audit=report, retry_times=0, **settings)()
        with report.open() as rows:
            return {row["target"].rpartition("/")[2]: row["verdict"] for row in csv.DictReader(rows)}

    return verdicts


def test_each_verdict(web, audit):
    links = ["/fine#here", "/fine#nowhere", "/dead", "/old", "/soft", "/shell", "/denied", "htp://typo"]
    web["site/"] = page("Home", *links, web.url("/closed", "other"), web.url("/ignored", "other"))
    web["/fine"], web["/old"], web["/soft"] = '<p id="here">Fine', moved("/fine"), page("Page not found")
    web["/shell"], web["/closed"] = '<div id="root"></div><script src="/fine"></script>', Reply(status=403)
    assert audit(deny="denied", ignore="ignored") == {
        **dict.fromkeys(["fine#nowhere", "dead", "typo"], "broken"),
        **dict.fromkeys(["shell", "denied", "closed"], "not checked"),
        "old": "redirected",
        "soft": "suspect",
        "fine": "suspect",
    }
    assert not {"/denied", "/ignored"} & set(web.asked())


def test_stylesheets_are_read_and_other_sites_pages_are_not_followed(web, audit):
    web["site/"] = page("Home", web.url("/", "other"), head='<link rel="stylesheet" href="/a.css">')
    web["/a.css"], web["/b.css"] = (
        Reply('@import "b.css";', headers=CSS),
        Reply("p {background: url(lost.png)}", headers=CSS),
    )
    web["other/"] = page("Other", "/beyond")
    assert audit() == {"lost.png": "broken"} and web.asked("other") == ["/"]


@pytest.mark.parametrize("limit", [{"max_pages": 1}, {"scope": "seeds"}, {"allow": "nothing"}])
def test_what_is_not_crawled_is_still_checked(web, audit, limit):
    web["/"], web["/a"] = page("Home", "/a", "/dead") + '<img src="/a.png">', page("A", "/beyond")
    web["/a.png"] = PNG
    assert audit(**limit) == {"dead": "broken"} and sorted(web.asked()) == ["/", "/a", "/a.png", "/dead"]


def test_a_redirect_out_of_scope_is_checked_to_its_end(web, audit):
    web["site/"], web["/out"] = page("Home", "/out"), moved(web.url("/dead", "other"))
    assert audit() == {"out": "broken"}


def test_the_page_sets_the_sites_own_targets_apart(web, tmp_path):
    web["site/"] = page("Home", web.url("/theirs", "other"), "/ours")
    Crawl(web.url(), audit=tmp_path / "links.html")()
    own, _, others = (tmp_path / "links.html").read_text().partition("On other sites (1)")
    assert "/ours" in own and "/theirs" not in own and "/theirs" in others
