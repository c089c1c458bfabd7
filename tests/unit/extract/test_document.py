import pickle
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.extract import challenges, markup, metadata
from larbinpack.extract.document import Wanted, is_quick, read, text_of
from larbinpack.extract.selectors import parse_selectors

URL = "http://a.test/dir/page"
PROSE = "<p>The workshop repairs barometers and sextants, and has done so since the harbour was dredged." * 4
HTML = {b"Content-Type": [b"text/html; charset=utf-8"]}


def document(html, headers=None, **wanted):
    more = {name.encode(): [value.encode()] for name, value in (headers or {}).items()}
    return read(URL, HTML | more, html.encode(), Wanted(agents=frozenset({"larbinpack"}), **wanted))


@pytest.mark.parametrize("anchor_texts", [False, True])
def test_which_links_are_found(anchor_texts):
    found = document(
        """<link rel=next href=2><link rel=alternate hreflang=de href=de><link rel=stylesheet href=s.css>
        <link rel=alternate hreflang=de type=application/rss+xml href=feed>
        <template><a href=inert>x</a><a href=both>Both</a><iframe src=later></iframe></template>
        <a href=both>Both</a><template shadowrootmode=open><a href=shadow><img alt=Dial></a></template>
        <svg><use href=sprite.svg /></svg><iframe src=frame></iframe>""",
        anchor_texts=anchor_texts,
    )
    assert found.hrefs == ["both", "shadow", "frame", "2", "de"]
    assert found.texts == (["Both", "Dial", "", "", ""] if anchor_texts else None)


@pytest.mark.parametrize(
    "html",
    [
        "<svg><title>Icon</title></svg><title> A &amp; B </title><a href=a rel=NoReferrer>A</a><a name=b>B",
        "<meta name=Robots content=noindex><link rel=canonical href='c?a&amp;b'><link rel=next href=2>",
        "<meta name=larbinpack content=nofollow><meta name=referrer content=origin><area href=a>",
        "<template><a href=a></a><iframe src=b></iframe></template><template shadowrootmode=open><a href=c>",
        "<base href=/other/><a href=a>A</a>",
        "<meta http-equiv=Refresh content='5; url=next'>",
        "<noscript><iframe src=tracker /></noscript><a href=a>A</a>",
        "<noscript><a href=a>A</a></noscript><select><option><a href=b>B</a></select><table><a href=c>C</a>",
        "<!--$?--><template id=B:0></template><a href=a></a><!--/$--><div hidden id=S:0><a href=b></a></div>",
        "<title></title><textarea><a href=no></textarea><nav><a href=a>A</a></nav><svg><a href=b>B</a></svg>",
    ],
)
def test_asking_for_text_changes_nothing_else(html):
    page = html + PROSE + "".join(f"<a href={n}>{n}</a>" for n in range(20))
    scanned, looked_up = document(page), document(page, fields=("text",))
    assert looked_up.fields.pop("text") is not None
    assert set(looked_up.hrefs) == set(scanned.hrefs)
    assert replace(looked_up, hrefs=scanned.hrefs) == scanned


def test_text_before_a_frameset_hides_no_frame():
    found = document("Warning<frameset><frame src=a><frame src=b></frameset>", fields=("text",))
    assert found.hrefs == ["a", "b"]


def test_a_tracker_that_is_left_open_swallows_no_text():
    found = document(f"<noscript><iframe src='tracker' /></noscript>{PROSE}", fields=("text",))
    assert "barometers" in found.fields["text"]


@pytest.mark.parametrize(
    ("html", "title"),
    [
        ("<title> A\n b </title><svg><title>Icon</title></svg>", "A b"),
        ("<svg><title>Icon</title></svg><title>Late</title>", "Late"),
        ("<svg><g><title>Icon</title></g></svg>", None),
    ],
)
def test_an_svgs_title_is_not_the_pages(html, title):
    assert document(html).fields["title"] == title


@pytest.mark.parametrize(
    ("html", "refresh"),
    [
        ('<script>window.location.href = "/main";</script>', (0, "/main")),
        ("<script><!--\nlocation.replace('\\/en' + location.hash)\n//--></script>Redirecting", (0, "/en")),
        ("<script>setTimeout(function () { top.location = 'x'; }, 1500);</script>", (1.5, "x")),
        ("<body onload=\"location='/in'\">", (0, "/in")),
        ('<noscript><meta http-equiv=refresh content="0;url=/on"></noscript>', (0, "http://a.test/on")),
        ('<script>if (innerWidth < 600) location = "/mobile";</script>', None),
        ('<script>location = "/" + language;</script>', None),
        ('<script>location = "/main";</script>' + PROSE, None),
        ('<noscript><meta http-equiv=refresh content="0;url=/no-js"></noscript><p>Open daily', None),
        ('<noscript><meta http-equiv=refresh content="0;url=/no-js"></noscript><div id=app>', None),
    ],
)
def test_stubs_that_only_forward(html, refresh):
    assert document(html).refresh == refresh


def test_the_refresh_header():
    assert document("<base href=/x/>", {"Refresh": '0; URL="b?c&copy=1"'}).refresh == (
        0,
        "http://a.test/dir/b?c&copy=1",
    )


@pytest.mark.parametrize(
    ("value", "directives"),
    [
        ("otherbot: noindex, nofollow", set()),
        ("otherbot: noindex, larbinpack: nofollow, noarchive", {"nofollow", "noarchive"}),
        ("LarbinPack: nofollow, otherbot: noindex", {"nofollow"}),
        ("noindex, otherbot: nofollow", {"noindex"}),
        ("max-image-preview: none, nofollow", {"max-image-preview:none", "nofollow"}),
    ],
)
def test_agents_in_x_robots_tag(value, directives):
    assert document("", {"X-Robots-Tag": value}).directives == directives


def test_referrer_policies():
    assert document("").referrer_policy is None
    assert document("", {"Referrer-Policy": "origin, same-origin, new"}).referrer_policy == "same-origin"
    found = document(
        '<meta name=referrer content=Never><a href=a rel="noopener noreferrer"></a><a href=b></a>',
        {"Referrer-Policy": "unsafe-url"},
    )
    assert (found.referrer_policy, found.no_referrer) == ("no-referrer", {"a"})


def test_a_long_base_costs_only_the_links_that_would_be_too_long():
    found = document(
        f"<base href=//b.test/{'a' * 30_000}/><a href=p>1</a><a href=/q>2</a>", anchor_texts=True
    )
    assert ([*map(found.base.resolve, found.hrefs)], found.texts) == (["http://b.test/q"], ["2"])
    assert found.cut == {"base": 1, "links": 1}


def test_links_and_texts_are_bounded_and_the_rest_is_counted():
    found = document("".join(f"<a href={n}></a><a href=0></a>" for n in range(markup.MAX_LINKS + 7)))
    assert (len(set(found.hrefs)), found.cut) == (markup.MAX_LINKS, {"links": 7})
    found = document(f"<a href=x>{'word ' * 2000}</a>", anchor_texts=True)
    assert (len(found.texts[0]), found.cut) == (markup.MAX_ANCHOR_TEXT, {"anchor_texts": 1})


def test_unclosed_anchors_keep_their_own_texts():
    found = document("".join(f"<div><a href=/{n}>Item {n} " for n in range(500)), anchor_texts=True)
    assert found.texts == [f"Item {n}" for n in range(500)]


WALLS = [
    (403, "<title>Just a moment...</title><script>window._cf_chl_opt={}</script>", "Cloudflare"),
    (200, "<h1>Einen Moment</h1><script id=anubis_challenge type=application/json>{}</script>", "Anubis"),
    (200, '<iframe src="/_Incapsula_Resource?SWUDNSAI=31"></iframe>', "Imperva"),
    (200, "<meta http-equiv=refresh content='0;/.well-known/sgcaptcha/?r=%2F'>", "SiteGround"),
    (200, "<title>Request Rejected</title>Your support ID is: 12", "a firewall"),
    (200, "<title>One moment, please...</title><script>solve()</script>", "a challenge"),
    (200, "<p>Please verify you are a human<form><div class=h-captcha></div></form>", "a captcha"),
    (403, "<title>Forbidden</title><h1>Forbidden</h1>", None),
    (
        503,
        "<title>Down for maintenance</title><script src=/cdn-cgi/challenge-platform/jsd.js></script>",
        None,
    ),
    (200, "<form><input name=email>Prove you are human<div class=g-recaptcha></div></form>", None),
    (200, "<title>On challenges</title><code>window._cf_chl_opt</code><script src=a.js></script>", None),
    (200, f"<title>Are you a robot?</title>{PROSE}<a href=/>Home</a><script src=a.js></script>", None),
]


@pytest.mark.parametrize(("status", "html", "challenge"), WALLS)
def test_walls(status, html, challenge):
    assert challenges.challenge_in(status, HTML, html.encode()) == challenge
    if status == 200:
        assert document(html).challenge == challenge


def test_a_wall_by_its_header_gives_no_content():
    found = document(PROSE, {"X-Amzn-Waf-Action": "challenge"}, fields=("text",))
    assert (found.challenge, "text" in found.fields) == ("AWS WAF", False)


@pytest.mark.parametrize(
    ("html", "is_shell"),
    [
        ("<div id=root></div>", True),
        ("<app-root>Loading...</app-root>", True),
        (
            "<noscript>Please <a href=//help.test>enable JavaScript</a>.</noscript><div id=app><img src=a>",
            True,
        ),
        ("<form style='display: none;'><input name=user><input type=password name=key></form>", True),
        ("<form><input name=query></form>", False),
        ("<h1>Closed today</h1>", False),
        ("<img src=comic.png>", False),
        ("<a href=/enter></a>", False),
        ("<iframe src=/inner></iframe>", False),
        (f"<div id=app></div><noscript>{PROSE}</noscript>", False),
    ],
)
def test_script_shells(html, is_shell):
    assert document(f"<title>Shop</title>{html}<script src=app.js></script>").is_shell == is_shell
    assert not document(html).is_shell


def test_metadata():
    fields = document(
        """<html lang=de-AT><link rel=canonical href=../c><meta property=og:description content=" Two
        words"><meta name=author content=Site><meta property=article:modified_time content=2024-02-03>
        <script type=application/ld+json>{"@graph": [{"@type": "WebSite", "datePublished": "1999-01-01"},
        {"@type": "Person", "@id": "#p", "name": "A &amp; B"}, {"@type": "Article", "headline": "a
        b", "datePublished": "2024-01-02T03:04:05Z", "author": [{"@id": "#p"}, "C"]}]}</script>
        <script type=application/ld+json>{broken</script>""",
        fields=("author",),
    ).fields
    assert len(fields.pop("jsonld")[0]["@graph"]) == 3
    assert fields == {
        "title": None,
        "description": "Two words",
        "lang": "de-AT",
        "canonical": "http://a.test/c",
        "author": "A & B, C",
        "published": "2024-01-02T03:04:05Z",
        "modified": "2024-02-03",
    }


@pytest.mark.parametrize(
    "wrapped",
    ["<!-- %s -->", "<![CDATA[%s]]>", "//<![CDATA[\n%s\n//]]>", "/* <![CDATA[ */ %s /* ]]> */", "%s;"],
)
def test_json_ld_is_read_inside_its_wrapper(wrapped):
    script = wrapped % '{"name": "a; -->"}'
    fields = document(f"<script type=application/ld+json>{script}</script>", fields=("jsonld",)).fields
    assert fields["jsonld"] == [{"name": "a; -->"}]


def test_metadata_from_headers_and_none_from_nothing():
    headers = {"Link": '</a.css>; rel=preload, </c>; rel="canonical"', "Content-Language": "fr, en"}
    fields = document(
        "<meta property=article:author content=https://b.test/me>", headers, fields=("lang",)
    ).fields
    assert {name: value for name, value in fields.items() if value} == {
        "canonical": "http://a.test/c",
        "lang": "fr",
    }


def test_selectors():
    selectors = parse_selectors(
        {"price": ".price", "cells": "tr::text", "image": "img::attr(src)", "tags": ["li"], "none": ".x"}
    )
    html = """<p class=price> $<b>25</b><sup>99</sup><script>x</script></p><p class=price>2</p>
        <table><tr><td>1<td>2</table><img><img src=a.png><li>a<li>b"""
    assert document(html, selectors=selectors).fields == {
        "title": None,
        "price": "$25^99",
        "cells": "1 2",
        "image": "a.png",
        "tags": ["a", "b"],
        "none": None,
    }


@pytest.mark.parametrize("selector", ["", "a[", "//a", "a::before", "a::attr(x), b::attr(y)", 3, []])
def test_a_bad_selector_is_named(selector):
    with pytest.raises(ValueError, match="'price'"):
        parse_selectors({"price": selector})


def test_select_exclude_and_sketch():
    html = f"<main><p class=note>Aside</p>{''.join(f'<p>word{n} and more' for n in range(40))}</main>"
    found = document(html, fields=("text",), select="main", exclude=".note", sketch=True)
    assert found.select_matched and "word39" in found.fields["text"] and "Aside" not in found.fields["text"]
    assert found.sketch.resembles(document(html + " ", sketch=True).sketch)
    assert document(html, fields=("text",), select="#typo").select_matched is False


def test_references_of_a_page():
    found = document(
        """<link rel="shortcut icon" href=i.ico><link rel=preload as=font href=f.woff2><link rel=preconnect
        href=//cdn.test><link rel=stylesheet href=s.css><script src=s.js></script>
        <picture><source srcset="w,1.webp 1x,w2.webp, w3.webp 3x"><img src=a.png alt=Dial data-src=lazy.png
        srcset="data:image/gif;base64,R0lG"></picture><video poster=p.jpg><source src=v.mp4></video>
        <object data=d.svg></object><svg><use href=#own /><use xlink:href=sprite.svg#a /></svg>
        <template><img src={{x}}></template><style>a{background:url(b.png)}</style>
        <p style="background:URL(&quot;c.png&quot;)">""",
        references=True,
    )
    assert {href: kind for kind, href, _ in found.references} == {
        "i.ico": "icon",
        "f.woff2": "font",
        "s.css": "stylesheet",
        "s.js": "script",
        "v.mp4": "media",
        "d.svg": "object",
        **dict.fromkeys(["w,1.webp", "w2.webp", "w3.webp", "a.png", "lazy.png", "p.jpg"], "image"),
        **dict.fromkeys(["sprite.svg#a", "b.png", "c.png"], "image"),
    }
    assert ("image", "a.png", "Dial") in found.references


def test_references_of_a_stylesheet():
    css = r"""@import "a.css"; @import url( b.css ) print; @namespace url(http://ns.test/); /* url(no) */
        @font-face { font-family: "F"; src: url('f.woff') format("woff"), url(f.ttf) }
        p { content: "url(no)"; background: url(a\ b\2e png), url(data:image/png;base64,AA); fill: url(#g);
            mask: image-set("x.avif" type("image/avif"), url(y.png) 2x) }"""
    found = document(css, {"Content-Type": "text/css"}, references=True)
    assert [f"{kind} {href}" for kind, href, _ in found.references] == [
        "stylesheet a.css",
        "stylesheet b.css",
        "font f.woff",
        "font f.ttf",
        "image a b.png",
        "image x.avif",
        "image y.png",
    ]


@pytest.mark.parametrize(
    ("html", "is_not_found"),
    [
        ("<title>404 - Page not found</title>", True),
        ("<title>Seite nicht gefunden | Firma</title>", True),
        ("<title>Firm</title><h1>Oops! That page can’t be found.</h1>", True),
        ("<title>How to fix a 404 not found error</title>", False),
        ("<title>Rooms | 404</title>", False),
    ],
)
def test_soft_not_found(html, is_not_found):
    found = document(html + "<h2 id=a></h2><a name=b></a><input name=c>", as_target=True)
    assert (found.is_not_found, found.ids) == (is_not_found, {"a", "b"})


def test_text_is_decoded_as_a_browser_does():
    assert text_of("\ufeffé".encode("utf-16-le"), "utf-8") == "é"
    assert text_of(b"\x80\xff", "windows-1252") == "€ÿ"


def test_what_is_read_in_line():
    ordinary = (b"<div><a href=/a>A link</a>" + b"some words " * 30 + b"</div>") * 2700
    assert len(ordinary) > 950_000 and is_quick(HTML, ordinary, Wanted())
    assert not is_quick(HTML, b"<b>" * 30_000 + b"</i>" * 30_000, Wanted())
    assert not is_quick(HTML, b"<p>Short", Wanted(fields=("markdown",)))
    assert is_quick({b"Content-Type": [b"image/png"]}, bytes(10 << 20), Wanted(fields=("markdown",)))


PIECES = [
    *(f"<{tag}>" for tag in ("template", "/template", "svg", "title", "/title", "noscript", "/a", "div")),
    *("<a href=x>", "<area href>", "<iframe src=//[>", "</iframe>", "<base href=//[>", "<style>url(", "\\0"),
    *("<script type=application/ld+json>", '{"author":[[{}],1]}', "</script>", "<meta content name>", "\0"),
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25).map("".join))
def test_any_markup_gives_a_document_that_can_be_sent(html):
    found = document(html, fields=("links", *metadata.FIELDS), references=True, as_target=True)
    assert sorted(found.hrefs) == sorted(document(html).hrefs)
    assert pickle.loads(pickle.dumps(found)) == found
