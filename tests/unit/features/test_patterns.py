"""pages=content saves requests, and never a page."""

import asyncio
import csv
import random
import re
from itertools import count
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from larbinpack.extract.pool import Readers
from larbinpack.features.patterns import sites
from larbinpack.features.patterns.address import Address
from tests.support.core import Crawl
from tests.support.web import Reply, moved, page

NOINDEX = '<meta name="robots" content="noindex">'
KEYS = count(10**11)


@pytest.fixture(autouse=True)
def _no_robots_txt(web):
    web["/robots.txt"] = Reply(status=404)


def article(key, *links, head=""):
    words = " ".join(f"word{n}" for n in random.Random(str(key)).choices(range(999), k=40))
    rotating = f'<script nonce="n{next(KEYS)}"></script>'
    return page("A page", head=head + rotating, text=f"[[{key}]] {words}") + menu(links)


def menu(links):
    return "".join(f'<a href="{link}"></a>' for link in links)


def canonical(path):
    return f'<link rel="canonical" href="{path}">'


def content_of(crawl):
    return [key for each in crawl.pages for key in re.findall(r"\[\[(.*?)]]", each["html"] or "")]


def wiki(web, size=40):
    paths = [f"/wiki/note{n}" for n in range(size)]
    web["/"] = article("home", *paths)
    for path in paths:
        web[path] = article(path, f"{path}?do=edit", f"/history{path}")
        web[f"{path}?do=edit"] = web[f"/history{path}"] = lambda hit: page(hit.path, head=NOINDEX)
    return paths


def generate(web, rng):
    """A site of articles with views of them. Some articles are linked only from a pager, or by a detour."""
    size, folder = rng.randrange(15, 45), rng.choice(["/a/{}", "/{}.html", "/view?id={}", "/x/y/n{}/"])
    paths = [folder.format(n) for n in range(size)]
    kinds = rng.choices(["marked", "copy", "canonical", "own", "late", "missing", "moved"], k=4)
    styles = rng.choices(["do=view{}", "flag{}=1"], k=4)

    def view(path, number):
        return path + "&?"["?" not in path] + styles[number].format(number)

    for n, path in enumerate(paths):
        head = canonical(rng.choice(["/", path]))
        web[path] = lambda _, path=path, head=head: article(
            path, *(view(path, k) for k in range(4)), head=head
        )
        for number, kind in enumerate(kinds):
            own, marked = article((path, number)), page("A form", head=NOINDEX)
            web[view(path, number)] = {
                "marked": marked,
                "copy": web.routes[path],
                "canonical": lambda _, path=path: article(path, head=canonical(path)),
                "own": own,
                "late": own if n >= size // 2 else marked,
                "missing": Reply(status=404),
                "moved": moved(path),
            }[kind]
    rng.shuffle(hidden := paths[: size // 3])
    paged, detours = hidden[::2], hidden[1::2]
    for path in detours:
        web[f"{path}{'&?'['?' not in path]}via=home"] = web.routes[path]
    quiet = rng.randrange(25)
    for n in range(quiet + len(paged)):
        web[f"/list?page={n}"] = page(
            "List", f"/list?page={n + 1}", *paged[n - quiet :][: n >= quiet], head=NOINDEX
        )
    notices = rng.randrange(20)
    for n in range(30):
        web[f"/item?no={n}"] = page("No longer sold") if n < notices else article(f"item {n}")
    items, ways = [f"/item?no={n}" for n in range(30)], [route for route in web.routes if "via=" in route]
    web["/"] = article("home", "/list?page=0", *paths[size // 3 :], *ways, *items)


@pytest.mark.parametrize("seed", range(16))
def test_content_and_all_find_the_same_content(web, seed):
    generate(web, random.Random(seed))
    everything, requests = content_of(Crawl(web.url(), pages="all")()), len(web.asked())
    web.hits.clear()
    assert set(content_of(Crawl(web.url())())) == set(everything)
    assert len(web.asked()) <= requests + 6  # a false canonical costs a request


def test_what_is_held_is_counted_stays_held_and_comes_with_pages_all(web, tmp_path):
    wiki(web)
    first = Crawl(web.url(), jobdir=tmp_path)()
    summary, requests = first.job.summary, len(web.asked())
    assert (len(first.pages), summary.is_complete, summary.failed) == (41, True, {})
    assert requests < 65
    assert summary.skipped == {"noindex": requests - 41, "barren": 121 - requests}
    assert set(summary.held) == {web.url("/wiki/*?do=edit"), web.url("/history/wiki/*")}
    assert sum(number for number, _ in summary.held.values()) == summary.skipped["barren"]

    again = Crawl(web.url(), jobdir=tmp_path)()
    assert (len(web.asked()), again.job.summary.skipped) == (requests, summary.skipped)

    some = Crawl(web.url(), jobdir=tmp_path, prefer="/history/")()
    assert len(set(some.urls)) == 40 == sum("/history/" in url for url in some.urls)
    rest = Crawl(web.url(), jobdir=tmp_path, pages="all")()
    assert (len(rest.pages), rest.job.summary.skipped, rest.job.summary.held) == (40, {}, {})


def test_a_budget_goes_to_content_and_a_noindex_page_uses_it_up(web):
    for n in range(30):
        web[f"/{n}" if n else "/"] = article(n, *(f"/{n}?view={k}" for k in "abc"), f"/{n + 1}")
    web.otherwise = page("A view", head=NOINDEX)
    written = len(Crawl(web.url(), max_pages=25)().pages)
    assert 20 <= written < 25 == len(web.asked())


def test_the_first_page_is_the_first_that_came_though_another_is_read_sooner(web, monkeypatch):
    async def slow_on_the_home_page(self, function, url, *arguments):
        await asyncio.sleep(0.3 * (url == web.url()))
        return function(url, *arguments)

    monkeypatch.setattr(Readers, "run", slow_on_the_home_page)
    web["/"], web["/b"] = article("home", "/b"), article("b", head=NOINDEX)
    web["/a"] = article("a", head=NOINDEX)
    assert web.url("/b") not in Crawl([web.url(), web.url("/a")], fields="url,text")().urls


def test_a_mark_that_the_first_page_has_too_says_nothing(web):
    web["/"], web["/a"] = article("home", "/a", head=NOINDEX), article("a", head=NOINDEX)
    assert len(Crawl(web.url())().pages) == 2


@pytest.mark.parametrize("links", [["/a?ref=1", "/a"], ["/a?ref=1"], ["/a", "/a?ref=1"]])
@pytest.mark.parametrize("agrees", [True, False])
def test_a_canonical_counts_where_the_content_agrees(web, links, agrees):
    web["/"], web["/a"] = article("home", *links), article("a", "?ref=1" * (links[0] == "/a"))
    web["/a?ref=1"] = article("a" if agrees else "b", head=canonical("/a"))
    assert set(Crawl(web.url())().urls) == set(map(web.url, ["/", "/a"] + ["/a?ref=1"] * (not agrees)))


def test_an_idle_parameter_is_dropped_though_it_is_on_the_only_links(web):
    def story(hit):
        n = int(path[3:]) if (path := urlsplit(hit.path).path) != "/" else 0
        return article(path, *(f"/s/{(3 * n + k) % 60}?via={n}" for k in range(1, 5)), head=canonical(path))

    web.otherwise = story
    assert sorted(Crawl(web.url())().urls) == sorted(map(web.url, ["/", *(f"/s/{n}" for n in range(60))]))
    assert len(web.asked()) < 95


def test_pages_that_differ_only_in_data_or_pictures_are_no_copies(web):
    web["/"] = page("Home", *(f"/{kind}?n={n}" for kind in ("chart", "photo") for n in range(20)))
    for n in range(20):
        web[f"/chart?n={n}"] = article("chart") + f"<script>draw([{n + 10}])</script>"
        web[f"/photo?n={n}"] = article("photo") + f'<img src="/i/a8f9c0d1e2{n}.jpg">'
    assert len(Crawl(web.url())().pages) == 41


def test_clean_param_is_obeyed_unless_the_page_needs_it(web):
    web["/robots.txt"] = Reply("Clean-param: s&ref /forum/\n", headers={"Content-Type": "text/plain"})
    web["/"] = article("home", "/forum/t?id=1&s=a", "/forum/t?id=1&ref=b", "/shop?s=a", "/forum/needy?s=a")
    web.otherwise = lambda hit: Reply(status=404) if hit.path == "/forum/needy" else article(hit.path)
    assert {"/forum/t?id=1", "/shop?s=a", "/forum/needy?s=a"} <= set(content_of(Crawl(web.url())()))
    web["/"] = article("home", "/forum/t?id=1&s=a", "/forum/t?id=1&ref=b")
    assert content_of(Crawl(web.url())()) == ["home", "/forum/t?id=1"]


@pytest.mark.parametrize("form", ["/month/{}", "/calendar?month={}"])
def test_a_calendar_ends_but_not_before_a_late_event(web, form):
    def month(hit):
        n = int(re.search(r"\d+", hit.path)[0])
        return page(f"Month {n}", form.format(n + 1), *["/event"] * (n == 90), text="Nothing is on.")

    web["/"], web["/event"], web.otherwise = article("home", form.format(1)), article("event"), month
    assert "event" in content_of(crawl := Crawl(web.url())())
    assert (len(web.asked()) < 220, crawl.job.summary.skipped) == (True, {"barren": 1})


def test_a_chain_of_terse_records_is_no_trap(web):
    for n in range(220):
        web[f"/part/{n}"] = page(f"Bolt {n}", f"/part/{min(n + 1, 219)}", text=f"Price {n * 13}.50")
    assert len(Crawl(web.url("/part/0"))().pages) == 220


def test_filters_end_and_every_product_is_found(web):
    def listing(hit):
        chosen = {name: int(value) for name, (value,) in parse_qs(urlsplit(hit.path).query).items()}
        start = 10 * chosen.pop("page", 0)
        fits = [f"/product/{n}" for n in range(60) if all(n % int(k[1]) == v for k, v in chosen.items())]
        choices = [{f"f{k}": v} for k in range(2, 7) for v in range(k)]
        choices += [{"page": start // 10 + 1}] * (start + 10 < len(fits))
        links = ["/?" + urlencode(sorted((chosen | choice).items())) for choice in choices]
        return page("Shop", *fits[start : start + 10], *links, text=f"{len(fits)} products")

    web.otherwise = lambda hit: article(hit.path) if "product" in hit.path else listing(hit)
    assert len(content_of(Crawl(web.url())())) == 60
    assert len(web.asked()) < 220  # of some 2,600


def test_what_is_learnt_outlasts_a_stop_and_a_lack_of_room(web, tmp_path, monkeypatch):
    wiki(web)
    monkeypatch.setattr(sites, "MOST_TALLIES", 0)
    pages = len(Crawl(web.url(), jobdir=tmp_path, stop_after=30)().pages)
    assert pages + len(Crawl(web.url(), jobdir=tmp_path)().pages) == 41
    assert len(web.asked()) < 68


def test_an_audit_checks_the_links_that_are_held(web, tmp_path):
    paths = wiki(web)
    for path in paths[20:]:
        web[f"{path}?do=edit"] = Reply(status=404)
    Crawl(web.url(), audit=tmp_path / "links.csv")()
    with (tmp_path / "links.csv").open() as file:
        found = [(row["target"], row["verdict"]) for row in csv.DictReader(file)]
    assert sorted(found) == sorted((web.url(f"{path}?do=edit"), "broken") for path in paths[20:])


@pytest.mark.parametrize(
    ("url", "referrer", "is_next"),
    [
        ("/tag/a?page=2", "/tag/a", True),
        ("/tag/a/page/3/", "/tag/a/page/2/", True),
        ("/tag/a/page/2", "/tag/a/", True),
        ("/?c=1&offset=20", "/?c=1", True),
        ("/?c=2&offset=20", "/?c=1", False),
        ("/tag/b/page/2", "/tag/a", False),
    ],
)
def test_a_next_page_is_told(url, referrer, is_next):
    assert Address(f"http://a.test{url}").is_next_page_of(Address(f"http://a.test{referrer}")) is is_next
