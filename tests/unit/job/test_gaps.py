"""Every URL that a fetched page links to is written, or is in the record of gaps."""

import random
import re
import time
from collections import Counter
from contextlib import closing

import pytest

from larbinpack.crawling.seeds.seeder import Input
from larbinpack.job.timing import Freezes
from larbinpack.monitor import listing
from larbinpack.options import Options
from larbinpack.stores.sqlite import SqliteStore
from tests.support.core import Crawl
from tests.support.web import HANG_UP, Reply, free_port, in_turn, moved, page

NOFOLLOW = '<meta name="robots" content="nofollow">'
ENDINGS = ["", "", "", "", "", "", "/denied", "/private", ".zip", "/delete", "/x/x/x/x/x/x"]
FEATURES = {
    "deny": "denied",
    "allow": r"/(n\d\d?\b.*|sitemap.xml)?$",
    "depth_limit": 2,
    "max_pages": 6,
    "header": "X-Token: secret",
    "audit": None,
    "nofollow": "ignore",
    "max_size": 5000,
}


def made_up_site(web, rng):
    """Returns the links of each page."""
    paths = [f"/n{n}{rng.choice(ENDINGS)}" for n in range(24)]
    urls = [*map(web.url, paths), f"http://site.localhost:{free_port()}/", web.url("/", "other")]
    links = {web.url(path): rng.sample(urls, 4) for path in paths} | {web.url(): rng.sample(urls, 8)}
    web["/robots.txt"], web["/"] = "User-agent: *\nDisallow: /*private", page("Home", *links[web.url()])
    for path in paths:
        good = page(path, *links[web.url(path)])
        faults = [
            Reply(status=404),
            Reply(status=500),
            Reply(status=HANG_UP),
            Reply(b"data", headers={"Content-Type": "application/x-data"}),
            moved(rng.choice(urls)),
            in_turn(Reply(status=500), good),
            good + " " * 6000,
            page(path, *links[web.url(path)], head=NOFOLLOW),
            page(path, *links[web.url(path)], head=NOFOLLOW),
        ]
        web[path] = rng.choice(faults) if rng.random() < 0.35 else good
    return links


@pytest.mark.parametrize("seed", range(20))
def test_every_link_is_written_or_in_the_record(web, tmp_path, seed):
    rng = random.Random(seed)
    links = made_up_site(web, rng)
    settings = {
        name: value or tmp_path / "links.csv" for name, value in FEATURES.items() if rng.random() < 0.3
    }
    written = set()
    for stop_after in (rng.randint(2, 6), None) if rng.random() < 0.5 else (None,):
        crawl = Crawl(web.url(), jobdir=tmp_path, max_wait=0, stop_after=stop_after, **settings)()
        written |= set(crawl.urls)
        summary = crawl.job.summary
        with closing(SqliteStore.existing(str(tmp_path))) as store:
            left, failed, skipped, fetched = (
                [row for row in each(store) if row]
                for each in (listing.left, listing.failed, listing.skipped, listing.fetched)
            )
        redirects = {row.url for row in fetched if row.status == 302}
        recorded = {row.url for row in (*left, *failed, *skipped)}
        unlisted = {url for source in written for url in links[source]} - written - redirects - recorded
        # Other sites' links are only counted.
        assert unlisted <= {web.url("/", "other")} and (not unlisted or summary.skipped["out_of_scope"])

        assert sum(summary.left.values()) == len(left) and bool(left) == (crawl.job.supervisor.exit_code == 3)
        assert Counter(summary.failed) + Counter(summary.left) - Counter(queued=len(left)) == Counter(
            row.reason for row in failed
        )
        assert {row.reason for row in skipped} <= summary.skipped.keys()
        assert summary.is_complete == (not left and crawl.reason == "finished")


def test_a_host_that_has_answered_is_left_and_one_that_never_has_is_a_failure(web, tmp_path):
    web["/"], web["/next"] = page("Home", "/next"), Reply(status=503)
    dead = f"http://dead.localhost:{free_port()}"
    values = {"jobdir": tmp_path, "max_wait": 0, "obeys_robots": False}
    crawl = Crawl([web.url(), f"{dead}/a", f"{dead}/b"], **values)()
    assert (crawl.job.summary.left, sum(crawl.job.summary.failed.values())) == ({"http_error": 1}, 2)
    web.go_down()  # it does not answer in this run, but it has in this job
    assert Crawl([], **values)().job.supervisor.exit_code == 3
    web.come_up()
    web["/next"] = page("Next")
    crawl = Crawl([], **values)()
    assert crawl.job.supervisor.exit_code == 0 and sum(crawl.job.summary.failed.values()) == 2


def test_what_is_read_in_part_is_a_failure(web):
    web["/robots.txt"], web["/"] = f"Sitemap: {web.url('/map')}", page("Home")
    web["/map"], web["/a"] = f"<urlset><url><loc>{web.url('/a')}</loc></url><url><loc>ht", page("A")
    crawl = Crawl(web.url(), sitemaps=True)()
    assert len(crawl.pages) == 2 and crawl.job.summary.failed == {"partial": 1}
    assert "but for 1 URL" in crawl.job.summary.headline and web.url("/map") in crawl.job.summary.notes[0]


def test_forcing_a_url_closes_its_gap_keeps_its_referrer_and_follows_its_redirect(web, tmp_path):
    web["/"], web["/old"], web["/new"] = page("Home", "/missing", "/old"), moved("/new"), page("New")
    assert Crawl(web.url(), jobdir=tmp_path)().job.summary.failed == {"http_error": 1}
    web["/missing"] = page("Found")
    with closing(SqliteStore.existing(str(tmp_path), writable=True)) as store:
        store.push_input([Input(web.url(path), force=True).line() for path in ("/missing", "/old")])
    crawl = Crawl([], jobdir=tmp_path)()
    assert not crawl.job.summary.failed and crawl.pages[0].referrer == web.url()
    assert web.asked().count("/new") == 2


def test_a_timeout_while_the_process_stood_still_costs_no_try(web, monkeypatch):
    monkeypatch.setattr(Freezes, "SHORTEST", 0.55)
    web["/"], web["/slow"] = page("Home"), in_turn(Reply(wait=5), page("Slow"))
    crawl = Crawl([web.url(), web.url("/slow", "other")], timeout=0.8, retry_times=0)
    crawl.on_page = lambda page: time.sleep(1.2 * (page.title == "Home"))
    assert len(crawl().pages) == 2 and not crawl.failures


def test_a_denied_url_is_never_requested_but_a_seed_is(web, tmp_path):
    web["/"] = page("Home", web.url("/basket", "other"), "/hop") + '<img src="/basket.png">'
    web["/hop"], web["/in"], web["/basket/seed"] = moved("/basket/1"), moved("/basket/2"), page("Seed")
    web["/robots.txt"] = f"Sitemap: {web.url('/basket.xml')}"
    Crawl(
        [web.url(), web.url("/in"), web.url("/basket/seed")],
        deny="basket",
        audit=tmp_path / "links.csv",
        sitemaps=True,
    )()
    assert [path for path in web.asked() if "basket" in path] == ["/basket/seed"]


@pytest.mark.parametrize(
    ("given", "matches"),
    [
        ([], ""),
        ([""], ""),
        ([re.compile("A", re.I), "b"], "aAb"),
        (re.compile("(?i)b"), "bB"),
        (["(?i)a", "B"], "aAB"),
    ],
)
def test_patterns_keep_their_own_flags_and_none_matches_nothing(given, matches):
    deny = Options.from_settings({"LARBIN_DENY": given}).deny
    assert "".join(letter for letter in "aAbB" if deny and re.search(deny.pattern, letter)) == matches
