"""The parsers of robots.txt and seed tables, on generated input."""

import csv
import io
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from larbinpack.crawling.seeds.sources import Source
from larbinpack.errors import JobError
from larbinpack.frontier import robots

US = frozenset({"larbinpack"})
ROBOTS_PIECES = [
    *(b"User-agent: *\n", b"user-agent:larbinpack", b"Disallow:", b"Allow: /", b"Crawl-delay: ", b"Sitemap:"),
    *(b"\n", b"\r", b"*", b"$", b"%", b"%2f", b"#", b"nan", b"-1", b"1e999", b"\xef\xbb\xbf", b"\xff\xfe"),
]


@given(st.lists(st.sampled_from(ROBOTS_PIECES) | st.binary(max_size=4), max_size=30), st.text(max_size=9))
def test_any_robots_txt_gives_rules(pieces, path):
    rules = robots.parse(b"".join(pieces), US)
    assert 0 <= rules.delay <= robots.MAX_CRAWL_DELAY
    assert rules.forbidding("/" + path) in [None, *(pattern for pattern, _ in rules.patterns)]


PATTERNS = st.from_regex(r"/(?:[ab/]\*?){0,4}\$?", fullmatch=True)


@given(st.lists(st.tuples(PATTERNS, st.booleans()), max_size=6), st.text("ab/", max_size=6).map("/".__add__))
def test_the_longest_match_decides(rules, path):
    body = "User-agent: *\n" + "".join(f"{'A' if allows else 'Disa'}llow: {rule}\n" for rule, allows in rules)
    matching = [(len(rule), allows) for rule, allows in rules if re.match(rule.replace("*", ".*"), path)]
    is_allowed = max(matching, default=(0, True))[1]
    assert (robots.parse(body.encode(), US).forbidding(path) is None) == is_allowed


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("seeds") / "seeds.csv"


NAMES = st.text("ab é,;\t|\"'\n", max_size=8).map(lambda name: f"x{name}y")
SEEDS = st.sampled_from(["a.test", "http://b.test/", "https://c.test/x,y;z?q=1", "www.d.test/path"])


@given(
    rows=st.lists(st.tuples(NAMES, SEEDS), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_is_read_back_as_written(file, rows, delimiter, quoting, encoding):
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        [("Name", "Website"), *rows]
    )
    file.write_bytes(text.getvalue().encode(encoding))
    assert [(row.id, row.text) for row in Source(str(file), id_column="name").rows()] == rows


TABLE_PIECES = [
    b"http://a.test/",
    b"b.test",
    b"url",
    b"id",
    b",",
    b";",
    b"\t",
    b'"',
    b"\n",
    b"\r",
    b"#",
    b"\0",
]


@given(
    pieces=st.lists(st.sampled_from(TABLE_PIECES) | st.binary(max_size=3), max_size=25),
    id_column=st.sampled_from([None, "id", "2"]),
)
def test_any_file_gives_seeds_or_a_named_error(file, pieces, id_column):
    file.write_bytes(b"".join(pieces))
    with suppress(JobError):
        assert list(Source(str(file), id_column=id_column).rows())
