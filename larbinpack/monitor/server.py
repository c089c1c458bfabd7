"""The status server: the page, JSON, metrics, live input, pause and resume."""

from __future__ import annotations

import asyncio
import logging
import socket
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.crawl.run import Run
from larbinpack.job.timing import now
from larbinpack.monitor import metrics
from larbinpack.monitor.access import listen, refusal
from larbinpack.monitor.activity import Activity
from larbinpack.monitor.inputs import ONLY_LARBIN, read_inputs
from larbinpack.monitor.monitor import Monitor
from larbinpack.monitor.status import Status, combine
from larbinpack.monitor.workers import WorkerStatuses
from larbinpack.options import flag
from larbinpack.stores.base import Fenced

logger = logging.getLogger("larbinpack")
http_logger = logging.getLogger("larbinpack.status")

MOST_BYTES = 1 << 20
MOST_URLS = 10_000
COMMIT_PATIENCE = 30.0
ASSETS = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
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
DEFAULTS_IN_QUERY = {"priority": int, "depth": int, "tag": str, "force": flag}
OF_A_WORKER = ("worker", "state", "detail", "pages", "rate", "hosts", "queues", "failures")


class StatusServer:
    def __init__(self, crawler: Crawler, run: Run, monitor: Monitor, workers: WorkerStatuses) -> None:
        self._run, self._monitor, self._workers = run, monitor, workers
        self._socket, self._activity = listen(run.options), Activity(crawler, run, monitor, workers)
        self._seeder = run.links.seeder if run.links else None
        app = web.Application(middlewares=[self._guard], client_max_size=MOST_BYTES)
        app.add_routes(web.get(path, _asset) for path in ASSETS)
        app.add_routes([web.get("/status.json", self._status), web.get("/metrics", self._metrics)])
        app.add_routes([web.post("/urls", self._add), web.post("/{action:pause|resume}", self._pause)])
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
        await self._runner.cleanup()
        self._socket.close()
        http_logger.removeFilter(_is_our_fault)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        token = self._run.options.status_token
        if refused := refusal(request.headers, token, is_public=request.path in ASSETS):
            response: web.StreamResponse = _error(*refused)
        elif request.method == "POST" and (
            self._run.supervisor.engine.is_closing() or self._run.supervisor.failure
        ):
            response = _error(503, "the crawl is stopping")
        else:
            try:
                response = await handler(request)
            except web.HTTPRequestEntityTooLarge:
                response = _error(413, f"send at most {MOST_BYTES:,} bytes at a time")
            except (ConnectionError, web.RequestPayloadError):
                response = _error(400, "the body is cut short or garbled")
        response.headers.update(HEADERS)
        return response

    def _runs(self) -> tuple[Status, list[Status]]:
        runs = self._workers.runs()
        whole = combine(runs)
        whole["output_stats"] = self._monitor.status["output_stats"]
        return whole, runs

    async def _status(self, request: web.Request) -> web.Response:
        whole, runs = self._runs()
        workers: list[Mapping[str, Any]] = [*runs] if self._run.store.shared else []
        return _json(
            {
                **whole,
                **self._activity.figures(self._monitor.status["at"]),
                "now": now(),
                "takes_urls": self._seeder is not None,
                "workers": [{name: worker[name] for name in OF_A_WORKER} for worker in workers],
            }
        )

    async def _metrics(self, request: web.Request) -> web.Response:
        text = metrics.metrics(*self._runs(), self._activity.figures(now())["sizes"])
        return web.Response(body=text.encode(), headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _pause(self, request: web.Request) -> web.Response:
        paused = request.match_info["action"] == "pause"
        logger.info("The crawl is %s from the status server", "paused" if paused else "resumed")
        self._workers.pause(paused)
        return _json({"paused": paused})

    async def _add(self, request: web.Request) -> web.Response:
        if self._seeder is None:
            return _error(409, ONLY_LARBIN)
        try:
            entries = _entries(await request.read())
            if len(entries) > MOST_URLS:
                return _error(413, f"send at most {MOST_URLS:,} URLs at a time")
            inputs = read_inputs(entries, _defaults(request.query))
        except ValueError as error:
            return _error(400, str(error))
        queued = sum(map(self._seeder.add, inputs))
        try:
            await asyncio.wait_for(self._run.committer.committed(), COMMIT_PATIENCE)
        except (Fenced, TimeoutError):
            return _error(503, "the URLs may not have been stored: send them again")
        return _json({"queued": queued, "seen": len(inputs) - queued})


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp quotes a malformed request in its complaint, token and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _entries(body: bytes) -> list[Any]:
    """A body is one JSON value, or else lines."""
    try:
        value = orjson.loads(body)
    except ValueError:
        return body.splitlines()
    return value if isinstance(value, list) else [value]


def _defaults(query: Mapping[str, str]) -> dict[str, Any]:
    defaults = {}
    for name, value in query.items():
        try:
            defaults[name] = DEFAULTS_IN_QUERY[name](value)  # type: ignore[operator]
        except (KeyError, ValueError):
            raise ValueError(
                "the query takes priority=NUMBER, depth=NUMBER, tag=TEXT and force=true"
            ) from None
    return defaults


async def _asset(request: web.Request) -> web.Response:
    name, kind = ASSETS[request.path]
    body = (files("larbinpack.monitor") / "page" / name).read_bytes()
    return web.Response(body=body, content_type=kind, charset="utf-8")


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")


def _error(status: int, problem: str) -> web.Response:
    response = _json({"error": problem}, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
