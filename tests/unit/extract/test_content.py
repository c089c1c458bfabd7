import json

import pytest

from larbinpack.extract.content import Content, check_selector
from larbinpack.extract.content.document import parse
from larbinpack.extract.content.render import HEADLINE, to_text
from larbinpack.extract.content.shop_markup import say_once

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
    "form": f"<form><nav>MENU</nav>{STORY}<textarea>MENU</textarea></form>",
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
        f"<div class=post><header><h2>KEPT</h2></header><p>{PROSE}</p></div>",
        f"<title>KEPT - Blog</title><div><h1><a href=/p>KEPT</a></h1><a href=/me>me</a></div><p>{PROSE}</p>",
    ],
)
def test_content_that_looks_like_a_menu_is_kept(html):
    assert "KEPT" in Content(html, URL).text


SENTENCES = [
    "The council voted on Tuesday to reopen the harbour, closed since the storms of last winter.",
    "Dredging will begin in March, officials said, and should take about four months if the weather holds.",
    "Fishermen welcomed the decision, though several of them said that it had come too late for this season.",
    "The work will cost two million, of which half is to come from the regional fund for coastal towns.",
    "A second vote, on the future of the old customs house, was put off until the autumn.",
]
ARTICLE = "".join(f"<p>{SENTENCES[n]} {SENTENCES[n - 1]} {SENTENCES[n - 2]}</p>" for n in range(5))
TEASERS = "".join(f"<li><a href=/{n}>CLUTTER story number {n} that you may also like</a>" for n in range(8))
COMMENTS = "".join(
    f"<li class=comment><div class=comment-author><a href=/u{n}>CLUTTER</a> says:</div>"
    f"<div class=comment-body><p>CLUTTER About time too, I have waited {n} months for this.</p></div>"
    for n in range(4)
)
NEWS = (
    "<title>Harbour to reopen - The Gazette</title><body class=single-post>"
    f"<div class=top><img src=/logo.png><ul>{TEASERS}</ul></div>"
    "<div class=page><div class=post><h1 class=entry-title>Harbour to reopen</h1>"
    f"<div class=entry-content>{ARTICLE}"
    "<figure><img src=/quay.jpg><figcaption>Photo: Gazette</figcaption></figure>"
    "<div class=share><a href=/f>CLUTTER Share</a> <a href=/t>Tweet</a></div></div></div>"
    f"<div id=comments><ol class=comment-list>{COMMENTS}</ol></div>"
    f"<div class=widget><h3>Most read</h3><ul>{TEASERS}</ul></div></div>"
)


def test_an_article_loses_its_comments_and_teasers_but_not_its_picture():
    content = Content(NEWS, URL)
    assert content.markdown.startswith(f"# Harbour to reopen\n\n{SENTENCES[0]}")
    assert "quay.jpg" in content.markdown
    assert "logo.png" not in content.markdown
    assert "CLUTTER" not in content.markdown + content.text
    assert all(content.text.count(sentence) == 3 for sentence in SENTENCES)


def test_text_has_the_headline_if_the_title_does_not():
    assert Content(NEWS.replace("Harbour to reopen - ", ""), URL).text.startswith("Harbour to reopen\n\n")


@pytest.mark.parametrize(
    "item",
    [
        "<li><a href=/{0}>KEPT {0}</a></li>",
        "<div class=card><a href=/{0}><img src=/{0}.jpg><h3>KEPT {0}</h3></a><b>${0}.99</b></div>",
        "<p><a href=/{0}>KEPT: the minutes of meeting number {0}</a></p>",
    ],
    ids=["index", "grid", "archive"],
)
@pytest.mark.parametrize("frame", ["{}", "<main><h1>All</h1><p>Everything we have.</p><div>{}</div></main>"])
@pytest.mark.parametrize("count", [3, 200])
def test_listings_are_kept(item, frame, count):
    html = f"<nav>{LINKS}</nav>" + frame.format("".join(map(item.format, range(count))))
    assert Content(html, URL).text.count("KEPT") == count


def test_a_product_grid_is_kept_beside_a_long_introduction():
    card = "<li class=product><a href=/{0}><h2 class=name>KEPT {0}</h2></a><span class=price>${0}.50</span>"
    grid = "".join(map(card.format, range(12)))
    html = NEWS.replace("<div class=share>", f"<ul class=products>{grid}</ul><div class=share>")
    text = Content(html, URL).text
    assert (text.count("KEPT"), text.count("CLUTTER")) == (12, 0)


def shop_page(more, title="Kettle", kind="product"):
    head = f"<title>{title}</title><meta property=og:type content={kind}>"
    offer = "<h1>Kettle</h1><p class=price>$24.00</p><p class=stock>In stock</p>"
    return f"{head}<main><div class=product>{offer}<div class=description><p>{PROSE * 2}</div></div>{more}"


OPINION = "<p>OPINION is that it boils quickly, and the handle stays cool, so we use it every day.</p>" * 3


@pytest.mark.parametrize(
    "aside",
    [f"<div class=reviews>{OPINION}</div>", f"<div><h2>You may also like</h2><div>{OPINION}</div></div>"],
)
def test_a_product_keeps_its_offer_and_loses_what_stands_beside_it(aside):
    text = Content(shop_page(aside), URL).text
    assert text.startswith("Kettle\n\n$24.00\n\nIn stock\n\nGreen tea") and "OPINION" not in text


@pytest.mark.parametrize("head", [{"title": "Kettle review"}, {"kind": "article"}])
def test_a_review_of_a_product_keeps_the_review(head):
    assert Content(shop_page(f"<div class=review>{OPINION}</div>", **head), URL).text.count("OPINION")


CARD = (
    "<div class=tile><div><a href=/{0}>KEPT kettle, model {0}</a></div><div>${0}.50</div>"
    "<div><button>CONTROL</button></div><div><a href=/cart?{0}>Add CONTROL to cart</a></div></div>"
)
CARDS = f"<div class=tiles>{''.join(map(CARD.format, range(12)))}</div>"


def test_a_category_keeps_its_cards_below_a_banner_with_a_price():
    banner = "<div class=banner>Free shipping over $50</div>"
    text = Content(f"{banner}<main><h1>Kettles</h1><p>{PROSE}</p>{CARDS}</main>", URL).text
    assert (text.count("KEPT"), text.count(".50"), text.count("CONTROL")) == (12, 12, 0)


def test_a_shop_says_each_thing_once():
    price = "<span class=sr-only>Regular price</span><span class=sr-only>$30.00</span>"
    price += "<span aria-hidden=true>$30 00</span>"
    story = "It is made of steel, holds two litres, and switches itself off as soon as the water has boiled"
    cut, whole = (
        f"<p>{story}…",
        f"<p>{story}, or if it is empty. It was <b class=price>{price}</b>, and so on.",
    )
    more = f"<div class=description>{cut}{whole} <span class=sr-only>Not included:</span> a filter.</div>"
    text = Content(shop_page(more), URL).text
    assert text.count("made of steel") == 1 and "if it is empty" in text and "It was $30.00, and" in text
    assert "Not included: a filter" in text


def stating(*descriptions):
    products = [{"@type": "Product", "description": description} for description in descriptions]
    return f"<script type=application/ld+json>{json.dumps(products)}</script>"


STATED = "<b>STATED</b> spout pours without dripping; its lid locks firmly; descale monthly using vinegar."


@pytest.mark.parametrize(
    ("more", "exclude", "count"),
    [
        (stating(STATED), None, 1),
        (stating(STATED) + f"<div class=description><p>{STATED}</div>", None, 1),
        (stating(STATED) + f"<div class=own><p>{STATED}</div>", ".own", 0),
        (stating(STATED, f"Another {STATED}"), None, 0),
    ],
)
def test_a_description_that_only_a_script_would_show(more, exclude, count):
    markdown = Content(shop_page(more), URL, exclude=exclude).markdown
    assert (
        markdown.count("STATED spout") + markdown.count("STATED** spout") == count and "<b>" not in markdown
    )


def test_a_price_list_keeps_its_comparison():
    rows = "".join(f"<tr><td>Plan {n}<td>${n}0<td>Backups are KEPT for {n} weeks" for n in range(1, 4))
    html = f"<main><h1>Plans</h1><p>{PROSE}</p><div class=comparison><table>{rows}</table></div><p>{PROSE}"
    assert Content(html, URL).text.count("KEPT") == 3


def test_an_order_form_keeps_its_goods():
    goods = "".join(
        f"<div class=good><div>KEPT tea number {n}, {PROSE[:90]}</div><div>${n}.50</div></div>"
        for n in range(3)
    )
    html = f"<main><h1>Order</h1><p>{PROSE}</p><form>{goods}</form></main>"
    assert Content(html, URL).text.count("KEPT") == 3


def test_an_index_keeps_every_entry():
    entries = "".join(f"<li><a href=page{n}.html#term>KEPT {n}</a>" for n in range(150))
    main = f"<main><h1>Index</h1><p>{PROSE * 9}<ul>{entries}</ul></main>"
    html = f"<div class=sidebar><p>CLUTTER {PROSE * 9}</div>{main}"
    text = Content(html, URL).text
    assert (text.count("KEPT"), text.count("CLUTTER")) == (150, 0)


def test_a_page_without_a_template_keeps_its_short_blocks():
    blocks = "<details><summary>KEPT</summary><p>KEPT</p></details><p><a href=/x>KEPT</a></p><blockquote>KEPT"
    assert Content(f"<nav>{LINKS}</nav><main><h1>Harbour</h1>{ARTICLE}{blocks}", URL).text.count("KEPT") == 4


def test_a_page_that_is_only_menus_keeps_them():
    assert Content(f"<nav>{LINKS}</nav>" * 3, URL).text.count("MENU") == 9


def test_a_title_in_a_lower_heading_is_kept():
    html = NEWS.replace(" - The Gazette", "").replace("h1", "h2").replace("</h2>", f"</h2><ul>{TEASERS}</ul>")
    assert Content(html, URL).text.startswith("Harbour to reopen\n\n")


def manual(inside, outside=""):
    heading = "<h1>Brewing<a class=headerlink href=#brewing>¶</a></h1>"
    return f"<div class=top>{LINKS}</div><article>{heading}<p>{PROSE}</p>{inside}</article>{outside}"


def test_a_manual_loses_its_menus_but_not_a_sidebar_of_text():
    html = manual(f"<div class=sidebar><p>KEPT, a note</p></div><div class=pagination>{LINKS}</div>")
    assert Content(html, URL).text == f"Brewing\n\n{PROSE.strip()}\n\nKEPT, a note"


@pytest.mark.parametrize(
    "more", ["<h1>Pouring<a href=#p>¶</a></h1><p>KEPT {0}", "<p>KEPT {0}" + "<p>{0}" * 3]
)
def test_a_page_is_no_manual_if_its_content_goes_on_elsewhere(more):
    assert "KEPT" in Content(manual("", f"<article>{more.format(PROSE)}</article>"), URL).text


def test_a_manual_keeps_its_short_sections():
    sections = "".join(
        f"<section id={name}><h2>KEPT {name}<a href=#{name}>¶</a></h2>"
        f"<ul><li><a href=/{name}>KEPT</a></ul></section>"
        for name in ("cookies", "menu", "related")
    )
    html = f"<div class=sidebar><ul>{TEASERS}</ul></div><div><h1>Harbour</h1>{ARTICLE}{sections}</div>"
    text = Content(html, URL).text
    assert (text.count("KEPT"), text.count("CLUTTER")) == (6, 0)


@pytest.mark.parametrize(
    "banner",
    [
        "<div class=cmplz-cookiebanner><p>{}</p></div>",
        "<div id=onetrust-consent-sdk><p>{}</p><button>Settings</button></div>",
        "<div class=cookies>{} <a href=#>Accept</a></div>",
        "<div role=dialog><p>{}</p><button>Accept all</button></div>",
        "<div class=cc-window><p>{}</p><button>Got it</button></div>",
    ],
)
def test_a_cookie_banner_goes_even_if_it_is_most_of_the_page(banner):
    notice = "We and our partners store cookies on your device, to measure visits and show advertising. " * 3
    assert (
        Content(banner.format(notice) + "<h1>Hours</h1><p>Nine to five.</p>", URL).text
        == "Hours\n\nNine to five."
    )


@pytest.mark.parametrize("name", ["cookie-recipe", "has-cookie-bar", "w-node-b5343ad4"])
def test_a_name_alone_does_not_remove_content(name):
    assert PROSE.strip() in Content(f"<div class={name}>{STORY}</div><p>Tea house</p>", URL).text


@pytest.mark.parametrize(
    ("select", "exclude", "text"),
    [
        (None, "b", "one\n\nthree"),
        ("p", "main > :first-child", "three"),
        ("b", "main", ""),
        (None, "html", ""),
    ],
)
def test_exclude(select, exclude, text):
    content = Content("<main><p>one <b>two</b></p><p>three</p></main>", URL, select, exclude)
    assert content.text == content.markdown == text
    assert content.matched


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
    assert content.matched == bool(text)


@pytest.mark.parametrize("select", ["", "div >", "p::text", "//main", "a[href"])
def test_bad_selector(select):
    with pytest.raises(ValueError, match="must be a CSS selector for elements"):
        check_selector(select)


def test_a_selector_that_passes_the_check_selects():
    select = "main > div.post:has(h1), #text"
    check_selector(select)
    assert Content("<main><div class=post><h1>a</h1></div><p>b<p id=text>c", URL, select).text == "a\n\nc"


@pytest.mark.parametrize("html", ["", "\0", "<!-- x", "<frameset><frame src=a></frameset>"])
def test_page_without_content(html):
    content = Content(html, URL)
    assert (content.text, content.markdown) == ("", "")


@pytest.mark.parametrize("opening", ["<div>", "<ul><li>", "<blockquote>", "<table><tr><td>", "<b>"])
@pytest.mark.parametrize("select", [None, "*"])
def test_deep_nesting_loses_no_text(opening, select):
    content = Content(f"{opening}x" * 20_000, URL, select)
    assert content.text.count("x") == content.markdown.count("x") == 20_000


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<p><br>a<br><br><br>b<br>c</p><p><br>d", "a\n\nb  \nc\n\nd"),
        ("<blockquote>a<br><br>b</blockquote>", "> a\n>\n> b"),
        ("<pre>a \\\n\\\nb</pre>", "```\na \\\n\\\nb\n```"),
    ],
)
def test_a_break_on_an_empty_line_leaves_no_backslash(html, markdown):
    assert Content(html, URL, "body").markdown == markdown


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<ul><li>X<h3>a</h3>", "- \n  ### a"),
        ("<ol start=10><li>X<pre>a</pre>", "10. \n    ```\n    a\n    ```"),
        ("<blockquote><ul><li>X<h3>a</h3>", "> - \n>   ### a"),
        ("<ul><li>X<ul><li>X<h3>a</h3>", "- \n  - \n    ### a"),
        ("<ol><li>X</ol><p>a", "1. \n   \n\na"),
    ],
)
def test_a_list_item_that_opens_with_an_empty_block_keeps_what_follows(html, markdown):
    assert Content(html.replace("X", "<a href=/x><div></div></a>"), URL, "body").markdown == markdown


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<hr><hr><p>a<hr><div></div><hr><hr><p>b<hr><hr>", "a\n\n---\n\nb"),
        ("<p>---<p>---", "\\---\n\n\\---"),
        ("<pre>a\n\n---\n\n---\nb</pre>", "```\na\n\n---\n\n---\nb\n```"),
    ],
)
def test_a_rule_stands_only_between_two_things(html, markdown):
    assert Content(html, URL, "body").markdown == markdown


@pytest.mark.parametrize(
    "line", ["<h2>{}</h2>", "<ul><li>{}</ul>", "<li>{}</li>", "<blockquote>{}</blockquote>"]
)
@pytest.mark.parametrize("filling", ["", "<br>", "<img src=data:,>"])
def test_an_empty_line_leaves_only_a_gap(line, filling):
    content = Content(f"A{line.format(filling)}B", URL, "body")
    assert (content.text.split(), content.markdown) == (["A", "B"], "A\n\nB")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ul><li><p>a<li><img src=i.png><li><img src=i.png><p>b<p>c<li><img src=i.png>", "* a\n* b\n  c"),
        ("<ol><li><p>a<li><li><p>b", "1. a\n2. \n3. b"),
        ("<ul><li><ul><li><p>a", "* \n  * a"),
        ("<p>a<p>*", "a\n\n*"),
        ("<pre>a\n* \n  b</pre>", "a\n* \n  b"),
    ],
)
def test_text_has_a_marker_on_the_line_of_its_words(html, text):
    assert Content(html, URL, "body").text == text


@pytest.mark.parametrize(
    ("clutter", "between"),
    [
        ("<nav><a href=/>Home</a></nav>", "\n\n"),
        ("<!-- ad --><div class=advertisement><a href=/ad>Advertisement</a></div> <!-- end -->", "\n\n"),
        ("<div id=cookie-banner>We use cookies</div>", "\n\n"),
        ("<div class=x>One</div><span class=x><p>Two</p></span>", "\n\n"),
        ("<sup class=x>[1]</sup>", ""),
    ],
)
def test_only_a_block_that_is_taken_out_leaves_a_gap(clutter, between):
    words = "Green tea is steeped briefly, in water well below the boil, and then it is poured. " * 5
    html = f"<div>{LINKS}</div><article><h1>Tea</h1>{words}Before{clutter}After. {words}</article>"
    assert f"Before{between}After" in Content(html, URL, exclude=".x").markdown


def test_a_sentence_goes_on_after_a_block_that_is_taken_out():
    html = "<div>Green tea<div class=tip>A drink</div>is <b>steeped</b>.</div>"
    assert Content(html, URL, "body", ".tip").markdown == "Green tea is **steeped**."


def test_a_block_that_is_taken_out_of_code_leaves_its_lines_as_they_are():
    html = "<pre>x = 1\n<div class=n>2</div>y = 2\n<div class=n>3</div>Z = 3</pre>"
    assert Content(html, URL, "body", ".n").text == "x = 1\ny = 2\nZ = 3"


def test_the_words_round_a_headline_that_text_leaves_out_stay_apart():
    root = parse(f"Before<div {HEADLINE}><h1>Tea</h1></div>After", xhtml=False).select_one("body")
    assert to_text(root) == "Before\n\nAfter"


def test_the_words_round_a_shops_spoken_label_stay_apart():
    html = "<div class=price>Was<div class=sr-only>Old price</div>Now<p aria-hidden=true>Now</p>$5</div>"
    say_once(root := parse(html, xhtml=False).select_one("body"))
    assert to_text(root).split() == ["Was", "Now", "$5"]


def test_a_headline_that_holds_blocks_keeps_its_words():
    html = f"<div>{LINKS}</div><h1>Harbour API<span><pre> 1.0 </pre></span></h1>{ARTICLE}"
    assert Content(html, URL).markdown.startswith("# Harbour API")


def test_a_manual_with_dollar_signs_is_no_shop():
    uses = "".join(f"<p>Write ${n} for argument {n}.</p><pre>SELECT ${n}</pre>" for n in range(1, 8))
    html = f"<h2>Queries</h2><p>{PROSE * 2}</p><div>{uses}</div><div id=filters><p>KEPT {PROSE}</p></div>"
    assert "KEPT" in Content(html, URL).text


def test_an_article_loses_its_teasers_and_keeps_its_sources():
    story = (
        "<p class=text>The harbour was dredged in spring, and the larger boats have come back since. " * 12
    )
    lines = "<p>{}: <a href=/other>How the lighthouse keeper spent the long winter</a></p>"
    menu = "".join(f"<div class=box-{n}><a href=/{n}>Section {n}</a></div>" for n in range(40))
    page = f"<meta property=og:type content=article>{menu}<article><h1>Harbour</h1>{story}{lines}{story}"
    assert "lighthouse" not in Content(page.format("Read more"), URL).text
    assert "lighthouse" in Content(page.format("Our source for these figures is this report"), URL).text
