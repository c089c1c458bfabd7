import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from w3lib.url import canonicalize_url, safe_url_string

from larbinpack.options import Options
from larbinpack.urls.key import Canonicalizer, canonical, is_plain
from larbinpack.urls.parse import Base, domain_of, host_of, normalize, split, without_credentials
from larbinpack.urls.reach import Reach, reach_needed
from larbinpack.urls.scope import Owner, Scope
from larbinpack.urls.traps import trap_in


@pytest.mark.parametrize(
    ("href", "url"),
    [
        (" ../x y\n", "http://a.test/x%20y"),
        ("\\up", "http://a.test/up"),
        ("?q#f", "http://a.test/dir/page?q"),
        ("HTTP://B.test:80/./c", "http://b.test/c"),
        ("//user:secret@b.test/@me", "http://b.test/@me"),
        ("http://bücher.test/é", "http://xn--bcher-kva.test/%C3%A9"),
        ("http://[bad", None),
        ("mailto:a@b.test", None),
        ("file:///etc/hostname", None),
    ],
)
def test_links_resolve_as_in_a_browser(href, url):
    assert Base("http://a.test/dir/page").resolve(href) == url


def test_a_query_takes_the_encoding_of_its_page():
    assert Base("http://a.test/", "gb18030").resolve("/新?q=新") == "http://a.test/%E6%96%B0?q=%D0%C2"


ESCAPES = ["%D0", "%B0", "%ff", "%80", "%20", "%7E", "%2F", "%25"]
PATHS = st.lists(st.sampled_from([*"ab1/.?&=-_~,:@+%;$*!", *ESCAPES]), max_size=14).map("".join)


@settings(max_examples=1500)
@given(PATHS, st.sampled_from(["", "?a=1&a-=2&a=", "?b=.&B=~"]))
@example("a//b", "")
def test_the_short_cut_agrees_with_scrapys_fingerprinter(path, query):
    url = f"http://a.test/{path}{query}"
    assert canonical(url) == canonicalize_url(url)
    resolved = normalize(url)
    assert not is_plain(resolved) or safe_url_string(resolved) == resolved


@pytest.mark.parametrize(
    ("path", "spelled"),
    [
        ("/?utm_source=x&b=2&PHPSESSID=9&a=1", "/?a=1&b=2"),
        ("/cart;jsessionid=AB12?gclid=1", "/cart"),
        ("/story?sid=42", "/story?sid=42"),
        (f"/topic?sid={'a1' * 16}&t=7", "/topic?t=7"),
        ("/?not_utm_x=1", "/?not_utm_x=1"),
    ],
)
def test_session_and_tracking_parameters_do_not_count(path, spelled):
    assert Canonicalizer(Options().ignored_params)("http://a.test" + path) == "http://a.test" + spelled


@pytest.mark.parametrize(
    ("path", "is_trap"),
    [
        ("/docs/docs/docs/page", False),
        ("/again/again/again/again/", True),
        ("/a/a/a/a/", True),
        ("/x/en/y/en/z/en/w/en/", True),
        ("/a/b/a/b/a/b/a/b/", True),
        ("/2011/11/11/11/11/minutes", False),
        ("/1" * 9, True),
        ("/" + "x" * 3000, True),
        ("/go?to=/a/a/a/a/a/a", False),
    ],
)
def test_traps(path, is_trap):
    assert bool(trap_in("http://a.test" + path, path, 2083, 3)) == is_trap


def is_inside(scope, owner, url):
    origin, path = split(url)
    return scope.owner_of(host_of(origin), path, owner) is not None


@pytest.mark.parametrize(
    ("kind", "seed", "moved_to", "inside", "outside"),
    [
        ("site", "www.a.com/", None, "a.com/ blog.a.com/x", "b.com/ xa.com/ a.com.b.com/"),
        ("site", "a.com/docs/intro.html", None, "www.a.com/docs/x/y", "a.com/ a.com/docs2/"),
        ("site", "a.com/docs", "a.com/docs/", "a.com/docs/x", "a.com/blog/"),
        ("site", "a.com/", "a.com/en/home", "a.com/fr/", "b.com/"),
        ("site", "a.com/", "www.b.com/index.html", "b.com/x a.com/x", "c.com/"),
        (
            "site",
            "a.com/",
            "social.com/acme",
            "social.com/acme/about social.com/acme?p=2",
            "social.com/acme2",
        ),
        ("domain", "shop.a.co.uk/x/", None, "a.co.uk/ blog.a.co.uk/", "b.co.uk/"),
        ("domain", "me.github.io/", None, "me.github.io/x", "you.github.io/"),
        ("web", "a.com/", None, "b.com/", ""),
    ],
)
def test_scope(kind, seed, moved_to, inside, outside):
    scope, seed = Scope(kind), f"http://{seed}"
    scope.add(owner := Owner(seed, None, scope.root_of(seed)))
    if moved_to:
        owner = owner._replace(root=scope.root_after_redirect(owner.root, seed, f"http://{moved_to}"))
    assert [
        url for url in f"{inside} {outside}".split() if is_inside(scope, owner, f"http://{url}")
    ] == inside.split()


def test_a_link_into_another_seeds_site_is_credited_to_that_seed():
    scope, first, second = (
        Scope("site"),
        Owner("http://a.com/", "1", "a.com/"),
        Owner("http://b.com/x/", "2", "b.com/x/"),
    )
    scope.add(first)
    scope.add(second)
    assert scope.owner_of("www.b.com", "/x/y/z", first) == second
    assert scope.owner_of("b.com", "/y", first) is None


def test_domains_under_unlisted_suffixes():
    assert [domain_of(host) for host in ("a.b.test", "localhost", "127.0.0.1")] == [
        "b.test",
        "localhost",
        "127.0.0.1",
    ]


@pytest.mark.parametrize(
    ("reach", "addresses"),
    [
        (Reach.PUBLIC, "93.184.216.34 2606:2800:220:1::1 64:ff9b::5db8:d822"),
        (
            Reach.PRIVATE,
            "127.0.0.1 0.0.0.0 10.1.2.3 192.168.0.1 100.64.0.1 ::1 :: fc00::1 ::ffff:10.0.0.1 2002:a00:1::",
        ),
        (Reach.ANY, "169.254.169.254 fe80::1 ::ffff:169.254.0.1 64:ff9b::a9fe:1 fd00:ec2::254 224.0.0.1"),
    ],
)
def test_reach(reach, addresses):
    assert {address: reach_needed(address) for address in addresses.split()} == dict.fromkeys(
        addresses.split(), reach
    )


@pytest.mark.parametrize("secret", ["me:secret", "me:se=c,r;et", "me:se@cret", "token"])
def test_credentials_are_cut_out_of_text(secret):
    assert (
        without_credentials(f"bad: http://{secret}@a.test/@x?to=b@c.test")
        == "bad: http://a.test/@x?to=b@c.test"
    )
    assert without_credentials("me:secret@a.test/") == "a.test/"
