import gzip
import random
import zlib
from functools import partial
from itertools import islice

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.errors import FetchError, Reason
from larbinpack.net.codings import CODINGS, PIECE, decode, zstd

PACKERS = [
    (b"gzip", partial(gzip.compress, compresslevel=1)),
    (b"gzip", partial(zlib.compress, level=1)),
    (b"deflate", partial(zlib.compress, level=1)),
    (b"deflate", partial(zlib.compress, level=1, wbits=-15)),
    (b"br", partial(brotli.compress, quality=1)),
    (b"zstd", zstd.compress),
]
each_packer = pytest.mark.parametrize(("coding", "pack"), PACKERS)
PAGE = b"<!doctype html><title>A page</title>" + b"<p>Some words. " * 30


def unpack(body, coding):
    return b"".join(decode(body, coding))


@each_packer
def test_round_trip(coding, pack):
    noise = random.Random(1).randbytes(300_000)
    for body in (b"", b"x", PAGE, bytes(PIECE), bytes(2 * PIECE), noise + bytes(3 * PIECE) + noise):
        assert unpack(pack(body), coding) == body


@each_packer
def test_a_cut_stream_is_never_a_short_page(coding, pack):
    packed = pack(PAGE)
    for end in range(1, len(packed)):
        try:
            found = unpack(packed[:end], coding)
        except FetchError as error:
            assert error.reason is Reason.EARLY_STOP
        else:
            assert found == PAGE and end >= len(packed) - 8  # only the checksum is cut


@each_packer
def test_a_bomb_comes_in_small_pieces(coding, pack):
    sizes = [len(piece) for piece in islice(decode(pack(bytes(20 << 20)), coding), 10)]
    assert len(sizes) == 10 and max(sizes) <= PIECE


@pytest.mark.parametrize(("coding", "pack"), [PACKERS[0], PACKERS[-1]])
def test_every_member_is_read_and_padding_is_not(coding, pack):
    members = [PAGE, b"", bytes(2 * PIECE), random.Random(1).randbytes(200_000), PAGE]
    packed = b"".join(map(pack, members))
    assert unpack(packed + b"\n<!-- cached -->", coding) == b"".join(members)
    with pytest.raises(FetchError, match="cut short"):
        unpack(packed[:-20], coding)


@pytest.mark.parametrize(
    "members", [(b"aa", b"bb"), (b"aa", b"aa"), (b"a", b"bbb"), (b"aaa", b"b"), (b"a", b"")]
)
def test_the_last_members_size_is_not_taken_for_the_whole(members):
    assert unpack(b"".join(map(gzip.compress, members)), b"gzip") == b"".join(members)


def test_a_wrong_checksum_and_endless_members_are_refused():
    with pytest.raises(FetchError, match="cannot be decompressed"):
        unpack(gzip.compress(PAGE)[:-8] + bytes(8), b"gzip")
    with pytest.raises(FetchError, match="too_costly"):
        unpack(gzip.compress(b"") * 100_001, b"gzip")


@pytest.mark.parametrize("coding", CODINGS)
def test_a_false_label_is_seen_through(coding):
    assert unpack(PAGE, coding) == unpack(gzip.compress(PAGE), coding) == PAGE


@given(st.sampled_from(PACKERS), st.integers(0, 80), st.binary(min_size=1, max_size=30))
def test_damage_gives_bytes_or_a_named_error(packer, at, damage):
    coding, pack = packer
    try:
        assert isinstance(unpack(pack(PAGE)[:at] + damage + pack(PAGE)[at + 1 :], coding), bytes)
    except FetchError as error:
        assert error.reason == "early_stop"
