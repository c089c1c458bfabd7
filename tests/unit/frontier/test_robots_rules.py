import pytest

from larbinpack.frontier import robots

US = robots.product_tokens("Mozilla/5.0 (compatible; larbin/1.0; +https://example.com/bot)")


@pytest.mark.parametrize(
    ("body", "allowed", "forbidden"),
    [
        (b"User-agent: *\nDisallow: /a\nAllow: /a/b", "/ /a/b/c /robots.txt", "/a /ab"),
        (b"User-agent: *\nAllow: /p\nDisallow: /p", "/p", ""),
        (b"User-agent: *\nDisallow: /*.gif$\nDisallow: /*?s=", "/a.gif?x /a?t=", "/a/b.gif /a?s=1"),
        (b"User-agent: *\nDisallow: /\nUser-agent: LARBIN/2\nDisallow: /x", "/y", "/x"),
        (b"User-agent: lar\nUser-agent: larbin-news\nUser-agent: bot\nDisallow: /", "/", ""),
        (b"User-agent: larbin\nDisallow: /a\n\nUser-agent: larbin\nDisallow: /b", "/c", "/a /b"),
        (b"User-agent: *\nCrawl-delay: 1\nUser-agent: other\nDisallow: /", "/", ""),
        (b"Disallow: /\n", "/", ""),
        (b"\xef\xbb\xbfuser-agent:*\rdisallow:/a # why\r", "/", "/a"),
        ("User-agent: *\nDisallow: /a".encode("utf-16"), "/", "/a"),
        ("User-agent: *\nDisallow: /café".encode("cp1252"), "/cafe", "/caf%E9 /caf%C3%A9"),
        (b"User-agent: *\nDisallow: /%7ea%2fb", "/~a/b", "/~a%2Fb /%7Ea%2fb"),
        (b"<html><body>Disallow: /</body></html>", "/", ""),
        (b"User-agent: *\nDisallow: " + b"/*a" * 500 + b"b", "/a" * 900, ""),
    ],
)
def test_rules(body, allowed, forbidden):
    rules = robots.parse(body, US)
    assert [path for path in f"{allowed} {forbidden}".split() if rules.forbidding(path)] == forbidden.split()


def test_only_500_kib_are_read_and_no_half_rule():
    start = b"User-agent: *\nDisallow: /early\n"
    padding = b"#" * (robots.MAX_BYTES - len(start) - len(b"\nDisallow: /"))
    rules = robots.parse(start + padding + b"\nDisallow: /late\n", US)
    assert rules.patterns == [("/early", False)]


@pytest.mark.parametrize(("value", "delay"), [("2", 2), ("0,5", 0.5), ("-1", 0), ("soon", 0), ("nan", 0)])
def test_crawl_delay(value, delay):
    assert robots.parse(f"User-agent: *\nCrawl-delay: {value}".encode(), US).delay == delay


def test_status_comes_first():
    by_status = {status: robots.access_after(status).name for status in (200, 401, 404, 429, 500)}
    assert by_status == {200: "RULES", 401: "OPEN", 404: "OPEN", 429: "CLOSED", 500: "CLOSED"}
