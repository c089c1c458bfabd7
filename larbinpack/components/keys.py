"""The keys under which URLs and requests enter the seen table."""

from __future__ import annotations

from collections.abc import Callable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.request import RequestFingerprinter

from larbinpack.options import Options
from larbinpack.seen.classic import url_code
from larbinpack.urls.key import Spelling, canonical, hash128


class Keys:
    """A plain GET has the key of its URL, which needs no Request. Others go by their fingerprint."""

    def __init__(self, crawler: Crawler, options: Options, *, trims_urls: bool) -> None:
        self._fingerprinter = crawler.request_fingerprinter
        self._is_custom = type(self._fingerprinter) is not RequestFingerprinter
        self._trimmer = Spelling(options.ignored_params if trims_urls else ())
        self.spell: Callable[[str], str] = self._trimmer if trims_urls else canonical
        self.of_url: Callable[[str], int] = self._hashed
        if self._is_custom:
            self.of_url = lambda url: self.of_request(
                Request(self._trimmer.strip(url) if trims_urls else url)
            )
        elif options.seen == "classic":
            self.of_url = url_code

    def of_request(self, request: Request) -> int:
        meta = request.meta
        is_plain = request.method == "GET" and not (request.body or meta.get("verbatim_url"))
        if is_plain and not self._is_custom and meta.get("download_handler") is None:
            return self.of_url(request.url)
        return hash128(self._fingerprinter.fingerprint(request))

    def _hashed(self, url: str) -> int:
        return hash128(self.spell(url).encode())
