import pytest

from larbinpack.extract.document import Document, Wanted, read
from larbinpack.features.render.choice import LOOK_AGAIN_EVERY, PATIENCE, Look, RenderChoice, look_of

MENU = "<nav>" + "<a href=/a>Something in the menu</a>" * 40 + "</nav>"
PROSE = "<p>A paragraph that says enough to be worth reading, and then says a little more.</p>"
PLAIN, SHELL = Document("http://a.test/"), Document("http://a.test/", is_shell=True)


def page(content, script="<script src=/a.js></script>"):
    return f"<title>Title</title>{MENU}{content}<footer>All rights reserved</footer>{script}".encode()


@pytest.mark.parametrize(
    ("body", "look"),
    [
        (page('<div id="root"></div>'), Look.APP),
        (page(f"{PROSE * 5}<div class=a id=app>\n<!-- here -->\n</div>"), Look.APP),
        (page("<main><div><span>Loading…</span></div></main>"), Look.APP),
        (page("<app-root></app-root>"), Look.APP),
        (page('<h1>Shop</h1><ul id="products"></ul>'), Look.DOUBTFUL),
        (page("<h1>{{ name }}</h1>"), Look.DOUBTFUL),
        (page("<h1>Quotes</h1><script>for (q of data) document.write(q)</script>"), Look.DOUBTFUL),
        (page('<div id="root"></div>', script=""), Look.WHOLE),
        (page('<h1>Short</h1><div class="clear"></div>'), Look.WHOLE),
        (page(f'<div id="root">{PROSE}</div>'), Look.WHOLE),
        (page(f'{PROSE * 5}<div id="comments"></div>'), Look.WHOLE),
        (page(f'{PROSE * 20}<div id="app"></div>'), Look.WHOLE),
    ],
)
def test_look(body, look):
    assert look_of(body) is look


def test_a_section_in_which_rendering_adds_nothing_is_only_sampled():
    choice, body = RenderChoice(), page('<h1>Photo</h1><div id="advert"></div>')
    for number in range(PATIENCE):
        assert choice.needs_browser(f"http://a.test/photos/{number}", body, PLAIN)
        assert not choice.learn(f"http://a.test/photos/{number}", body, body)
    answers = [choice.needs_browser("http://a.test/photos/x", body, PLAIN) for _ in range(LOOK_AGAIN_EVERY)]
    assert answers.count(True) == 1
    assert choice.needs_browser("http://a.test/photos/x", body, SHELL)
    assert choice.needs_browser("http://a.test/shop/x", body, PLAIN)
    assert choice.needs_browser("http://b.test/photos/x", body, PLAIN)


def test_a_gain_sends_the_section_to_the_browser_until_that_stops_paying():
    choice, whole = RenderChoice(), page(PROSE * 20)
    assert choice.learn("http://a.test/shop/1", page("<div id=app></div>"), whole)
    assert not choice.needs_browser("http://a.test/blog/1", whole, PLAIN)
    for _ in range(PATIENCE):
        assert choice.needs_browser("http://a.test/shop/2", whole, PLAIN)
        assert not choice.learn("http://a.test/shop/2", whole, whole + b"<p>We use cookies.</p>")
    assert not choice.needs_browser("http://a.test/shop/2", whole, PLAIN)


@pytest.mark.parametrize("content", [PROSE * 20, PROSE * 20 + "<a href=/more>More</a>"])
def test_a_large_template_is_noticed_without_its_content_after_whole_pages(content):
    choice, style = RenderChoice(), f"<style>{'p { color: red }' * 2000}</style>"
    answers = []
    for inside in (content, content * 2, "", content):
        body = page(f"{style}<main>{inside}</main>")
        answers.append(
            choice.needs_browser("http://a.test/x", body, read("http://a.test/x", {}, body, Wanted()))
        )
    assert answers == [False, False, True, False]
