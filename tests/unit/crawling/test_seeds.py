import gzip

import pytest

from larbinpack.crawling.seeds.sources import Source, parse_seed, split_inline
from larbinpack.errors import JobError

BOTH = ["https://a.com/", "https://b.org/"]


def read(tmp_path, content, name="seeds.csv", **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(Source(str(tmp_path / name), **columns).rows())


@pytest.mark.parametrize(
    "content",
    [
        "a.com\nb.org",
        "\ufeff# ours\r\n\r\n  A.COM  # first\r\nHTTPS://B.ORG\r\n",
        "a.com\rb.org\r",
        'Website\n"a.com"\n"b.org"\n',
        "1,a.com\n2,b.org\n",
        "rank;domain\n1;a.com\n;\n2;b.org\n",
        "Customers, 2026\n\nName\tMail\tSite\nA, Inc.\tx@a.com\ta.com\nB\ty@b.org\tb.org\n",
        'sep=,\nname,home page\n"A, ""the"" firm\nof old",a.com\nB.Smith,b.org\n',
        "Firma;Adresse\nA;a.com\nB;b.org\n",
        "https://a.com/,A\nhttps://b.org/,B\n",
        "#N/A,a.com\n# 2,old.net\n3,b.org\n",
        "#,url\n#1,a.com\n#2,b.org\n",
        "name\turl\nA\ta.com\nB\tb.org\n".encode("utf-16"),
        "name;url\nCafé Zoë;a.com\nB;b.org\n".encode("cp1252"),
        gzip.compress(b"1,a.com\n2,b.org\n", mtime=0),
    ],
)
@pytest.mark.parametrize("name", ["seeds.csv", "seeds.txt"])
def test_files_as_people_save_them(tmp_path, content, name):
    assert [parse_seed(row.text).url for row in read(tmp_path, content, name)] == BOTH


def test_commas_in_urls(tmp_path):
    urls = ["http://a.com/map/1,2", "http://a.com/?ids=3,4"]
    assert [row.text for row in read(tmp_path, "\n".join(urls), "seeds.txt")] == urls
    assert list(split_inline(",".join(urls) + " b.org,c.org/, d.org")) == [*urls, "b.org", "c.org/", "d.org"]


def test_ids_stay_text_and_bad_rows_keep_their_lines(tmp_path):
    rows = read(tmp_path, "Title\nID,Website\n001,\n002,n/a\n\n003,a.com\n", id_column="id")
    assert rows == [(3, "", "001"), (4, "n/a", "002"), (6, "a.com", "003")]


def test_a_column_can_be_named_or_numbered(tmp_path):
    table = "old,new\na.com,b.org\n"
    assert (
        read(tmp_path, table, url_column="NEW")
        == read(tmp_path, table, url_column="2")
        == [(2, "b.org", None)]
    )


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("old,new\na.com,b.org\n", {}, "columns old and new"),
        ("id,url\n1,a.com\n", {"id_column": "key"}, "no column 'key': its columns are id, url"),
        ("", {}, "no http"),
        (b"PK\3\4...", {}, "save the sheet as CSV"),
        (gzip.compress(b"a.com\n" * 100, mtime=0)[:-12], {}, "cannot read"),
        ("x" * 200_000, {}, "a line of over"),
        ('name,url\nA,a.com\n"B,b.org\nC,c.org\n', {}, "line 3: a quote is never closed"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, content, columns, message):
    with pytest.raises(JobError, match=message):
        read(tmp_path, content, **columns)


@pytest.mark.parametrize(
    "text", ["ftp://a.com/", "me@a.com", "3.14", "a com", "http://", "http://a.com/ http://b.org/"]
)
def test_what_is_no_seed(text):
    assert parse_seed(text) is None
