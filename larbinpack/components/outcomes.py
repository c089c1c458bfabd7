"""The record of how URLs ended: the failures file, and the history that the job keeps."""

from __future__ import annotations

from pathlib import Path
from typing import IO, Any, Self

import orjson
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from larbinpack.components.failures import explain
from larbinpack.components.hosts import one_per_crawler
from larbinpack.components.job import Job
from larbinpack.components.lines import check_writable, mend
from larbinpack.components.link_spider import LINK, LinkSpider
from larbinpack.errors import FetchError, Reason
from larbinpack.urls.parse import without_credentials

HISTORY = "urls"  # the table of notes, by each URL's canonical spelling


class Outcomes:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job = crawler, Job.of(crawler)
        self._path = Path(path) if (path := self._job.options.failures) else None
        self._file: IO[bytes] | None = None
        if self._path:
            check_writable(self._path)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def open(self) -> None:
        for signal in (signals.spider_error, signals.item_error):
            self._crawler.signals.connect(self._code_failed, signal)
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            mend(self._path, torn=self._job.resumed)
            self._file = self._path.open("ab")
            self._job.on_failure.append(self._write)
            self._job.outputs.append(self)
            self._crawler.signals.connect(self._close, signals.spider_closed)

    def download_failed(self, request: Request, failure: Failure) -> None:
        if LINK not in request.meta and failure.value:
            self._report(request, explain(failure.value))

    def _code_failed(self, failure: Failure, response: Response | Failure | None) -> None:
        if request := getattr(response, "request", None):
            error = FetchError(Reason.CODE_ERROR, repr(failure.value))
            if LINK in request.meta and isinstance(self._crawler.spider, LinkSpider):
                self._crawler.spider.report(request, error)
            else:
                self._report(request, error)

    def _report(self, request: Request, error: FetchError) -> None:
        job = self._job
        error.url = without_credentials(request.url)
        error.referrer = (request.headers.get("Referer") or b"").decode(errors="replace") or None
        job.failed(error)
        if job.keeps_history:
            job.note(HISTORY, job.keys.spell(error.url), describe(error))

    def _write(self, error: FetchError) -> None:
        if self._file:
            try:
                self._file.write(orjson.dumps(describe(error), option=orjson.OPT_APPEND_NEWLINE))
            except OSError as problem:
                self._job.fail(problem)

    async def flush(self) -> None:
        if self._file:
            self._file.flush()

    def _close(self) -> None:
        file, self._file = self._file, None
        if file and not self._job.failure:
            file.close()


def describe(error: FetchError) -> dict[str, Any]:
    names = ("url", "reason", "detail", "status", "referrer", "seed", "tag")
    return {name: getattr(error, name) for name in names}
