"""The HTTP heads of WARC records. Archives get passed around, so they hold no secrets."""

from http.client import responses

from larbinpack.net.messages import Fields
from larbinpack.outputs.base import Capture
from larbinpack.urls.parse import split, without_credentials

# Any other header of a request may be a token of the user's.
_PUBLIC_IN_REQUESTS = (b"Accept", b"User-Agent", b"Referer", b"If-", b"Range")
_SECRET_IN_RESPONSES = (b"Set-Cookie", b"Authentication-Info", b"Authorization")
_FRAMING = (b"Content-Encoding", b"Content-Length", b"Transfer-Encoding")


def response_head(page: Capture, size: int, is_gzipped: bool) -> bytes:
    """Made to describe the body as it is stored."""
    response, left_out = page.fetched, (*_FRAMING, *_SECRET_IN_RESPONSES)
    headers = {name: values for name, values in response.headers.items() if not name.startswith(left_out)}
    headers |= {b"Content-Encoding": [b"gzip"] * is_gzipped, b"Content-Length": [b"%d" % size]}
    protocol = "HTTP/1.0" if response.version == "1.0" else "HTTP/1.1"
    return _head(f"{protocol} {response.status} {responses.get(response.status, 'Unknown')}", headers)


def request_head(page: Capture, sent: Fields) -> bytes:
    method = "GET"
    if through_scrapy := getattr(page.fetched.response, "request", None):
        method, sent = through_scrapy.method, sent | dict(through_scrapy.headers.items())
    origin, path = split(page.url) if "/" in page.url[8:] else (page.url, "/")
    headers = {b"Host": [without_credentials(origin).partition("//")[2].encode()]}
    headers |= {name: values for name, values in sent.items() if name.startswith(_PUBLIC_IN_REQUESTS)}
    return _head(f"{method} {path.partition('#')[0]} HTTP/1.1", headers)


def _head(first_line: str, headers: Fields) -> bytes:
    lines = [first_line.encode()]
    for name, values in headers.items():
        for value in values:
            line = b" ".join(value.splitlines())
            if name in (b"Location", b"Referer"):
                line = without_credentials(line.decode("latin-1")).encode("latin-1")
            lines.append(name + b": " + line)
    return b"\r\n".join([*lines, b"", b""])
