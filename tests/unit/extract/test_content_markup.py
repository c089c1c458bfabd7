"""What becomes of each kind of markup, in Markdown and in text."""

import pytest

from larbinpack.extract.content import Content

URL = "https://site.test/docs/page.html"
PROSE = (
    "<p>Green tea is steeped briefly, in water well below the boil, and poured before it turns bitter.</p>"
    * 3
)
FRACTION = "<mfrac><mi>a</mi><mi>b</mi></mfrac>"
TEX = r'<annotation encoding="application/x-tex">\frac{a_1}{b}</annotation>'

# Each case is the markup, its Markdown and its text.
CASES = {
    "permalink": ("<h2>1.&nbsp;Tea<a href=#tea>¶</a></h2>", "## 1. Tea", "1. Tea"),
    "nested list": ("<ol><li>a<ul><li>b</ul></ol>", "1. a\n   - b", "1. a\n   * b"),
    "tasks": (
        "<ul><li><label><input type=checkbox disabled checked><span></span></label> Fill"
        "<li><input type=checkbox disabled> Pour</ul>",
        "- [x] Fill\n- [ ] Pour",
        "* [x] Fill\n* [ ] Pour",
    ),
    "link": ("<p><a href=../x>a</a></p>", "[a](https://site.test/x)", "a"),
    "useless links": (
        "<p><a href='http://[bad'>a</a> <a href=javascript:f()>b</a><img src=data:,x><a href=/icon></a></p>",
        "a b",
        "a b",
    ),
    "card": ("<a href=/x><h3>a</h3><p>b</p></a>", "### [a](https://site.test/x)\n\nb", "a\n\nb"),
    "lazy images": (
        "<p>a<img src=data:,x data-src=/1.png><img src=/blank.gif data-lazy-src=/2.png>"
        "<img srcset='/3.png 1x, /4.png 2x'><img src=/pixel width=1 height=1></p>",
        "a![](https://site.test/1.png)![](https://site.test/2.png)![](https://site.test/3.png)",
        "a",
    ),
    "picture between paragraphs": (
        "<p>a</p><p><img src=/i.png alt=i></p><p>b</p>",
        "a\n\n![i](https://site.test/i.png)\n\nb",
        "a\n\nb",
    ),
    "scripts": (
        "<p>2<sup>64</sup>, H<sub>2</sub>O, x<sup>n+1</sup>, 10<sup>-3</sup></p>",
        "2<sup>64</sup>, H<sub>2</sub>O, x<sup>n+1</sup>, 10<sup>-3</sup>",
        "2^64, H_2O, x^(n+1), 10^-3",
    ),
    "harmless scripts": ("<p>1<sup>st</sup> Tea<sup>®</sup></p>", "1st Tea®", "1st Tea®"),
    "ruby": ("<p><ruby>茶<rp>(</rp><rt>ちゃ</rt><rp>)</rp></ruby></p>", "茶(ちゃ)", "茶(ちゃ)"),
    "buttons": (
        "<p>Press <button>Save</button><button>Quit</button>.</p>",
        "Press Save Quit.",
        "Press Save Quit.",
    ),
    "form": ("<form>a</form><fieldset><legend>b</legend>c</fieldset>", "a\n\nb\n\nc", "a\n\nb\n\nc"),
    "KaTeX": (
        f"<p>So <span class=katex><span class=katex-mathml><math><semantics>{FRACTION}{TEX}"
        "</semantics></math></span><span class=katex-html aria-hidden=true>ba</span></span>.</p>",
        r"So $\frac{a_1}{b}$.",
        r"So $\frac{a_1}{b}$.",
    ),
    "MediaWiki": (
        "<p><span class=mwe-math-element><span style='display: none'><math alttext='a*b'><mi>a</mi>"
        "</math></span><img src=/m.svg alt='a*b'></span> holds</p>",
        "$a*b$ holds",
        "$a*b$ holds",
    ),
    "MathJax 2": (
        "<p>So <span class=MathJax_Preview>x2</span><span class=MathJax><math><mi>x</mi></math></span>"
        "<script type=math/tex>x^2</script></p>",
        "So $x^2$",
        "So $x^2$",
    ),
    "undrawn TeX": ("<div class=math>\\[a_1 *\n b\\]</div>", "$$a_1 * b$$", "$$a_1 * b$$"),
    "MathML": (
        f"<p><math><msup><mi>x</mi><mn>2</mn></msup><mo>=</mo><msqrt>{FRACTION}</msqrt></math></p>",
        r"$x^{2} = \sqrt{\frac{a}{b}}$",
        r"$x^{2} = \sqrt{\frac{a}{b}}$",
    ),
    "markup in TeX": (
        "<p><math alttext='<img src=x>[a](b)'><mi>a</mi></math></p>",
        "$< img src=x>[a] (b)$",
        None,
    ),
    "code breaks": (
        "<pre>if a:\n    b<br><br><br>c</pre>",
        "```\nif a:\n    b\n\n\nc\n```",
        "if a:\n    b\n\n\nc",
    ),
    "code lines": ("<pre><div>a</div><div></div><div>b\n</div></pre>", "```\na\n\nb\n```", "a\n\nb"),
    "language": ("<pre data-language=rust>a<button>Copy</button></pre>", "```rust\na\n```", "a"),
    "language on a wrapper": (
        "<div class=highlight-c++><div><pre>a</pre></div></div>",
        "```c++\na\n```",
        "a",
    ),
    "gutter cell": (
        "<div class=language-py><table><tr><td class=linenos><div><pre><a href=#1>1</a>\n2</pre></div>"
        "<td><div><pre>a\nb</pre></div></table></div>",
        "```py\na\nb\n```",
        "a\nb",
    ),
    "gutter spans": (
        "<pre><span class=linenos>1</span>a\n<span class=ln>2</span>3</pre>",
        "```\na\n3\n```",
        "a\n3",
    ),
    "signature": (
        "<dl><dt class=sig>f(<em>a_b</em>, <em>*</em>)<a href=#f>¶</a><dd>Does it.</dl>",
        "`f(a_b, *)`\n\nDoes it.",
        "f(a_b, *)\n\nDoes it.",
    ),
    "warning": (
        "<div class='admonition warning'><p class=admonition-title>Hot</p><p>Wait.</p></div>",
        "> Warning: Hot\n>\n> Wait.",
        "    Warning: Hot\n\n    Wait.",
    ),
    "tabs in order": (
        "<div><div class=tabbed-labels><label for=__tabbed_1>Linux</label><label for=__tabbed_2>Mac"
        "</label></div>"
        "<div><div class=tabbed-block><p>apt</p></div><div class=tabbed-block><p>brew</p></div></div></div>",
        "**Linux**\n\napt\n\n**Mac**\n\nbrew",
        "Linux\n\napt\n\nMac\n\nbrew",
    ),
    "tabs by id": (
        "<nav><button role=tab aria-controls=m>Mac</button><button role=tab id=l>Linux</button></nav>"
        "<div role=tabpanel aria-labelledby=l>apt</div><div role=tabpanel id=m hidden>brew</div>",
        "**Linux**\n\napt\n\n**Mac**\n\nbrew",
        "Linux\n\napt\n\nMac\n\nbrew",
    ),
    "table": (
        "<table><caption>c</caption><tr><th>a<th>b<tr><td><td>2</table>",
        "c\n\n| a | b |\n| --- | --- |\n|  | 2 |",
        "c\n\na  b\n   2",
    ),
    "spans": (
        "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>1<tr><td>e<td>2</table>",
        "| a |  | b |\n| --- | --- | --- |\n| c | d | 1 |\n| c | e | 2 |",
        "a     b\nc  d  1\nc  e  2",
    ),
    "short row": (
        "<table><tr><th>a<th>b<tr><td>c<tr></table>",
        "| a | b |\n| --- | --- |\n| c |  |",
        "a  b\nc",
    ),
    "table round one thing": ("<table><tr><td> <td>a</table>", "a", "a"),
    "emphasis with a curly quote": (
        "<p><b>it’s <i>so</i></b>, not (<i>that</i>)",
        "**it’s *so***, not (*that*)",
        "it’s so, not (that)",
    ),
    "emphasis that only tags can tell": (
        "<p><b>it’s so:</b>a <code>b &lt;em>c&lt;/em> d</code> &lt;em>e&lt;/em>",
        "<strong>it’s so:</strong>a `b <em>c</em> d` \\<em>e\\</em>",
        "it’s so:a b <em>c</em> d <em>e</em>",
    ),
    "empty headings and items": (
        "<h2><span></span></h2><ul><li><a href=/x></a><li>a</ul><ol><li><li>b</ol><p><br></p>",
        "- a\n\n1. \n2. b",
        "* a\n1. \n2. b",
    ),
    "layout table": ("<table><tr><td>a<td><pre>b\n c</pre></table>", "a\n\n```\nb\n c\n```", "a\n\nb\n c"),
    "shadow root": ("<div><template shadowrootmode=open><p>a</p></template></div>", "a", "a"),
}


@pytest.mark.parametrize(("html", "markdown", "text"), CASES.values(), ids=CASES)
def test_markup_keeps_its_meaning_in_a_page(html, markdown, text):
    content = Content(f"<main><h1>Tea</h1>{PROSE}{html}</main><footer>Small print</footer>", URL)
    assert content.markdown.rpartition("bitter.\n\n")[2] == markdown
    if text is not None:
        assert content.text.rpartition("bitter.\n\n")[2] == text


@pytest.mark.parametrize(("html", "markdown", "text"), CASES.values(), ids=CASES)
def test_neither_form_depends_on_the_other(html, markdown, text):
    text_first, markdown_first = Content(html, URL, "body"), Content(html, URL, "body")
    expected = markdown_first.markdown, markdown_first.text
    assert (text_first.text, text_first.markdown) == expected[::-1]
    assert expected[0] == markdown


def test_links_are_relative_to_the_base():
    assert (
        Content("<base href=/v2/><img src=i.png alt=a>", URL).markdown == "![a](https://site.test/v2/i.png)"
    )


def test_long_base_is_not_repeated_in_every_link():
    html = f"<base href=/{'b' * 100_000}/>" + "<a href=x>a</a>" * 100
    assert len(Content(html, URL).markdown) < 10_000


@pytest.mark.parametrize(
    "rows",
    [
        "<tr><td colspan=999 rowspan=999>x" * 2000,
        "<tr>" + "<td>x" * 1000 + "<tr><td>x" * 1000,
        f"<tr><th>{'y' * 50_000}<th>x" + "<tr><td>x<td>y" * 1999,
    ],
    ids=["spans", "one wide row", "one long cell"],
)
def test_a_table_cannot_multiply_the_page(rows):
    content = Content(f"<table>{rows}</table>", URL, "table")
    for output in (content.text, content.markdown):
        assert output.count("x") == 2000
        assert len(output) < 10 * len(rows)


def test_streamed_content_takes_the_place_of_its_placeholder():
    html = (
        '<main><p>First</p><!--$?--><template id="B:0"></template><p>Loading</p><!--/$--><p>Last</p></main>'
        '<div hidden id="S:0"><p>Second</p><template id="P:1"></template></div>'
        '<div hidden id="S:1"><p>Third</p></div>'
    )
    assert Content(html, URL, "main").text.split() == ["First", "Second", "Third", "Last"]


def test_xhtml_closes_its_own_elements():
    html = '<html><head><title/><script src="a.js"/></head><body><p>a<br/><![CDATA[1 < 2]]></p></body></html>'
    assert Content(html, URL, xhtml=True).text == "a\n1 < 2"


def test_a_long_table_keeps_a_header_of_sorting_links():
    head = "".join(
        f"<th class=sortable><div class=text><a href=?o={n}>Column {n}</a></div>" for n in range(3)
    )
    rows = "<tr><td>green<th class=name><a href=/tea>Sencha</a><td>From the hills of Shizuoka" * 80
    html = f"<main><h1>Teas</h1><form><table id=list><thead><tr>{head}<tbody>{rows}</table></form></main>"
    assert "| [Column 0](" in Content(html, URL).markdown
