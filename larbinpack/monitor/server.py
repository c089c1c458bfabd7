"""The status server: the page, and its figures as JSON and as metrics."""

import asyncio
import logging
import shlex
import socket
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.crawling.seeds.seeder import Seeder
from larbinpack.errors import JobError
from larbinpack.job.gaps import SKIPPED
from larbinpack.job.job import Job
from larbinpack.job.timing import now
from larbinpack.monitor import metrics
from larbinpack.monitor.access import listen, refusal
from larbinpack.monitor.activity import Activity
from larbinpack.monitor.controls import Controls, error_response, json_response
from larbinpack.monitor.monitor import INTERVAL, Monitor
from larbinpack.monitor.reasons import MEANINGS
from larbinpack.monitor.status import Status, combine, is_live
from larbinpack.monitor.wording import printable
from larbinpack.monitor.workers import WorkerStatuses
from larbinpack.stores.base import Outage
from larbinpack.stores.tables import DENIED
from larbinpack.urls.parse import without_credentials

logger = logging.getLogger("larbinpack")
http_logger = logging.getLogger("larbinpack.status")

MOST_BYTES = 1 << 20
LAST_LOOK = 1.0  # how long an open page is given to learn how the crawl has ended
ASSETS = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}": (name, "text/javascript") for name in ("page.js", "draw.js", "controls.js", "server.js")},
}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:;"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MEANINGS = {str(name): meaning for name, meaning in MEANINGS.items()}
_UNDOING = {str(reason): way for reason, way in SKIPPED.items()}
OF_A_WORKER = ("worker", "state", "detail", "pages", "rate", "hosts", "queues", "failures")


class StatusServer:
    def __init__(
        self, crawler: Crawler, job: Job, monitor: Monitor, workers: WorkerStatuses, seeder: Seeder | None
    ) -> None:
        self._job, self._monitor, self._workers = job, monitor, workers
        self._socket, self._activity = listen(job.options), Activity(crawler, job, monitor, workers)
        self._news, self._watched_at = asyncio.Event(), 0.0
        self._denied: dict[str, float] = {}
        host, port = crawler.settings["REDIS_HOST"] or "localhost", crawler.settings["REDIS_PORT"] or 6379
        address = f"redis://{host}:{port}"
        self._redis_url = without_credentials(crawler.settings["REDIS_URL"] or address).partition("?")[0]
        monitor.on_sample.append(self._sampled)
        app = web.Application(middlewares=[self._guard], client_max_size=MOST_BYTES)
        app.add_routes(web.get(path, _asset) for path in ASSETS)
        app.add_routes([web.get("/status.json", self._status), web.get("/metrics", self._metrics)])
        app.add_routes(Controls(job, workers, seeder).routes)
        self._runner = web.AppRunner(app, access_log=None, logger=http_logger, shutdown_timeout=0.5)
        crawler.signals.connect(self._start, signals.spider_opened)
        crawler.signals.connect(self._stop, signals.spider_closed)

    async def _start(self) -> None:
        http_logger.addFilter(_is_our_fault)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket).start()
        host, port = self._socket.getsockname()[:2]
        logger.info(
            "Status page: http://%s:%d/",
            f"[{host}]" if self._socket.family == socket.AF_INET6 else host,
            port,
        )

    async def _stop(self) -> None:
        if now() - self._watched_at < 3 * INTERVAL:
            await asyncio.sleep(LAST_LOOK)
        await self._runner.cleanup()
        self._socket.close()
        http_logger.removeFilter(_is_our_fault)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        token = self._job.options.status_token
        if refused := refusal(request.headers, token, is_public=request.path in ASSETS):
            response: web.StreamResponse = error_response(*refused)
        elif request.method == "POST" and (
            self._job.supervisor.engine.is_closing() or self._job.supervisor.failure
        ):
            response = error_response(503, "the crawl is stopping")
        else:
            try:
                response = await handler(request)
            except JobError as error:
                response = error_response(400, str(error))
            except Outage as error:
                response = error_response(503, str(error))
            except web.HTTPRequestEntityTooLarge:
                response = error_response(413, f"send at most {MOST_BYTES:,} bytes at a time")
            except (ConnectionError, web.RequestPayloadError):
                response = error_response(400, "the body is cut short or garbled")
        response.headers.update(HEADERS)
        return response

    def _whole(self) -> Status:
        whole = combine(self._workers.runs())
        own = self._monitor.status
        whole["output_stats"] = own["output_stats"]
        if own["state"] == "ended" and own["detail"] == "finished":  # so it has for the other workers
            whole.update({"state": "ended", "verdict": own["verdict"], "is_complete": own["is_complete"]})
        whole["is_at_limit"] = own["is_at_limit"]
        return whole

    def _job_arguments(self) -> str | None:
        """What names this job to a command, from any folder. A password is left to the user."""
        options, store = self._job.options, self._job.store
        if not store.has_workers:
            return (
                shlex.join(["--job", str(Path(options.scrapy.jobdir).absolute())]) if store.durable else None
            )
        name = options.job or options.scrapy.spider
        return shlex.join(["--job", self._redis_url, "-s", f"LARBIN_JOB={name}"])

    def _sampled(self, _: Status) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def _status(self, request: web.Request) -> web.Response:
        """With ``after``, the answer waits for a later sample than that one."""
        if "after" in request.query:
            self._watched_at = now()
            if request.query["after"] == str(self._monitor.samples) and is_live(self._monitor.status):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), 2 * INTERVAL)
        with suppress(Outage):  # that too is worth showing
            if not self._job.supervisor.outage and is_live(self._monitor.status):
                store = self._job.store
                self._denied = await store.call(lambda: dict(store.rows(DENIED)))
        workers: list[Mapping[str, Any]] = [*self._workers.present()] if self._job.store.has_workers else []
        return json_response(
            {
                **self._whole(),
                **self._activity.figures(self._monitor.status["at"]),
                "now": now(),
                "sample": self._monitor.samples,
                "takes_urls": self._job.has_links,
                "meanings": _MEANINGS,
                "undoing": _UNDOING,
                "run_started": self._monitor.status["started"],
                "job_arguments": self._job_arguments(),
                "denied": [printable(source) for source, since in self._denied.items() if since],
                "latest_failures": {}
                if is_live(self._monitor.status)
                else {reason: list(rows) for reason, rows in self._activity.latest_failures.items()},
                "workers": [{name: worker[name] for name in OF_A_WORKER} for worker in workers],
            }
        )

    async def _metrics(self, request: web.Request) -> web.Response:
        text = metrics.metrics(self._whole(), self._workers.present(), self._activity.figures(now())["sizes"])
        return web.Response(body=text.encode(), headers={"Content-Type": metrics.CONTENT_TYPE})


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp quotes a malformed request in its complaint, token and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _asset(request: web.Request) -> web.Response:
    name, kind = ASSETS[request.path]
    body = (files("larbinpack.monitor") / "page" / name).read_bytes()
    return web.Response(body=body, content_type=kind, charset="utf-8")
