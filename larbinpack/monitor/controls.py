"""The status server's requests that look into the job or steer it, with the commands' own code."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext, suppress
from typing import Any

import orjson
from aiohttp import web

from larbinpack.crawling.seeds.seeder import Seeder
from larbinpack.crawling.seeds.sources import parse_seed
from larbinpack.errors import JobError
from larbinpack.frontier.shard import Queue
from larbinpack.job.job import Job
from larbinpack.job.timing import now
from larbinpack.monitor import hosts, listing, steering
from larbinpack.monitor.inputs import ONLY_LARBIN, read_inputs
from larbinpack.monitor.inquiry import Inquiry
from larbinpack.monitor.steps import Steps, T, finish_in_turns
from larbinpack.monitor.wording import printable
from larbinpack.monitor.workers import WorkerStatuses
from larbinpack.stores.base import Fenced, Store
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.stores.tables import SEEDS, Selection
from larbinpack.values import flag, number

logger = logging.getLogger("larbinpack")

MOST_URLS = 10_000
LISTED, MOST_LISTED = 50, 5000
COMMIT_PATIENCE = 30.0
DEFAULTS_IN_QUERY: dict[str, Callable[[str], Any]] = {
    "priority": int,
    "depth": int,
    "tag": str,
    "force": flag,
}


class Controls:
    """A handler raises JobError for a request that is wrong."""

    def __init__(self, job: Job, workers: WorkerStatuses, seeder: Seeder | None) -> None:
        self._job, self._workers, self._seeder = job, workers, seeder
        self.routes = [
            web.get("/failures", self._failures),
            web.get("/blocked", self._blocked),
            web.get("/why", self._why),
            web.post("/urls", self._add),
            web.post("/retry", self._retry),
            web.get("/deny", self._try_denial),
            web.post("/deny", self._deny),
            web.post("/{action:pause|resume}", self._pause),
        ]

    async def _work(self, steps: Callable[[Store], Steps[T]]) -> T:
        store = self._job.store
        # While the crawl's own connection was in the middle of a read, a command's write would lock it out.
        jobdir = self._job.options.scrapy.jobdir
        with (
            closing(SqliteStore.existing(jobdir, writable=True))
            if store.has_folder
            else nullcontext(store) as own
        ):
            return await finish_in_turns(own, steps(own))

    async def _failures(self, request: web.Request) -> web.Response:
        reason, limit = request.query.get("reason"), _limit(request)

        def first(store: Store) -> Steps[list[listing.Listed]]:
            found = []
            for row in listing.failed(store):
                yield
                if row and reason in (None, row.reason):
                    found.append(row._replace(detail=printable(row.detail or "")))
                if len(found) > limit:
                    break
            return found

        rows = await self._work(first)
        return json_response({"urls": [row._asdict() for row in rows[:limit]], "has_more": len(rows) > limit})

    async def _blocked(self, request: web.Request) -> web.Response:
        part, limit, at = _host_in(request.query.get("host", "")), _limit(request), now()
        in_ram = hosts.blocked_in_ram(self._job.queue.frontier, at)
        blocked = await self._work(lambda store: hosts.all_blocked(store, at, in_ram))
        found = sorted((host for host in blocked if part in host["host"]), key=lambda host: host["host"])
        return json_response({"hosts": found[:limit], "count": len(found)})

    async def _why(self, request: web.Request) -> web.Response:
        def ask(store: Store) -> Steps[list[str]]:
            return self._inquiry(store).answer(request.query.get("url", "").strip())

        url, *lines = await self._work(ask)
        return json_response({"url": url, "lines": lines})

    def _inquiry(self, store: Store) -> Inquiry:
        return Inquiry(store, self._job.keys, None if store.has_workers else self._job.queue.has_seen)

    async def _retry(self, request: web.Request) -> web.Response:
        given = await _fields(request, reason=str, status=int)
        selection = Selection(
            reasons=[given["reason"]] if "reason" in given else [],
            statuses=[given["status"]] if "status" in given else [],
        )
        steering.check_reasons(selection["reasons"])
        queued = await self._work(lambda store: steering.retry(store, selection))
        with suppress(Fenced, TimeoutError):  # one commit reads the input, and the next stores what it did
            for _ in range(2 * bool(queued)):
                await asyncio.wait_for(self._job.committer.committed(), COMMIT_PATIENCE)
        return json_response({"queued": queued})

    async def _try_denial(self, request: web.Request) -> web.Response:
        pattern, store = request.query.get("pattern", ""), self._job.store
        matching = await self._work(lambda store: steering.matching(store, pattern))
        seeds = await store.call(store.value, SEEDS) or []
        queued = sum((await store.call(store.lengths))[: Queue.HELD])
        has_seed = any(re.search(pattern, seed) for seed, *_ in seeds)
        return json_response({"matching": matching, "queued": queued, "matches_seed": has_seed})

    async def _deny(self, request: web.Request) -> web.Response:
        given, store = await _fields(request, pattern=str, undo=bool), self._job.store
        pattern = given.get("pattern", "")
        if given.get("undo"):
            await store.call(steering.undo_denial, store, pattern)
            logger.info("%s is no longer denied", printable(pattern))
            return json_response({"dropped": 0})
        dropped = await self._work(lambda store: steering.deny(store, pattern))
        logger.info("%s is denied from the status server", printable(pattern))
        return json_response({"dropped": dropped})

    async def _pause(self, request: web.Request) -> web.Response:
        paused = request.match_info["action"] == "pause"
        logger.info("The crawl is %s from the status server", "paused" if paused else "resumed")
        self._workers.pause(paused)
        return await self._once_stored({"paused": paused})

    async def _add(self, request: web.Request) -> web.Response:
        if not self._seeder:
            return error_response(409, ONLY_LARBIN)
        try:
            entries = _entries(await request.read())
            if len(entries) > MOST_URLS:
                return error_response(413, f"send at most {MOST_URLS:,} URLs at a time")
            inputs = read_inputs(entries, _defaults(request.query))
        except ValueError as error:
            raise JobError(str(error)) from None

        def obstacles(store: Store) -> Steps[list[str | None]]:
            inquiry, found = self._inquiry(store), []
            for given in inputs:
                yield
                found.append((seed := parse_seed(given.url)) and inquiry.obstacle(seed.url))
            return found

        in_the_way = await self._work(obstacles)
        accepted = list(map(self._seeder.add, inputs))
        refused = [why for why, is_new in zip(in_the_way, accepted, strict=True) if why and is_new]
        answer: dict[str, Any] = {"queued": sum(accepted) - len(refused), "seen": len(inputs) - sum(accepted)}
        return await self._once_stored(
            answer | {"refused": len(refused), "why": printable(refused[0])} if refused else answer
        )

    async def _once_stored(self, answer: Mapping[str, Any]) -> web.Response:
        try:
            await asyncio.wait_for(self._job.committer.committed(), COMMIT_PATIENCE)
        except (Fenced, TimeoutError):
            return error_response(503, "it may not have been stored: send it again")
        return json_response(answer)


async def _fields(request: web.Request, **kinds: type) -> dict[str, Any]:
    try:
        given = orjson.loads(await request.read() or b"{}")
    except ValueError:
        given = None
    if not isinstance(given, dict) or any(
        type(value) is not kinds.get(name) for name, value in given.items()
    ):
        raise JobError(f"send a JSON object with {' or '.join(kinds)}")
    return given


def _host_in(typed: str) -> str:
    """People paste a URL, or a host with its port."""
    return re.sub(r"^\w+://|(?<!:):\d*(?:/.*)?$|/.*", "", typed.strip().lower())


def _limit(request: web.Request) -> int:
    try:
        return int(number(int, 1, MOST_LISTED)(request.query.get("limit", LISTED)))
    except ValueError as error:
        raise JobError(f"limit is wrong: {error}") from None


def _entries(body: bytes) -> list[Any]:
    """A body is one JSON value, or else lines."""
    try:
        value = orjson.loads(body)
    except ValueError:
        return body.splitlines()
    return value if isinstance(value, list) else [value]


def _defaults(query: Mapping[str, str]) -> dict[str, Any]:
    try:
        return {name: DEFAULTS_IN_QUERY[name](value) for name, value in query.items()}
    except (KeyError, ValueError):
        raise ValueError("the query takes priority=NUMBER, depth=NUMBER, tag=TEXT and force=true") from None


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")


def error_response(status: int, problem: str) -> web.Response:
    response = json_response({"error": printable(problem)}, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
