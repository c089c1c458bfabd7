import gzip
from functools import partial
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.extract import sitemaps
from larbinpack.extract.sitemaps import is_sitemap, read

packed = partial(gzip.compress, mtime=0)  # or the tests' names would differ between processes

A, B = "http://a.test/a?x=1&copy=2", "http://a.test/é"


def urlset(*urls):
    return f"<urlset>{''.join(f'<url><loc>{escape(url)}</loc></url>' for url in urls)}</urlset>".encode()


@pytest.mark.parametrize(
    "body",
    [
        urlset(A, B),
        b"<br /><b>Warning</b>: in map.php\n<?xml version='1.0'?>" + urlset(A, B),
        packed(urlset(A, B)[:30]) + packed(urlset(A, B)[30:]),
        packed(packed(urlset(A, B))),
        urlset(A, B).decode().encode("utf-16"),
        b"<?xml version='1.0' encoding='ISO-8859-1'?>" + urlset(A, B).decode().encode("latin-1"),
        urlset(A) + urlset(B),
        f"<urlset><!-- <url><loc>no</loc></url> --><url><loc>{A}<url><loc> <![CDATA[{B}]]></urlset>".encode(),
        f"<s:urlset><s:url><i:loc>no</i:loc><s:loc>{A}</s:loc></s:url><loc>{B}</loc></s:urlset>".encode(),
        f"<rss><url>logo</url><item><link>{A}</link></item><item><guid>{B}</guid></item></rss>".encode(),
        f"<feed><entry><link rel='up' href='x'/><link href='{A}'/><entry><link href='{B}'/></feed>".encode(),
        f"\ufeff{A}\r\n\r\n{B}".encode(),
    ],
)
def test_forms(body):
    assert is_sitemap(body)
    assert read(body)[:3] == ([A, B], [], [])


def test_an_index():
    assert read(b"<sitemapindex><sitemap><loc>/1.xml</loc></sitemap></sitemapindex>")[:3] == (
        [],
        ["/1.xml"],
        [],
    )


@pytest.mark.parametrize("body", [b"", b"Not found", b"<!doctype html><p>Hi", b"<html><urlset></urlset>"])
def test_other_files(body):
    assert not is_sitemap(body)
    assert read(body) is None


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (packed(urlset(A))[:-8] + bytes(8), "gzip is damaged"),
        (urlset(A, B)[:-25], "ends too early"),
        (urlset(A, ""), "1 of its entries"),
    ],
)
def test_what_is_lost_is_reported(body, problem):
    found = read(body)
    assert found.pages == [A] and problem in found.problems[0]


def test_limits(monkeypatch):
    monkeypatch.setattr(sitemaps, "MAX_URLS", 1)
    assert read(urlset(A, B, B))[:3] == ([A], [], ["2 URLs after the first 1 were left out"])
    monkeypatch.setattr(sitemaps, "MAX_BYTES", 1 << 20)
    assert read(packed(urlset(A) + bytes(10 << 20)))[:3] == ([A], [], ["only its first 1 MB were read"])


URLS = st.lists(st.text("ab/&<>;#é%", max_size=9).map("http://a.test/".__add__), min_size=1, max_size=9)


@given(URLS, st.booleans(), st.floats(0, 1))
def test_a_sitemap_that_is_cut_short_gives_whole_urls_and_says_so(urls, is_packed, share):
    body = packed(urlset(*urls), 0) if is_packed else urlset(*urls)
    assert read(body)[:3] == (urls, [], [])
    if found := read(body[: int(len(body) * share)]):
        assert found.pages == urls[: len(found.pages)]
        assert found.pages == urls or found.problems


PIECES = (
    b"<urlset> <feed> <url> </url> <loc> </loc> <entry> <link <![CDATA[ ]]> <!-- &#xD800; \x1f\x8b".split()
)


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=5), max_size=30).map(b"".join))
def test_any_bytes_give_a_result(body):
    found = read(body)
    assert found or not is_sitemap(body)
    assert not found or all(url.encode() for url in found.pages + found.sitemaps)


def test_atom_links_go_by_xml_base_and_not_by_an_entrys_source():
    feed = b"""<feed xml:base="https://a.test/posts/"><entry><source><link href="/blog"/></source>
    <link href="a"/></entry><entry xml:base="old/"><link href="b"/></entry></feed>"""
    assert sitemaps.read(feed).pages == ["https://a.test/posts/a", "https://a.test/posts/old/b"]


def test_a_sitemap_among_the_pages_is_a_sitemap():
    found = sitemaps.read(
        b"<urlset><url><loc>/sitemap-2.xml</loc></url><url><loc>/sitemap</loc></url></urlset>"
    )
    assert (found.sitemaps, found.pages) == (["/sitemap-2.xml"], ["/sitemap"])
