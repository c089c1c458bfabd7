"""A short cut through the downloader middlewares, for the larbin spider's links.

For a link that is answered with a plain 200, most of Scrapy's own middlewares have nothing to do, and
passing through them takes a tenth of a crawl's time. Any other answer still goes through them all.
There is no short cut if the project has a middleware of its own, or has put one of Scrapy's to use.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self
from urllib.request import getproxies

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.http import Response

from larbinpack.components.client.download import html_response

QUICK_TO_UNPACK = 256 << 10
_CODINGS = ([b"gzip"], [b"br"], [b"zstd"], [b"deflate"])
_ADD_HEADERS = {"DefaultHeadersMiddleware", "UserAgentMiddleware", "HttpCompressionMiddleware"}
_OURS = {"RobotsMiddleware", "PolitenessMiddleware"}
# The spider follows redirects and strips credentials itself, and our handler knows the timeout.
_IDLE = {
    *("DownloadTimeoutMiddleware", "HttpAuthMiddleware", "HttpProxyMiddleware", "MetaRefreshMiddleware"),
    *(
        "OffsiteMiddleware",
        "RedirectMiddleware",
        "RetryMiddleware",
        "UriUserInfoMiddleware",
        "DownloaderStats",
    ),
}


def are_all_known(components: Iterable[object]) -> bool:
    """Whether none of them is the project's own."""
    return all(type(component).__module__.startswith(("scrapy.", "larbinpack.")) for component in components)


class ShortCut:
    def __init__(self, crawler: Crawler, counts: defaultdict[str, int]) -> None:
        self._chain, self._counts = crawler.engine.downloader.middleware, counts
        named: dict[str, Any] = {type(each).__name__: each for each in self._chain.middlewares}
        model = Request("data:,")
        for name, middleware in named.items():
            if name in _ADD_HEADERS:
                middleware.process_request(model)
        self._headers = list(dict.items(model.headers))
        self._ours = [middleware for name, middleware in named.items() if name in _OURS]
        self._unpacks = "HttpCompressionMiddleware" in named
        self._max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._gate = named["PolitenessMiddleware"]

    @classmethod
    def if_possible(cls, crawler: Crawler, counts: defaultdict[str, int]) -> Self | None:
        middlewares, settings = crawler.engine.downloader.middleware.middlewares, crawler.settings
        handlers = [str(settings.getdict("DOWNLOAD_HANDLERS").get(scheme)) for scheme in ("http", "https")]
        in_use = (
            settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"],
            "200" in map(str, settings.getlist("RETRY_HTTP_CODES")),
            settings.getbool("HTTPPROXY_ENABLED") and getproxies().keys() & {"http", "https"},
            *(hasattr(crawler.spider, name) for name in ("download_timeout", "http_user", "allowed_domains")),
        )
        names = {type(middleware).__name__ for middleware in middlewares}
        is_plain = are_all_known(middlewares) and names <= _ADD_HEADERS | _OURS | _IDLE and not any(in_use)
        return cls(crawler, counts) if is_plain and all("larbinpack" in each for each in handlers) else None

    async def download_async(
        self, transfer: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response | Request:
        chain, counts, headers = self._chain, self._counts, request.headers
        for name, values in self._headers:
            dict.setdefault(headers, name, values[:])
        try:
            for middleware in self._ours:
                await middleware.process_request(request)
            counts["downloader/request_count"] += 1
            response = await transfer(request)
        except Exception as error:
            result, _ = await chain._process_exception(error, request)
            return await chain._process_response(result, request)
        page = self._plain_page(response) if response.status == 200 else None
        chain._count_response_size(page or response, request)
        if page is None:
            return await chain._process_response(response, request)
        self._gate.process_response(request, response)
        counts["downloader/response_count"] += 1
        counts["downloader/response_status_count/200"] += 1
        counts["downloader/response_bytes"] += len(response.body)
        return page

    def _plain_page(self, response: Response) -> Response | None:
        """The response, decompressed if that is quick and goes well. Scrapy would hand it to a thread."""
        headers = response.headers
        if not (codings := dict.get(headers, b"Content-Encoding")):
            return response
        kind = dict.get(headers, b"Content-Type", [b""])[-1].decode("latin-1").lower()
        is_usual = (
            codings in _CODINGS and kind.startswith("text/html") and len(response.body) < QUICK_TO_UNPACK
        )
        if not (is_usual and self._unpacks):
            return None
        try:
            body = HttpCompressionMiddleware._decode(response.body, codings[0], self._max_size)
        except Exception:
            return None
        page = html_response(response.url, 200, kind, body)
        del headers[b"Content-Encoding"]
        page.headers, page.flags, page.protocol = headers, response.flags, response.protocol
        page.certificate, page.ip_address = response.certificate, response.ip_address
        return page
