import pytest

from larbinpack.extract.content import Content, check_selector

URL = "https://site.test/docs/page.html"
PROSE = "Green tea is steeped briefly, in water well below the boil. " * 5
STORY = f"<h1>Brewing</h1><p>{PROSE}</p>"
LINKS = "<a href=/a>MENU one</a> <a href=/b>MENU two</a> <a href=/c>MENU three</a>"

LAYOUTS = {
    "main": f"<div>MENU</div><main>{STORY}</main><p>MENU</p>",
    "role": f"<div>MENU</div><div role=main>{STORY}</div>",
    "article": f"<div>MENU</div><article>{STORY}</article><div>MENU</div>",
    "header": f"<article><header><h1>Brewing</h1></header><p>{PROSE}</p></article><aside>MENU</aside>",
    "teasers": f"<main><article>{STORY}</article><article>MENU</article></main>",
    "tags": f"<header>MENU</header><nav>MENU</nav>{STORY}<footer>MENU</footer>",
    "names": f"<div class=top-menu>MENU</div>{STORY}<div id=footer>MENU</div><p class=cookie-bar>MENU</p>",
    "no names": f"<div>{LINKS}</div><div>{STORY}</div><div>{LINKS}</div>",
    "flat": f"<p>{LINKS}</p>{STORY}",
    "table": f"<table><tr><td>{LINKS}<td>{STORY}</table>",
    "empty main": f"<nav>MENU</nav><main></main>{STORY}",
    "misleading wrapper": f"<div class=has-sidebar>{STORY}<div class=sidebar>MENU</div></div>",
    "unclosed nav": f"<nav><ul class=menu><li>MENU</ul>{STORY}",
    "form": f"<form><nav>MENU</nav>{STORY}<button>MENU</button></form>",
    "noscript": f"<div id=app></div><noscript>{STORY}</noscript><script>MENU</script>",
}


@pytest.mark.parametrize("html", LAYOUTS.values(), ids=LAYOUTS)
def test_content_is_kept_and_menus_are_not(html):
    content = Content(html, URL)
    assert content.text == f"Brewing\n\n{PROSE.strip()}"
    assert content.markdown == f"# Brewing\n\n{PROSE.strip()}"


@pytest.mark.parametrize(
    "html",
    [
        f"{STORY}<ul><li><a href=/a>KEPT</a><li><a href=/b>further reading</a></ul>",
        "<ul><li><a href=/a>KEPT</a><li><a href=/b>an index</a></ul>",
        f"{STORY}<div class=section id=cookies><h2>KEPT</h2></div>",
        f"{STORY}<div class=menu><pre>KEPT</pre></div>",
        f"{STORY}<pre><div id=Menu>class KEPT</div></pre>",
        f"<main>{STORY}<aside>KEPT</aside></main>",
        f"<title>KEPT - Blog</title><div><h1><a href=/p>KEPT</a></h1><a href=/me>me</a></div><p>{PROSE}</p>",
    ],
)
def test_content_that_looks_like_a_menu_is_kept(html):
    assert "KEPT" in Content(html, URL).text


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<h2>1.&nbsp;Tea<a href=#tea>¶</a></h2>", "## 1. Tea"),
        ("<pre>if a:\n    b<br><br>c</pre>", "```\nif a:\n    b\n\nc\n```"),
        ("<ol><li>a<ul><li>b</ul></ol>", "1. a\n   - b"),
        ("<table><tr><th>a<th>b<tr><td>1<td>2</table>", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
        ("<table><tr><td>a<td><pre>b\n c</pre></table>", "a\n\n```\nb\n c\n```"),
        ("<a href=../x>a</a>", "[a](https://site.test/x)"),
        ("<base href=/v2/><img src=i.png alt=a>", "![a](https://site.test/v2/i.png)"),
        ("<a href='http://[bad'>a</a> <a href=javascript:f()>b</a><img src=data:,x>", "a b"),
        ("<a href=/x><h3>a</h3><p>b</p></a>", "### [a](https://site.test/x)\n\nb"),
    ],
)
def test_markdown(html, markdown):
    assert Content(html, URL).markdown == markdown


def test_text_keeps_the_whitespace_of_code_after_markdown_is_read():
    content = Content("<p><a href=x>See</a></p><pre>if a:\n    b</pre>", URL)
    assert content.markdown.startswith("[See](https://site.test/docs/x)")
    assert content.text == "See\n\nif a:\n    b"


@pytest.mark.parametrize(
    ("select", "text"),
    [
        ("body", "one two\n\n1 High St"),
        ("b, address", "two\n\n1 High St"),
        ("main, b", "one two"),
        (".absent", ""),
    ],
)
def test_select(select, text):
    html = "<main>one <b>two</b><script>x</script></main><footer><address>1 High St</address></footer>"
    content = Content(html, URL, select)
    assert content.text == text
    assert content.markdown.replace("*", "") == text


@pytest.mark.parametrize("select", ["", "div >", "p::text", "//main", "a[href"])
def test_bad_selector(select):
    with pytest.raises(ValueError, match="select must name elements"):
        check_selector(select)


def test_good_selector():
    assert check_selector("main > div.post:has(h1), #text") is None


@pytest.mark.parametrize("html", ["", "\0", "<!-- x", "<frameset><frame src=a></frameset>"])
def test_page_without_content(html):
    content = Content(html, URL)
    assert (content.text, content.markdown) == ("", "")


@pytest.mark.parametrize("opening", ["<div>", "<ul><li>", "<blockquote>", "<table><tr><td>", "<b>"])
@pytest.mark.parametrize("select", [None, "*"])
def test_deep_nesting_loses_no_text(opening, select):
    content = Content(f"{opening}x" * 20_000, URL, select)
    assert content.text.count("x") == content.markdown.count("x") == 20_000


def test_long_base_is_not_repeated_in_every_link():
    html = f"<base href=/{'b' * 100_000}/>" + "<a href=x>a</a>" * 100
    assert len(Content(html, URL).markdown) < 10_000
