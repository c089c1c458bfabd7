"""A short chain of downloader middlewares for the larbin spider's links.

Most of Scrapy's own middlewares have nothing to do for such a request, and passing through them
takes a tenth of a crawl's time. They are left out only when the project has none of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from urllib.request import getproxies

from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.crawler import Crawler
from scrapy.http import Response

_PREFIX = "scrapy.downloadermiddlewares."
_ADD_HEADERS = {"defaultheaders", "useragent"}
# The spider follows redirects and strips credentials itself, and the handler knows the timeout.
_IDLE = {"downloadtimeout", "redirect", "uriuserinfo", "stats"} | _ADD_HEADERS


def are_all_known(components: Iterable[object]) -> bool:
    """Whether none of them is the project's own."""
    return all(type(component).__module__.startswith(("scrapy.", "larbinpack.")) for component in components)


def lean_chain(crawler: Crawler, counts: defaultdict[str, int]) -> DownloaderMiddlewareManager | None:
    full, spider, settings = crawler.engine.downloader.middleware, crawler.spider, crawler.settings
    kinds = [type(middleware).__module__.removeprefix(_PREFIX) for middleware in full.middlewares]
    handlers = settings.getdict("DOWNLOAD_HANDLERS")
    if not (
        are_all_known(full.middlewares)
        and all("larbinpack" in str(handlers.get(s)) for s in ("http", "https"))
    ):
        return None
    if any(
        hasattr(spider, name) for name in ("user_agent", "download_timeout", "http_user", "allowed_domains")
    ):
        return None
    idle = _IDLE | {"offsite"}
    idle |= set() if getproxies().keys() & {"http", "https"} else {"httpproxy"}
    idle |= set() if settings["HTTPAUTH_USER"] or settings["HTTPAUTH_PASS"] else {"httpauth"}
    model, kept = Request("data:,"), list[object]()
    for kind, middleware in zip(kinds, full.middlewares, strict=True):
        if kind in _ADD_HEADERS:
            middleware.process_request(model)  # type: ignore[attr-defined]
        if kind == "stats":
            kept.append(_Stats(counts))
        elif kind not in idle:
            kept.append(middleware)
    chain = DownloaderMiddlewareManager(_Headers(model), *kept, crawler=crawler)
    chain._count_response_size = full._count_response_size  # type: ignore[method-assign]
    return chain


class _Headers:
    def __init__(self, model: Request) -> None:
        self._headers = list(dict.items(model.headers))

    def process_request(self, request: Request) -> None:
        for name, values in self._headers:
            dict.setdefault(request.headers, name, values[:])


class _Stats:
    """DownloaderStats, less the rebuilding of each message to learn its length: bodies alone count."""

    def __init__(self, counts: defaultdict[str, int]) -> None:
        self._counts = counts

    def process_request(self, request: Request) -> None:
        self._counts["downloader/request_count"] += 1

    def process_response(self, request: Request, response: Response) -> Response:
        self._counts["downloader/response_count"] += 1
        self._counts[f"downloader/response_status_count/{response.status}"] += 1
        self._counts["downloader/response_bytes"] += len(response.body)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._counts["downloader/exception_count"] += 1
