import pytest

from larbinpack.fetch.session import Session, merged_cookies
from larbinpack.net.messages import Fetched
from larbinpack.options import Options

SEED = "https://www.example.com/docs/"


def session_with(*headers, seeds=(SEED,)):
    session = Session(Options(headers=headers))
    for seed in seeds:
        session.add_seed(seed, seed)
    return session


@pytest.mark.parametrize(
    ("seed", "url", "is_sent"),
    [
        (SEED, "https://example.com/", True),
        (SEED, "https://api.example.com/", True),
        (SEED, "http://www.example.com/", False),
        (SEED, "https://www.example.com:8443/", False),
        (SEED, "https://notexample.com/", False),
        (SEED, "https://example.com.other.test/", False),
        ("http://example.com/", "https://example.com/", True),
        ("https://app.example.com/", "https://blog.example.com/", False),
        ("https://www.gov.uk/", "https://leeds.gov.uk/", False),
        ("http://[::1]:8000/", "http://[::1]:8000/a", True),
        ("http://[::1]:8000/", "http://[::1]:8001/a", False),
    ],
)
def test_where_a_header_goes(seed, url, is_sent):
    headers = session_with(("x-token", "t"), seeds=[seed]).headers_for(url, seed)
    assert headers == ({b"X-Token": [b"t"]} if is_sent else {})


def test_each_seeds_site_gets_it_whichever_seed_led_there():
    session = session_with(("X-Token", "t"), seeds=[SEED, "https://api.test/"])
    assert session.headers_for("https://api.test/items", SEED)


def test_only_cookies_of_the_seeds_sites_are_kept_and_they_replace_given_ones():
    session = session_with(("Cookie", "id=old; theme=dark"))
    lines = {b"Set-Cookie": [b"id=new; Path=/; HttpOnly", b"csrf=1; Path=/"]}
    assert not session.keep_cookies(Fetched("https://other.test/", 200, lines), SEED)
    assert session.keep_cookies(Fetched(SEED, 200, lines), SEED)
    assert set(session.headers_for(SEED, SEED)[b"Cookie"][0].split(b"; ")) == {
        b"theme=dark",
        b"id=new",
        b"csrf=1",
    }
    assert session.cookies_for_scripts(SEED, SEED) == {"csrf": "1"}


def test_a_language_is_no_login():
    session = session_with(("Accept-Language", "de"))
    assert not session.has_login and session.headers_for(SEED, SEED) == {b"Accept-Language": [b"de"]}


def test_cookies_of_one_name_for_two_paths_both_stay():
    assert merged_cookies(b"a=0; b=0", b"a=1; a=2") == b"b=0; a=1; a=2"
