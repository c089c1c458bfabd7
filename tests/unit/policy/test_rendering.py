import pytest

from larbinpack.policy.rendering import LOOK_AGAIN_EVERY, PATIENCE, Look, RenderChoice, look_of

MENU = "<nav>" + "<a href=/a>Something in the menu</a>" * 40 + "</nav>"
PROSE = "<p>A paragraph that says enough to be worth reading, and then says a little more.</p>"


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
        assert choice.needs_browser(f"http://a.test/photos/{number}", body, False)
        assert not choice.learn(f"http://a.test/photos/{number}", body, body)
    answers = [choice.needs_browser("http://a.test/photos/x", body, False) for _ in range(LOOK_AGAIN_EVERY)]
    assert answers.count(True) == 1
    assert choice.needs_browser("http://a.test/photos/x", body, True)
    assert choice.needs_browser("http://a.test/shop/x", body, False)
    assert choice.needs_browser("http://b.test/photos/x", body, False)


def test_a_gain_sends_the_section_to_the_browser_until_that_stops_paying():
    choice, whole = RenderChoice(), page(PROSE * 20)
    assert choice.learn("http://a.test/shop/1", page("<div id=app></div>"), whole)
    assert not choice.needs_browser("http://a.test/blog/1", whole, False)
    for _ in range(PATIENCE):
        assert choice.needs_browser("http://a.test/shop/2", whole, False)
        assert not choice.learn("http://a.test/shop/2", whole, whole + b"<p>We use cookies.</p>")
    assert not choice.needs_browser("http://a.test/shop/2", whole, False)
