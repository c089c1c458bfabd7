"""Markdown in pieces."""

from hypothesis import given, settings
from hypothesis import strategies as st

from larbinpack.extract.chunks import chunks_of

URL = "https://site.test/page"


def texts(markdown, size):
    return [chunk["text"] for chunk in chunks_of(markdown, size, URL, {})]


def test_each_piece_of_code_has_its_fence():
    pieces = texts("```sh\n" + "# not a heading\n" * 30 + "```", 100)
    assert len(pieces) > 4 and all(each.startswith("```sh\n") and each.endswith("\n```") for each in pieces)


def test_each_piece_of_a_table_has_its_header():
    head = "| Tea | Price |\n| --- | --- |\n"
    pieces = texts(head + "| green | 4 |\n" * 30, 100)
    assert all(piece.startswith(head) for piece in pieces) and "".join(pieces).count("green") == 30


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sampled_from(["tea ", "Hot. ", "\n", "\n\n", "\n\n## Kinds\n\n", "x" * 70])),
    st.integers(50, 200),
)
def test_no_piece_is_too_long_and_no_word_is_lost(parts, size):
    pieces = texts(markdown := "".join(parts), size)
    assert all(len(piece) <= size for piece in pieces)
    assert "".join("".join(pieces).split()).replace("##Kinds", "") == "".join(markdown.split()).replace(
        "##Kinds", ""
    )
