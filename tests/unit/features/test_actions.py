"""With a login, no link that acts is requested, and the session's end is noticed."""

import pytest

from larbinpack.features.login.words import why_it_acts
from larbinpack.urls.tokens import without_tokens
from tests.support.core import Crawl
from tests.support.web import Reply, moved, page

LOGIN = {"header": "Cookie: sid=good"}
FORM = '<title>Sign in</title><form><input name=u><input type="password"></form>'
ACTING = """
    /index.php?title=A&action=rollback&from=B&token=9f8%2B%5C /post.php?post=2&_wpnonce=5c1e
    /mod.php?sesskey=Zk3 /orders/41/cancel
    /doku.php?id=a&sectok=1f /index.php?0123456789abcdef0123456789abcdef=1 /ucp.php?watch=topic&hash=0a1b2c3d
    /posts/8/delete /delete.php?id=3 /comments/remove/8 /Users/DeleteUser/3 /cart/remove-item/2
    /index.php?action=deletecomment&c=1 /?do=mark_all_read /index.php?task=article.publish /shop?add-to-cart=7
    /list?delete=5 /index.php?route=account/delete /newsletter/unsubscribe /index.php?title=A&action=watch
"""
HARMLESS = """
    /posts/10 /list?page=2 /index.php?id=9&action=view /help/how-to-delete-a-post /docs/sql-delete.html
    /list?pageToken=abc /blog/2020/archive /watch?v=abc /docs/install /index.php?action=edit /delhi
    /wiki/Deleted
    /search?q=delete /index.php?action=history /list?mode=settings /v2/follow /list?deleted=0 /wiki/Token
"""


@pytest.mark.parametrize("path", [*ACTING.split(), *HARMLESS.split()])
def test_what_a_url_gives_away(path):
    assert bool(why_it_acts(f"https://a.test{path}")) == (path in ACTING.split())


def test_a_text_counts_where_there_is_something_to_act_on():
    assert why_it_acts("https://a.test/u?m=4", "Delete this post") and why_it_acts(
        "https://a.test/x/4", "Löschen"
    )
    assert not why_it_acts("https://a.test/sql/13.html", "DELETE")
    assert (
        without_tokens("https://a.test/?id=1&csrf_token=ab&x=2")
        == "https://a.test/?id=1&csrf_token=TOKEN&x=2"
    )


def test_links_that_act_are_recorded_without_their_tokens_and_can_be_allowed(web, tmp_path):
    anchors = """
        <a href="/posts/1">Show</a> <a href="/posts/1" data-method="delete" data-confirm="Sure?">Destroy</a>
        <a href="/posts/2" data-turbo-method="DELETE">x</a> <a href="/posts/3" data-method="get">x</a>
        <a href="/do/4" onclick="return confirm('Sure?')">x</a> <a href="/do/4"><img></a>
        <a href="/do/5" hx-post="/do/5">x</a> <a href="/do?token=SECRET">x</a> <a href="/hop">x</a>
        <a href="/docs/api/delete">x</a>
    """
    web["/"], web["/hop"], web.otherwise = (
        page("Home") + anchors,
        moved("/posts/9/delete"),
        lambda hit: page(hit.path),
    )
    crawl = Crawl(web.url(), jobdir=tmp_path, **LOGIN)()
    assert set(web.asked()) == {"/", "/posts/1", "/posts/3", "/hop"}
    assert crawl.job.summary.skipped == {"acts": 6} and "allow_actions" in crawl.job.summary.notes[0]
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir())
    assert Crawl([], jobdir=tmp_path, allow_actions="/docs/", **LOGIN)().urls == [web.url("/docs/api/delete")]
    assert len(Crawl(web.url())().pages) == 9


def members_site(web, refusal, *, is_whole_site):
    """It takes the cookie for five pages. Unless ``is_whole_site``, those five are public."""
    paths, served = [f"/p/{n}" for n in range(14)], []

    def answer(hit):
        served.append(hit.path)
        is_in = hit.headers["Cookie"] == "sid=new" or (hit.headers["Cookie"] and len(served) <= 5)
        if is_in or (not is_whole_site and hit.path in paths[:5]):
            return page(hit.path, text="Words. " * 99) + '<a href="/logout">Log out</a>' * is_whole_site
        return refusal(hit) if callable(refusal) else refusal

    web["/"], web["/account/"], web["/welcome"] = page("Home", *paths), FORM, page("Welcome")
    web.routes |= dict.fromkeys(paths, answer)
    return paths


REFUSALS = {
    "403": Reply(status=403),
    "home": moved("/"),
    "form": moved("/account/", 301),
    "script": '<script>location.href="/login"</script>',
    "notice": page("Members", text="Your session has expired."),
    "404": Reply(status=404),
    "elsewhere": moved("/welcome"),
    "guest's view": lambda hit: page(hit.path, "/login", text="Words. " * 99),
}


@pytest.mark.parametrize(
    ("how", "is_whole_site"),
    [*((how, True) for how in REFUSALS), *((how, False) for how in list(REFUSALS)[:5])],
)
def test_the_end_of_a_session_is_noticed_and_a_new_login_gives_the_rest(web, tmp_path, how, is_whole_site):
    paths = members_site(web, REFUSALS[how], is_whole_site=is_whole_site)
    first = Crawl(web.url(), jobdir=tmp_path, max_wait=0, **LOGIN)()
    assert first.job.supervisor.exit_code == 3 and "session has ended" in first.job.summary.headline
    assert len(first.pages) == 6
    second = Crawl([], jobdir=tmp_path, header="Cookie: sid=new")()
    assert {page.title for page in first.pages + second.pages} == {
        "Home",
        *paths,
    } and second.job.summary.is_complete


def test_pages_that_are_closed_to_a_live_session_are_only_failures(web):
    closed = [f"/admin/{n}" for n in range(8)]
    web["/"] = page("Home", *closed, "/logout")
    web.otherwise = Reply(status=403)
    crawl = Crawl(web.url(), **LOGIN)()
    assert crawl.job.summary.failed == {"http_error": 8} and crawl.job.summary.is_complete


def test_without_a_login_the_form_that_a_seed_is_sent_to_is_no_page(web):
    web["/"], web["/login"] = moved("/login"), FORM
    crawl = Crawl(web.url())()
    assert (
        not crawl.pages and crawl.failures[0].reason == "needs_login" and crawl.job.supervisor.exit_code == 1
    )
    assert Crawl(web.url("/login"))().pages
