import random
from zlib import crc32

import pytest

from larbinpack.seen.near import Sketch


def words(seed, count, alphabet="abcdefghijklmnopqrstuvwxyz", length=5):
    rng = random.Random(seed)
    return ["".join(rng.choices(alphabet, k=length)) for _ in range(count)]


def prose(seed, count):
    return " ".join(words(seed, count))


def links(seed, count):
    return "".join(f"<li><a href=/{word}>{word}</a>" for word in words(seed, count))


def page(body, title="Tea", heading="Tea"):
    return Sketch.of(f"<title>{title}</title><h1>{heading}</h1>{body}")


def found(first, second):
    return bool(set(first.bands("site")) & set(second.bands("site"))) and first.resembles(second)


STORY = f"<p>{prose('story', 300)}</p>"


@pytest.mark.parametrize(
    "changing",
    [
        lambda n: f"<p>Updated {n} May 202{n}</p>",
        lambda n: f"<div><a href=https://ads.test/{n}>Buy {n}</a> {prose(n, 40)}</div>",
        lambda n: f"<div class=ad>{prose(n, 200)}</div>",
        lambda n: f"<aside>{prose(n, 200)}</aside><script>{prose(n, 200)}</script>",
    ],
    ids=["date", "linked advert", "named advert", "template"],
)
def test_copy_is_found(changing):
    assert found(page(STORY + changing(1)), page(STORY + changing(2)))


@pytest.mark.parametrize(
    ("first", "last", "length", "space"),
    [("a", "z", 5, " "), ("а", "я", 5, " "), ("一", "俿", 2, ""), ("ぁ", "ん", 3, ""), ("ก", "ฮ", 4, "")],
    ids=["Latin", "Cyrillic", "Chinese", "kana", "Thai"],
)
def test_any_script(first, last, length, space):
    alphabet = [chr(code) for code in range(ord(first), ord(last) + 1)]
    original, other = words(1, 1000, alphabet, length), words(2, 1000, alphabet, length)
    edited = original.copy()
    edited[::50] = words(3, 20, alphabet, length + 1)
    assert found(page(space.join(original)), page(space.join(edited)))
    assert not page(space.join(original)).resembles(page(space.join(other)))


@pytest.mark.parametrize(
    "distinct",
    [
        lambda n: page(f"<nav>{prose(0, 2000)}</nav>{prose(n, 60)}"),
        lambda n: page(f"<div>{links(0, 2000)}</div>{prose(n, 60)}"),
        lambda n: page(f"{STORY}<ul>{links(n, 10)}</ul>"),
        lambda n: page(f"<p>{prose(n, 12)}</p><p>{prose(0, 60)}</p>"),
        lambda n: page(STORY, title=f"Kettle {n} l - Shop", heading=f"Kettle {n} l"),
    ],
    ids=["template", "unnamed menu", "listing", "short product", "product variant"],
)
def test_distinct_pages_do_not_match(distinct):
    assert not distinct(1).resembles(distinct(2))


def test_one_changed_name_is_still_a_copy():
    assert found(page(STORY), page(STORY, title="Tea (2 new messages)"))
    assert found(page(STORY), page(STORY, heading="Teas"))


@pytest.mark.parametrize(
    "html",
    [
        "",
        "<frameset><frame src=a></frameset>",
        f"<nav>{prose(0, 500)}</nav><h1>Gallery</h1><img src=1.jpg>",
        links(0, 500),
        "again " * 500,
    ],
    ids=["empty", "frames", "gallery", "links", "one word"],
)
def test_too_little_text_has_no_sketch(html):
    assert Sketch.of(html) is None


def test_sites_share_no_band():
    sketch = page(STORY)
    assert not set(sketch.bands("a.test")) & set(sketch.bands("b.test"))


def test_deep_nesting_and_lone_surrogates():
    assert found(page(STORY), page("<div>" * 50_000 + STORY + "\ud800"))


def test_encoding_round_trip():
    sketch = page(STORY + links(0, 50))
    assert Sketch.decode(sketch.encode()) == sketch


@pytest.mark.parametrize("encoded", ["", "not base64!", "AQID", "A" * 24])
def test_decode_refuses_other_data(encoded):
    with pytest.raises(ValueError):
        Sketch.decode(encoded)


def test_stored_form_does_not_drift():
    """Stored jobs hold these values: if they must change, so must the format number."""
    sketch = page(" ".join(f"word{n}" for n in range(200)) + " 绿茶 <a href=/>Home</a>")
    assert sketch.bands("site")[0] == "43ab5afca2bb5435"
    assert crc32(sketch.encode().encode()) == 677051846
