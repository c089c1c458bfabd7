"""Heads and bodies, generated and cut at any place."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from larbinpack.net.framing import Garbled, HeadParser, body_after

SCRAPS = st.sampled_from(
    b"HTTP/1.1 200 OK\r\n|HTTP/1.1 100 -\r\n\r\n|\r\n|\n|\r| |\t|:|,|;|0|2|-1|ff|0x2|\xb2|\0|hi|0\r\n\r\n"
    b"|Content-Length: |Transfer-Encoding: chunked\r\n|Connection: close\r\n|2\r\nhi\r\n".split(b"|")
) | st.sampled_from([b"9" * 5000, b"\r\n\r\n"])
STARTS = st.sampled_from([b"", b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 200\nTransfer-Encoding: chunked\n\n"])
CUTS = st.lists(st.integers(0, 200), max_size=20)


def read(message, cuts=()):
    """The head, the body so far, and whether it is whole."""
    parser, head, body, parts = HeadParser(), None, None, []
    for start, end in pairwise([0, *sorted(cuts), len(message)]):
        data = message[start:end]
        if not head and (found := parser.feed(data)):
            head, data = found
            body = body_after(head, "GET")
        if body and not body.is_whole:
            parts.append(body.feed(data))
    return head, b"".join(parts), bool(body and body.is_whole)


@settings(max_examples=400)
@given(STARTS, st.lists(SCRAPS | st.binary(max_size=4), max_size=25), CUTS)
def test_any_bytes_give_the_same_result_or_a_named_error_however_they_are_cut(start, scraps, cuts):
    def outcome(cuts):
        try:
            return read(start + b"".join(scraps), cuts)
        except Garbled:
            return "garbled"

    assert outcome(cuts) == outcome(())


@given(
    st.lists(st.binary(min_size=1, max_size=40), max_size=6),
    st.sampled_from([b"\r\n", b"\n"]),
    st.sampled_from([b"%x", b"%04X", b"%x ; a=b", b'%x;a="\xe9"']),
    st.booleans(),
    CUTS,
    st.data(),
)
def test_a_body_comes_back_whole_and_a_cut_one_never_does(chunks, newline, size, is_chunked, cuts, data):
    whole = b"".join(chunks)
    if is_chunked:
        lines = [line for chunk in chunks for line in (size % len(chunk), chunk)]
        lines = [b"Transfer-Encoding: Chunked", b"Content-Length: 1", b"", *lines, b"0", b"A: b", b"", b""]
    else:
        lines = [b"content-length:%d" % len(whole), b"", whole]
    message = newline.join([b"HTTP/1.1 200 OK", *lines])
    assert read(message, cuts)[1:] == (whole, True)
    _, part, is_whole = read(message[: data.draw(st.integers(0, len(message) - 1))], cuts)
    assert whole.startswith(part) and not is_whole
