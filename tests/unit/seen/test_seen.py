import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.seen import classic, table
from larbinpack.seen.table import BitTable
from larbinpack.urls.key import hash128

LARBIN = json.loads((Path(__file__).parent / "data" / "larbin-hashes.json").read_text())


def key(n):
    return hash128(str(n).encode())


def store(logs, changes):
    for name, data in changes:
        if data is None:
            logs.pop(name, None)
        else:
            logs.setdefault(name, []).append(data)


def test_classic_url_codes_are_larbins():
    for url, code in LARBIN["urls"]:
        assert (classic.parse_url(url.encode()) and classic.url_code(url)) == code, url


def test_classic_content_codes_are_larbins():
    for document, code in LARBIN["documents"]:
        assert classic.content_code(document.encode()) == code, document


def test_the_classic_table_has_larbins_layout():
    bits, logs = classic.ClassicTable("urls", {}), {}
    assert bits.add(8 * 5 + 2) and not bits.add(8 * 5 + 2)
    assert len(bits.bits) == 8_000_000 and bits.bits[5] == 0b100
    store(logs, bits.changes())
    assert classic.ClassicTable("urls", logs).bits == bits.bits


def test_stored_keys_and_bits_keep_their_meaning():
    """If this fails, a library has changed what jobs have stored."""
    assert key(1) == 126592893172767965012656867711339000152
    bits, logs = BitTable("t", {}, 2), {}
    bits.add(key(1))
    bits.add(key(2))
    store(logs, bits.changes())
    assert logs == {"t.bits.0": [bytes.fromhex("21000000000000000a9c4a92c9ff962d78492f61")]}


@given(st.lists(st.integers(0, 60), max_size=12), st.randoms(use_true_random=False))
def test_a_table_reloaded_at_any_commit_holds_what_was_committed(batches, rng):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "SLICE_BYTES", 32)  # so that a reload can fall inside a snapshot
        bits, logs, count = BitTable("t", {}, 16), {}, 0
        for size in batches:
            assert all(bits.add(key(n)) for n in range(count, count + size))
            count += size
            store(logs, bits.changes())
            if rng.random() < 0.5:
                bits = BitTable("t", logs, 16)
            assert len(bits) == count and key(count) not in bits
            assert not any(bits.add(key(n)) for n in range(count))


def test_a_full_stage_replaces_its_journal():
    bits, logs = BitTable("t", {}, 100), {}
    for n in range(150):
        bits.add(key(n))
    store(logs, bits.changes())
    assert sorted(logs) == ["t.bits.0", "t.keys.1"]


def test_a_growing_table_stays_small_and_drops_nothing():
    bits, rng = BitTable("t", {}, 1000), random.Random(1)
    for n in range(1, 100_001):
        assert bits.add(rng.getrandbits(128) - (1 << 127))
        if n >= 5000 and n % 500 == 0:
            assert bits.size_in_bytes <= 12 * n
    assert 0 < bits.expected_wrong_drops < 1e-9 * len(bits)
