"""The HTTP heads of WARC records. Archives get passed around, so they hold no secrets."""

from __future__ import annotations

from http.client import responses
from typing import Any

from warcio.statusandheaders import StatusAndHeaders

from larbinpack.net.messages import Fields
from larbinpack.outputs.base import Capture
from larbinpack.urls.parse import split, without_credentials

# Any other header of a request may be a token of the user's.
_PUBLIC_IN_REQUESTS = (b"Accept", b"User-Agent", b"Referer", b"If-", b"Range")
_SECRET_IN_RESPONSES = (b"Set-Cookie", b"Authentication-Info", b"Authorization")
_FRAMING = (b"Content-Encoding", b"Content-Length", b"Transfer-Encoding")


class HttpHead(StatusAndHeaders):  # type: ignore[misc]
    def to_ascii_bytes(self, filter_func: Any = None) -> Any:
        """Keep the server's bytes, which warcio would percent-encode."""
        return self.to_bytes(filter_func, "latin-1")


def response_head(page: Capture, size: int, is_gzipped: bool) -> HttpHead:
    """Made to describe the body as it is stored."""
    response = page.fetched
    left_out = (*_FRAMING, *_SECRET_IN_RESPONSES)
    lines = _lines(
        {name: values for name, values in response.headers.items() if not name.startswith(left_out)}
    )
    lines += [("Content-Encoding", "gzip")] * is_gzipped + [("Content-Length", str(size))]
    status = f"{response.status} {responses.get(response.status, 'Unknown')}"
    protocol = "HTTP/1.0" if response.version == "1.0" else "HTTP/1.1"
    return HttpHead(status, lines, protocol)


def request_head(page: Capture, sent: Fields) -> HttpHead:
    method = "GET"
    if through_scrapy := getattr(page.fetched.response, "request", None):
        method, sent = through_scrapy.method, sent | dict(through_scrapy.headers.items())
    origin, path = split(page.url) if "/" in page.url[8:] else (page.url, "/")
    lines = _lines({name: values for name, values in sent.items() if name.startswith(_PUBLIC_IN_REQUESTS)})
    host = ("Host", without_credentials(origin).partition("//")[2])
    return HttpHead(f"{path.partition('#')[0]} HTTP/1.1", [host, *lines], method)


def _lines(headers: Fields) -> list[tuple[str, str]]:
    def text(name: bytes, value: bytes) -> str:
        line = b" ".join(value.splitlines()).decode("latin-1")
        return without_credentials(line) if name in (b"Location", b"Referer") else line

    return [
        (name.decode("latin-1"), text(name, value)) for name, values in headers.items() for value in values
    ]
