import json

import pytest

from larbinpack.errors import JobError
from larbinpack.net.cookies import Jar, after, header
from larbinpack.net.messages import Fetched


def setting(url, *lines):
    return Fetched(url, 302, {b"Set-Cookie": list(lines)})


@pytest.mark.parametrize(
    ("source", "line", "sent_to", "kept_from"),
    [
        ("http://a.test/", b"k=v", "https://a.test:8/x", "http://www.a.test/"),
        ("http://a.test/d/page", b"k=v", "http://a.test/d/x", "http://a.test/"),
        ("http://a.test/", b"k=v; Path=/d", "http://a.test/d", "http://a.test/dx"),
        ("https://a.test/", b"k=v; Secure; HttpOnly; Version=1", "https://a.test/", "http://a.test/"),
        ("http://w.a.test/", b"k=v; Domain=A.test", "http://a.test/", "http://ba.test/"),
        ("http://a.test/", b"k=v; Domain=a.test", "http://x.y.a.test/", "http://b.test/"),
        ("http://a.test/", b"k=v; Max-Age=99; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "http://a.test/", None),
        ("http://a.test/", b"k=v; Expires=nonsense", "http://a.test/", None),
        ("http://a.test/", b'k="caf\xe9 \xc3\xa0,=1"', "http://a.test/", None),
        ("http://a.test/", b"k=\xc3\xa0", "http://a.test/", None),
        ("http://localhost:8/", b"k=v; Domain=localhost", "http://localhost/", "http://a.localhost/"),
        ("http://printer.local/", b"k=v", "http://printer.local/", "http://printer/"),
        ("http://[::1]:8/", b"k=v", "http://[::1]/", "http://[::2]/"),
        ("http://127.0.0.1/", b"k=v; Domain=127.0.0.1", "http://127.0.0.1/", "http://127.1.0.1/"),
        ("http://a.test/", b"k=v; Domain=b.test", None, "http://b.test/"),
        ("http://a.co.uk/", b"k=v; Domain=co.uk", None, "http://b.co.uk/"),
        ("http://a.github.io/", b"k=v; Domain=github.io", None, "http://a.github.io/"),
        ("http://a.test/", b"k=v; Max-Age=0", None, "http://a.test/"),
        ("http://a.test/", b"k=v\rX-Evil: 1", None, "http://a.test/"),
    ],
)
def test_where_a_cookie_goes(source, line, sent_to, kept_from):
    cookies = json.loads(json.dumps(after([], setting(source, line))))
    if sent_to:
        assert header(cookies, sent_to) == line.partition(b";")[0]
    if kept_from:
        assert header(cookies, kept_from) is None


def test_a_chain_replaces_deletes_and_is_bounded():
    url = "http://a.test/"
    cookies = after([], setting(url, b"a=1", b"b=1"))
    cookies = after(cookies, setting(url, b"a=2", b"b=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"))
    assert header(cookies, url) == b"a=2"
    cookies = after(cookies, setting(url, *(b"z%d=1" % n for n in range(1000))))
    cookies = after(cookies, setting(url, b"new=1"))
    assert len(cookies) == 30 and b"new=1" in header(cookies, url)


def test_the_released_form_is_read():
    cookies = [
        [".a.test", "http", "a", "€"],
        ["w.a.test", "https", "b", "2"],
        ["localhost", "http", "c", "3"],
    ]
    for each in (cookies, after(cookies, setting("http://b.test/", b"k=v"))):
        assert set(header(each, "https://w.a.test/x").decode().split("; ")) == {"a=€", "b=2"}
        assert header(each, "http://w.a.test/") == "a=€".encode()
        assert header(each, "http://localhost:8/") == b"c=3"


def test_a_file_is_loaded_and_its_cookies_can_be_replaced(tmp_path):
    lines = [
        "\ufeff#HttpOnly_.a.test\tTRUE\t/\tTRUE\t0\tlogin\tx y",
        "# a comment",
        "",
        "a.test\tFALSE\t/only\tFALSE\t4102444800.5\tempty",
        "a.test\tTRUE\t/\tFALSE\t1\told\t1",
        "localhost:8000\tFALSE\t/\tFALSE\t\tlocal\t1",
    ]
    (tmp_path / "cookies.txt").write_bytes("\r\n".join(lines).encode())
    jar = Jar()
    jar.load(tmp_path / "cookies.txt")
    assert jar.header("https://www.a.test/only") == b"login=x y"
    assert jar.header("http://a.test/only") == b"empty="
    assert jar.header("http://localhost:8000/") == b"local=1"
    jar.update(setting("https://a.test/", b"login=new; Domain=a.test"))
    assert jar.header("https://a.test/") == b"login=new"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "cannot read"),
        ("# Netscape HTTP Cookie File\n", "holds no cookies"),
        ('\n[{"name": "a", "value": "hunter2"}]', "line 2 of"),
        ("a.test\tTRUE\t/\tFALSE\t1\ta\thunter2", "has expired"),
    ],
)
def test_a_bad_file_is_named_and_its_secrets_are_not(tmp_path, text, words):
    if text:
        (tmp_path / "cookies.txt").write_text(text)
    with pytest.raises(JobError, match=words) as caught:
        Jar().load(tmp_path / "cookies.txt")
    assert "hunter2" not in str(caught.value)
