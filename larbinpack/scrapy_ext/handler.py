"""Download the larbin spider's links with our client when they pass through Scrapy's middlewares."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response
from scrapy.utils.misc import build_from_crawler, load_object

from larbinpack.net.messages import Fields
from larbinpack.scrapy_ext.messages import LINK, response_of
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.settings import bind_address


class DownloadHandler:
    lazy = False

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def download_request(self, request: Request) -> Response:
        meta = request.meta
        if (download := meta.get(LINK)) is None:
            response: Response = await self._stock.download_request(request)
            return response
        headers, watcher = dict(request.headers.items()), _Signals(self._crawler, request)
        for_proxy = {name: headers.pop(name) for name in [b"Proxy-Authorization"] if name in headers}
        fails_on_dataloss = meta.get("download_fail_on_dataloss")
        ours = replace(
            download.request,
            url=request.url,
            method=request.method,
            headers=headers,
            body=request.body,
            max_size=meta.get("download_maxsize", download.request.max_size),
            warn_size=meta.get("download_warnsize"),
            timeout=meta.get("download_timeout"),
            proxy=meta.get("proxy"),
            proxy_headers=for_proxy | dict(Headers(meta.get("proxy_headers")).items()),
            bind=bind_address(meta.get("bindaddress")),
            keeps_partial=None if fails_on_dataloss is None else not fails_on_dataloss,
            watcher=watcher,
        )
        download.fetched = await project_of(self._crawler).client.fetch(ours)
        meta["download_latency"] = download.fetched.latency
        response = response_of(download.fetched, None)
        if watcher.stop and watcher.stop.fail:
            watcher.stop.response = response
            raise watcher.stop
        return response

    async def close(self) -> None:
        if stock := vars(self).get("_stock"):
            await stock.close()

    @cached_property
    def _stock(self) -> Any:
        """Scrapy's own handler, for the project's own requests."""
        path = self._crawler.settings["DOWNLOAD_HANDLERS_BASE"]["https"]
        return build_from_crawler(load_object(path), self._crawler)


class _Signals:
    def __init__(self, crawler: Crawler, request: Request) -> None:
        self._crawler, self._request = crawler, request
        self.stop: StopDownload | None = None

    def head(self, headers: Fields, length: int | None) -> bool:
        return self._send(signals.headers_received, headers=Headers(headers), body_length=length)

    def body(self, chunk: bytes) -> bool:
        return self._send(signals.bytes_received, data=chunk)

    def _send(self, signal: object, **told: Any) -> bool:
        crawler = self._crawler
        for _, result in crawler.signals.send_catch_log(
            signal, request=self._request, spider=crawler.spider, **told
        ):
            if isinstance(getattr(result, "value", None), StopDownload):
                self.stop = result.value
        return self.stop is None
