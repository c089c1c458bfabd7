"""Whose trouble a failure is, and what is done about it."""

import threading
import time

import pytest

from larbinpack.crawling.retries import Trouble, trouble_of
from larbinpack.errors import FetchError, Reason
from larbinpack.net.dns import NoSuchName
from tests.support.core import Crawl
from tests.support.web import Reply, Web, in_turn, page

WALL = Reply(page("Just a moment..."), 403, {"Cf-Mitigated": "challenge"})


@pytest.mark.parametrize(
    ("error", "trouble"),
    [
        (FetchError(Reason.TIMEOUT), Trouble.HOST),
        (FetchError(Reason.NO_DNS), Trouble.HOST),
        (FetchError(Reason.BLOCKED, status=403), Trouble.HOST),
        (FetchError(Reason.HTTP_ERROR, status=429), Trouble.HOST),
        (FetchError(Reason.HTTP_ERROR, status=504), Trouble.HOST),
        (FetchError(Reason.HTTP_ERROR, status=500), Trouble.URL),
        (NoSuchName(Reason.NO_DNS), Trouble.URL),
        (FetchError(Reason.CODE_ERROR), Trouble.UNTIL_NEXT_RUN),
        (FetchError(Reason.HTTP_ERROR, status=404), Trouble.PERMANENT),
        (FetchError(Reason.HTTP_ERROR, status=999), Trouble.PERMANENT),
        (FetchError(Reason.BAD_CERTIFICATE), Trouble.PERMANENT),
        (FetchError(Reason.TOO_COSTLY), Trouble.PERMANENT),
    ],
)
def test_whose_trouble_it_is(error, trouble):
    assert trouble_of(error) is trouble


def test_a_url_has_its_last_try_when_all_else_is_done_and_more_in_the_next_run(web, tmp_path):
    web["/"], web["/broken"], web["/missing"] = (
        page("Home", "/broken", "/missing"),
        Reply(status=500),
        Reply(status=404),
    )
    web["slow/"] = Reply(page("Slow"), wait=1)
    seeds = [web.url(), web.url("/", "slow")]
    crawl = Crawl(seeds, jobdir=tmp_path)()
    tries = [hit.time for hit in web.hits if hit.path == "/broken" and hit.host == "site"]
    assert len(tries) == 4 and tries[-1] - tries[-2] > 0.5
    assert [(error.url, error.status) for error in crawl.failures] == [
        (web.url("/missing"), 404),
        (web.url("/broken"), 500),
    ]
    assert crawl.job.summary.headline == "The crawl is complete, but for 2 URLs that failed."

    web.hits.clear()
    web["/broken"] = page("Mended")
    again = Crawl(seeds, jobdir=tmp_path)()
    assert (
        web.asked() == ["/broken"] and again.pages[0].referrer == web.url() and again.job.summary.is_complete
    )


def test_a_hosts_trouble_costs_its_urls_no_tries(web):
    web["/"], web["/a"] = page("Home", "/a"), in_turn(Reply(status=503), Reply(status=502), page("a"))
    crawl = Crawl(web.url(), retry_times=1, max_wait=60)()
    assert len(crawl.pages) == 2 and not crawl.failures
    assert web.gaps()[-2] >= 1 and web.gaps()[-1] >= 2


def test_a_wall_is_reported_backed_off_from_and_kept(web, tmp_path):
    web["/"] = WALL
    crawl = Crawl(web.url(), jobdir=tmp_path)()
    assert [error.reason for error in crawl.failures] == ["blocked"] and not crawl.pages
    assert len(web.asked()) == 3 and crawl.job.supervisor.exit_code == 1
    web["/"] = page("Open again")
    assert Crawl(web.url(), jobdir=tmp_path)().urls == [web.url()]


@pytest.mark.parametrize(
    ("own", "failures"),
    [("", ["needs_javascript"]), ("<p>We are closed.</p>", []), ("<header><h1>Closed</h1></header>", [])],
)
def test_the_footer_round_an_application_is_not_its_text(web, own, failures):
    footer = '<footer>All rights are reserved. <a href="/about">About us</a></footer>'
    web["/"] = f'{own}<div id="root"> </div>{footer}<script src="/app.js"></script>'
    web["/about"] = page("About")
    crawl = Crawl(web.url(), fields="url,text")()
    assert [error.reason for error in crawl.failures] == failures and web.url("/about") in crawl.urls


def test_a_script_shell_is_written_only_for_its_html(web):
    web["/"], web["/app"] = page("Home", "/app"), '<div id="root"></div><script src="/app.js"></script>'
    without = Crawl(web.url(), fields="url,title")()
    assert [error.reason for error in without.failures] == ["needs_javascript"] and len(without.pages) == 1
    with_html = Crawl(web.url())()
    assert len(with_html.pages) == 2 and "1 pages are empty without JavaScript" in with_html.job.remarks[0]


@pytest.fixture
def network():
    """Eight sites on addresses of their own."""
    webs = [Web(address=f"127.0.0.{n}") for n in range(10, 18)]
    yield webs
    for web in webs:
        web.stop()


def chains_on(network, length):
    for web in network:
        for n in range(length):
            web[f"/{n or ''}"] = Reply(page(f"{n}", f"/{n + 1}" if n + 1 < length else "/"), wait=0.05)
    return [f"http://{web.address}:{web.port}/" for web in network]


def cut_off(network, seconds):
    def cut():
        while sum(len(web.hits) for web in network) < 30:
            time.sleep(0.01)
        for web in network:
            web.go_down()
        time.sleep(seconds)
        for web in network:
            web.come_up()

    (thread := threading.Thread(target=cut, daemon=True)).start()
    return thread


def test_our_own_outage_is_waited_out(network, caplog):
    seeds, _ = chains_on(network, 12), cut_off(network, 4)
    crawl = Crawl(seeds, max_wait=60)()
    assert len(set(crawl.urls)) == 96 and not crawl.failures
    assert "our network is down" in caplog.text and "The network is back" in caplog.text


def test_an_outage_that_lasts_ends_the_crawl_as_incomplete(network, tmp_path):
    seeds, outage = chains_on(network, 12), cut_off(network, 7)
    first = Crawl(seeds, jobdir=tmp_path, max_wait=2)()
    assert first.reason == "network_down" and not first.failures and not first.job.summary.is_complete
    outage.join()
    assert len({*first.urls, *Crawl(seeds, jobdir=tmp_path)().urls}) == 96


def test_urls_that_hang_on_many_hosts_are_no_outage(network, caplog):
    for web in network:
        web["/"], web["/hangs"] = page("Home", "/hangs"), Reply(wait=30)
    crawl = Crawl([f"http://{web.address}:{web.port}/" for web in network], timeout=0.5, retry_times=0)()
    assert [error.reason for error in crawl.failures] == ["timeout"] * 8 and crawl.reason == "finished"
    assert "network is down" not in caplog.text
