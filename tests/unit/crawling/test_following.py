"""What is followed, and what a request gives away."""

import pytest

from larbinpack.crawling import traps
from tests.support.core import Crawl
from tests.support.web import Reply, in_turn, moved, page

XML = {"Content-Type": "application/xml"}


def test_a_chain_of_pages_with_one_body_ends(web):
    web.otherwise = page("Everywhere", "a/", "b/")
    Crawl(web.url(), max_repeats=0)()
    assert len(web.asked()) == 7


def test_a_host_whose_urls_multiply_gets_one_warning(web, caplog, monkeypatch):
    monkeypatch.setattr(traps, "PAGES_BEFORE_WARNING", 10)
    web.otherwise = lambda hit: page(hit.path, hit.path + "&a=1", hit.path + "&b=1")
    Crawl(web.url("/shop?c=1"), max_pages=40, pages="all")()
    assert sum("keep multiplying" in message for message in caplog.messages) == 1


@pytest.mark.parametrize(
    ("policy", "own", "other"),
    [
        ("", "/from", "/"),
        ("no-referrer", None, None),
        ("same-origin", "/from", None),
        ("origin", "/", "/"),
        ("unsafe-url", "/from", "/"),
    ],
)
def test_referrer_policies(web, policy, own, other):
    body = page("From", "/own", web.url("/other", "b")) + '<a rel="noreferrer" href="/quiet">x</a>'
    web["/from"], web["/own"] = Reply(body, headers={"Referrer-Policy": policy}), page("Own", "/next")
    Crawl(web.url("/from"), scope="web")()
    sent = {hit.path: hit.headers["Referer"] for hit in web.hits}
    assert (sent["/own"], sent["/other"]) == (own and web.url(own), other and web.url(other))
    assert sent["/quiet"] is None and sent["/next"] == web.url("/own")


def test_secrets_in_the_default_headers_go_only_to_the_seeds_site(web):
    web["site/"], web["/away"] = page("Home", web.url("/", "sub.site"), "/away"), moved(web.url("/", "other"))
    Crawl(web.url(), scope="web", headers={b"Authorization": [b"Bearer x"], b"Accept": [b"*/*"]})()
    assert {hit.host for hit in web.hits if hit.headers["Authorization"]} == {"site", "sub.site"}
    assert web.asked("other") and all(hit.headers["Accept"] for hit in web.hits)


@pytest.mark.parametrize("answer", [Reply(status=404), Reply(status=403), moved("/"), page("Not found")])
def test_the_absence_of_a_sitemap_is_no_failure(web, answer):
    web["/"], web["/sitemap.xml"] = page("Home"), answer
    crawl = Crawl(web.url(), sitemaps=None)()
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/", "/sitemap.xml"]
    assert not crawl.failures and crawl.job.summary.is_complete


def test_a_guessed_sitemap_that_is_busy_is_tried_again_and_then_a_failure(web):
    web["/"], web["/orphan"] = page("Home"), page("Orphan")
    web["/sitemap.xml"] = in_turn(Reply(status=500), web.url("/orphan"), Reply(status=500))
    assert Crawl(web.url(), sitemaps=None)().urls == [web.url(), web.url("/orphan")]
    assert Crawl(web.url(), sitemaps=None)().job.summary.failed == {"http_error": 1}


def test_the_sitemap_is_guessed_last_and_not_under_a_budget(web):
    urls, web["/orphan"] = web.tree(3), page("Orphan")
    web["/sitemap.xml"] = Reply(f"<urlset><url><loc>{web.url('/orphan')}</loc></url></urlset>", headers=XML)
    assert Crawl(web.url(), sitemaps=None)().urls[3:] == [web.url("/orphan")]
    assert set(Crawl(web.url(), sitemaps=None, max_pages=9)().urls) == urls


def test_sitemaps_can_be_read_while_robots_txt_is_not_obeyed(web):
    web["/robots.txt"] = f"User-agent: *\nDisallow: /\nSitemap: {web.url('/map')}"
    web["/"], web["/map"], web["/orphan"] = page("Home"), web.url("/orphan"), page("Orphan")
    assert len(Crawl(web.url(), sitemaps=True, obeys_robots=False)().pages) == 2


def test_anchors_to_pages_that_look_like_files(web):
    paths = ["/wiki/Node.js", "/wiki/File:Map.png", "/map.png", "/report.pdf"]
    web["/"], web.otherwise = page("Home", *paths), lambda hit: page(hit.path)
    crawl = Crawl(web.url())()
    assert web.asked() == ["/", *paths[:2]] and "1 PDFs were skipped" in crawl.job.remarks[0]


def test_a_seed_that_is_one_frame_leads_to_the_framed_site(web):
    web["site/"] = f'<title>Shop</title><frameset><frame src="{web.url("/shop/", "host")}"></frameset>'
    web["host/shop/"], web["host/shop/a"] = page("Shop", "a"), page("A")
    assert Crawl(web.url())().urls == [web.url("/shop/", "host"), web.url("/shop/a", "host")]
