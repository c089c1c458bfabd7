"""Download in the host's turn: directly, or through the project's middlewares if they must see it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from larbinpack.errors import FetchError
from larbinpack.fetch.politeness import Politeness
from larbinpack.fetch.project import Downloader
from larbinpack.fetch.session import SECRET_HEADERS
from larbinpack.job.in_flight import InFlight, Requeued, Target
from larbinpack.job.job import Job
from larbinpack.net.client import Client
from larbinpack.net.codings import ACCEPT_ENCODING
from larbinpack.net.connection import StaleConnection
from larbinpack.net.messages import Fetched, Fields, Request
from larbinpack.urls.parse import host_of, split


class Fetcher:
    def __init__(self, job: Job, project: Downloader, client: Client, politeness: Politeness) -> None:
        self._project, self._client, self._politeness = project, client, politeness
        options, self._counts, self._on_answer = job.options, job.counts, job.on_answer
        self.sign: Callable[[str], Fields] | None = (
            None  # gives further headers for a URL, once its turn has come
        )
        self._compresses = options.scrapy.compresses
        # An archive holds what was sent, and every reader of archives knows gzip.
        self._codings = b"gzip" if options.warc_dir else ACCEPT_ENCODING
        self._headers = {k: v for k, v in options.scrapy.headers.items() if k not in SECRET_HEADERS}

    async def fetch(self, request: Request, target: Target, flight: InFlight | None = None) -> Fetched:
        is_direct = target.is_link and not self._project.watches_downloads
        if target.is_link and self._compresses and b"Accept-Encoding" not in self._headers:
            request.headers[b"Accept-Encoding"] = [self._codings]
        download = self._directly if is_direct else self._project.download
        try:
            fetched = await download(request, target, flight)
        except StaleConnection:
            # Clients resend such a request at once. We do it after the delay, and it costs no try.
            request.needs_new_connection = True
            fetched = await download(request, target, flight)
        for listener in self._on_answer:
            listener(request, target, fetched)
        return fetched

    async def probe(self, probe_host: Target) -> None:
        """See whether a host can be reached, by asking for something that it will not mind."""
        url = split(probe_host.url or "")[0] + "/robots.txt"
        target = replace(probe_host, url=url, is_robots_txt=True, obeys_robots=False)
        with suppress(FetchError, Requeued):
            await self.fetch(Request(url, {}, target.reach, accept=()), target)

    async def _directly(self, request: Request, target: Target, flight: InFlight | None) -> Fetched:
        counts, request.headers = self._counts, self._headers | request.headers
        turn = await self._politeness.begin(target, host_of(split(request.url)[0]), flight)
        if self.sign:
            request.headers |= self.sign(request.url)
        counts["downloader/request_count"] += 1
        counts[f"downloader/request_method_count/{request.method}"] += 1
        try:
            fetched = await self._client.fetch(request)
        except FetchError as error:
            self._politeness.end(turn, error=error)
            counts["downloader/exception_count"] += 1
            raise
        except BaseException:
            self._politeness.end(turn)
            raise
        self._politeness.end(turn, fetched.status, fetched.headers, fetched.size)
        counts["response_received_count"] += 1
        counts["downloader/response_count"] += 1
        counts[f"downloader/response_status_count/{fetched.status}"] += 1
        counts["downloader/response_bytes"] += fetched.size
        return fetched
