import pytest

from larbinpack.urls.key import Canonicalizer
from larbinpack.urls.parse import host_of, normalize, split
from larbinpack.urls.scope import Owner, Scope


def is_in_scope(url, seed, moved_to=None, kind="site"):
    scope = Scope(kind)
    root = scope.root_of(seed)
    scope.add(Owner(seed, None, root))
    root = scope.root_after_redirect(root, seed, moved_to) if moved_to else root
    origin, path = split(normalize(url))
    return scope.owner_of(host_of(origin), path, Owner(seed, None, root), origin) is not None


@pytest.mark.parametrize(
    ("kind", "origin", "root", "folder"),
    [
        ("site", "https://www.a.test", "a.test/docs/", "https://www.a.test/docs/"),
        ("site", "http://a.test:81", "a.test:81/", "http://a.test:81/"),
        ("site", "http://a.test:82", "a.test:81/", None),
        ("site", "https://b.test", "a.test/", None),
        ("site", "https://social.test", "social.test/acme", None),
        ("web", "https://b.test", "", "https://b.test/"),
    ],
)
def test_a_folder_is_named_only_if_all_below_it_is_in_scope(kind, origin, root, folder):
    assert Scope(kind).folder_at(origin, root) == folder


@pytest.mark.parametrize("kind", ["site", "domain"])
@pytest.mark.parametrize(
    ("seed", "url", "expected"),
    [
        ("https://www.gov.uk/", "https://www.gov.uk/tax", True),
        ("https://www.gov.uk/", "https://council.gov.uk/", False),
        ("https://github.io/", "https://somebody.github.io/", False),
        ("https://www.shop.co.uk/", "https://blog.shop.co.uk/", True),
        ("http://shop.test:8081/", "http://www.shop.test:8081/a", True),
        ("http://shop.test:8081/", "http://shop.test/a", False),
        ("http://[::1]:8081/", "http://[::1]:8081/a", True),
        ("http://[::1]:8081/", "http://[::1]:8082/a", False),
        ("http://shop.test/", "https://shop.test:8443/a", True),
        ("http://shop.test/", "http://shop.test./a", True),
    ],
)
def test_suffixes_ports_and_final_dots(kind, seed, url, expected):
    assert is_in_scope(url, seed, kind=kind) == expected


@pytest.mark.parametrize(
    ("path", "is_home"),
    [
        ("/", True),
        ("/en/home", True),
        ("/de-ch/", True),
        ("/us/en/index.html", True),
        ("/hp", False),
        ("/en/firm", False),
    ],
)
def test_a_seed_that_moves_to_another_domain(path, is_home):
    assert (
        is_in_scope("https://new.test/about/team", "https://old.test/", f"https://new.test{path}") == is_home
    )


@pytest.mark.parametrize(
    ("value", "is_token"),
    [
        ("7", False),
        ("20270102", False),
        ("opening-keynote-2027", False),
        ("S1234", False),
        ("9f86d081884c7d659a2feaa0c55ad015", True),
        ("123e4567-e89b-12d3-a456-426614174000", True),
        ("k3j9x2m7q", True),
    ],
)
def test_only_tokens_are_session_ids(value, is_token):
    assert (
        Canonicalizer(["session_id"])(f"http://a.test/?session_id={value}") == "http://a.test/"
    ) == is_token
