"""``refresh`` and ``since``: what is asked for again, how, and what counts as a change."""

from collections import Counter
from email.utils import formatdate
from time import monotonic

import pytest

from larbinpack.errors import JobError
from larbinpack.extract.steady import steady_text
from larbinpack.job import timing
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


DAY = 86400


@pytest.fixture
def nightly(web, tmp_path, monkeypatch):
    """Each call is a run of one job, a day after the last."""

    def crawl(age="0", *, days=1, seeds=None, **settings):
        web.hits.clear()
        monkeypatch.setattr(timing, "_epoch", timing.now() - monotonic() + days * DAY)
        settings = {"retry_times": 0, "max_wait": 0} | settings
        return Crawl(seeds or web.url(), jobdir=tmp_path / "job", refresh=age, **settings)()

    return crawl


def flat(web, size):
    paths = [f"/p/{n}" for n in range(size)]
    web["/"] = page("Home", *paths)
    for path in paths:
        web[path] = page(path, text="Of some length. " * 40)
    return paths


def sitemap(dates):
    entries = "".join(f"<url><loc>{url}</loc><lastmod>{date}</lastmod></url>" for url, date in dates.items())
    return Reply(f"<urlset>{entries}</urlset>", headers={"Content-Type": "application/xml"})


def test_a_job_is_refreshed_in_place_and_a_page_may_come_back(web, nightly):
    flat(web, 3)
    assert set(nightly().changes.values()) == {"new"}
    before, web["/p/0"], web["/p/1"], web["/d"] = (
        web.routes["/p/1"],
        page("Anew", "/d"),
        Reply(status=404),
        page("D"),
    )
    crawl = nightly()
    assert crawl.changes == {"/p/0": "changed", "/p/1": "gone", "/d": "new"}
    assert crawl.job.summary.refresh.items() >= {"unchanged": 2, "not_checked": 0, "gone": 1}.items()
    assert (nightly().changes, nightly().job.summary.failed) == ({}, {"http_error": 1})
    web["/p/1"] = before
    assert (nightly().changes, nightly().job.summary.failed) == ({"/p/1": "new"}, {})


def test_a_plain_job_can_be_refreshed_and_is_not_all_due(web, nightly):
    flat(web, 40)
    nightly(None)
    crawl = nightly("30d")
    assert not crawl.pages and len(web.asked()) < 10
    assert crawl.job.summary.refresh["not_checked"] == 41 - len(web.asked())


def test_no_page_waits_longer_than_age_and_one_that_changes_is_checked_more_often(web, nightly):
    paths, checks = flat(web, 30), Counter()
    nightly("6d")
    waits = dict.fromkeys(paths, 0)
    for day in range(14):
        web["/p/7"] = page(f"Day {day}", text="Of some length. " * 40)
        nightly("6d", days=1.04 if day % 2 else 0.96)
        checks.update(web.asked())
        waits = {path: 0 if path in web.asked() else wait + 1 for path, wait in waits.items()}
        assert max(waits.values()) < 6
    assert (
        checks["/p/7"] > max(checks[path] for path in paths if path != "/p/7")
        and checks.total() < 14 * 30 / 2
    )


def test_a_sitemap_tells_what_to_check_until_it_is_found_to_lie(web, nightly):
    dates = dict.fromkeys(flat(web, 80), "2001-01-01T00:00:00Z")
    web["/sitemap.xml"] = lambda hit: sitemap(dates)
    nightly("400d", sitemaps=True)
    web["/p/50"], web["/p/60"], web["/hidden"] = (
        page("Anew", text="x" * 700),
        Reply(status=404),
        page("Hidden"),
    )
    dates |= {"/p/50": "2002-01-01T00:00:00Z", "/hidden": ""}
    del dates["/p/60"]
    assert nightly("400d", sitemaps=True).changes == {"/p/50": "changed", "/p/60": "gone", "/hidden": "new"}
    assert len(web.asked()) == 4
    for year in (2003, 2004):
        dates = dict.fromkeys(dates, f"{year}-01-01T00:00:00Z")
        assert not nightly("400d", sitemaps=True).pages
    assert len(web.asked()) < 8


def test_a_feed_that_a_seed_names_tells_of_changes(web, nightly):
    flat(web, 20)
    web.routes["/"] += '<link rel="alternate" type="application/rss+xml" href="/feed">'
    web["/feed"] = Reply("<rss><channel></channel></rss>", headers={"Content-Type": "application/rss+xml"})
    nightly("400d")
    item = f"<item><link>/p/9</link><pubDate>{formatdate(timing.now() + 60)}</pubDate></item>"
    web["/p/9"], web.routes["/feed"].body = (
        page("Anew", text="x" * 700),
        f"<rss><channel>{item}</channel></rss>",
    )
    assert nightly("400d").changes == {"/p/9": "changed"}


@pytest.mark.parametrize("how", ["redirect", "vanish"])
def test_a_page_that_has_moved_is_written_at_its_new_address(web, nightly, how):
    flat(web, 2)
    nightly("400d")
    web["/"], web["/there"] = page("Home", "/p/0", "/there"), web.routes["/p/1"]
    web["/p/1"] = moved("/there", 301) if how == "redirect" else Reply(status=404)
    assert nightly("400d").changes == {"/": "changed", "/p/1": "gone", "/there": "new"}


def test_a_site_that_is_wiped_is_gone_only_if_it_stays_so(web, nightly):
    paths, well = flat(web, 30), dict(web.routes)
    nightly()
    for routes, days, gone in [({}, 1, 0), (well, 1, 0), ({}, 1, 0), ({}, 0, 0), ({}, 1, 30)]:
        web.routes |= dict.fromkeys(paths, Reply(status=404)) | routes
        crawl = nightly(days=days)
        assert (len(crawl.pages), crawl.job.summary.is_complete) == (gone, bool(routes or gone))


def test_a_third_of_a_site_may_go_at_once(web, nightly):
    paths = flat(web, 45)
    nightly()
    web.routes |= dict.fromkeys(paths[:13], Reply(status=410))
    assert nightly().changes == dict.fromkeys(paths[:13], "gone")


@pytest.mark.parametrize(
    ("answer", "change"),
    [
        (page("Down for maintenance", head='<meta name="robots" content="noindex">'), None),
        (page("Chwilowa przerwa"), None),
        (page("Page not found"), "gone"),
        (page("Now hidden", head='<meta name="robots" content="noindex">', text="x" * 700), "gone"),
    ],
)
def test_what_stands_in_a_pages_place(web, nightly, answer, change):
    paths, well = flat(web, 3), dict(web.routes)
    nightly()
    web.routes |= dict.fromkeys(paths, answer)
    crawl = nightly()
    assert crawl.changes == (dict.fromkeys(paths, change) if change else {})
    assert crawl.job.summary.left == ({} if change else {"notice": 3})
    web.routes |= well
    crawl = nightly()
    assert (len(crawl.pages), crawl.job.summary.is_complete) == (3 if change else 0, True)


def test_a_page_that_has_only_become_short_has_changed(web, nightly):
    flat(web, 2)
    nightly()
    web["/p/0"] = page("Cancelled")
    assert nightly().changes == {"/p/0": "changed"}


def test_a_run_that_was_stopped_goes_on(web, nightly):
    paths = flat(web, 30)
    nightly()
    web.routes |= {path: page(f"{path} anew", text="x" * 700) for path in paths}
    first, asked = nightly(stop_after=10).changes, set(web.asked())
    assert first | nightly().changes == dict.fromkeys(paths, "changed")
    assert len(asked & set(web.asked())) <= 2


def test_the_pages_of_a_seed_that_was_removed_are_left_alone(web, nightly):
    flat(web, 2)
    nightly(seeds=[web.url(), web.url("/", "other")])
    assert (nightly().pages, web.asked("other")) == ([], [])
    nightly(seeds=[web.url(), web.url("/", "other")])
    assert len(web.asked("other")) == 3


def test_a_budget_does_not_keep_known_pages_from_being_checked(web, nightly):
    flat(web, 9)
    written = nightly(max_pages=4).changes
    nightly(max_pages=4)
    assert set(web.asked()) == set(written)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("modified 3 minutes ago", "modified about an hour ago", True),
        ("vor 2 Tagen", "vor einer Woche", True),
        (
            "[a](/f?X-Amz-Signature=abc123def&Expires=1700000000)",
            "[a](/f?X-Amz-Signature=z9y8x7&Expires=1700000900)",
            True,
        ),
        ("![](/i.png?t=1700000000)", "![](/i.png?t=1700000555)", True),
        ("[a](/watch?v=dQw4w9WgXcQ)", "[a](/watch?v=9bZkp7q19f0)", False),
        ("![](/photo?id=a1b2c3d4e5f6)", "![](/photo?id=f6e5d4c3b2a1)", False),
        ("it takes 3 days", "it takes 5 days", False),
    ],
)
def test_what_rotates_is_no_change(one, other, is_same):
    assert (steady_text(one.encode()) == steady_text(other.encode())) is is_same


def test_a_refresh_needs_a_job_and_a_unit(web):
    with pytest.raises(JobError, match="needs a job"):
        Crawl(web.url(), refresh="7d")()
    with pytest.raises(JobError, match="with its unit"):
        Crawl(web.url(), refresh="7")
