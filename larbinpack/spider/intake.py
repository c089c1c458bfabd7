"""Queue the seeds, and the URLs that are pushed to a running job."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import can_ada
import orjson
from w3lib.http import basic_auth_header

from larbinpack.components.job import Job
from larbinpack.spider.follow import Follower
from larbinpack.spider.link import GUESS, PRIVATE, SEED, Link
from larbinpack.spider.seeds import Row, Seed, Source, parse_seed
from larbinpack.stores.base import Fenced
from larbinpack.urls.parse import split, without_credentials
from larbinpack.urls.scope import Owner

logger = logging.getLogger("larbinpack")

ROWS = "rows"  # the table of notes that the seed report is made from
SLICE = 1000
MOST_UNCOMMITTED = 10_000  # a commit of this many holds the event loop for under 0.1 s
MOST_WARNINGS = 100
SEEDS_REMEMBERED = 1000
LONGEST_INPUT = 8192


class Input(NamedTuple):
    """A URL for a running job. As a line of input it is the URL alone, or JSON with these fields."""

    url: str
    priority: int = 0
    depth: int = 0
    tag: str | None = None
    force: bool = False  # skip the seen test

    @classmethod
    def parse(cls, line: bytes | dict[str, Any]) -> Self:
        """Raises ValueError. scrapy-redis's ``meta`` and ``dont_filter`` are understood too."""
        if isinstance(line, bytes):
            line = orjson.loads(line) if line.lstrip().startswith(b"{") else {"url": line.decode().strip()}
        assert isinstance(line, dict)
        meta = line["meta"] if isinstance(line.get("meta"), dict) else {}
        given: dict[str, Any] = {"force": line.get("dont_filter", False), "url": None} | meta | line
        if type(given.get("tag")) is int:
            given["tag"] = str(given["tag"])
        parsed = cls(**{name: given[name] for name in cls._fields if name in given})
        if not isinstance(parsed.url, str) or len(parsed.url) > LONGEST_INPUT or not parse_seed(parsed.url):
            raise ValueError(
                f"{without_credentials(str(parsed.url))[:80]!r} is not an http(s) URL or host name"
            )
        if str(given.get("method", "GET")).upper() != "GET":
            raise ValueError("the larbin spider makes only GET requests")
        if type(parsed.priority) is not int or abs(parsed.priority) > 1 << 30:
            raise ValueError("priority must be a whole number within 2**30")
        if type(parsed.depth) is not int or not 0 <= parsed.depth <= 10_000:
            raise ValueError("depth must be a whole number from 0 to 10000")
        if type(parsed.force) is not bool or not isinstance(parsed.tag, str | None):
            raise ValueError("force must be true or false, and tag must be text")
        return parsed

    def line(self) -> bytes:
        return orjson.dumps(self._asdict())


class Intake:
    def __init__(self, job: Job, follower: Follower, sources: list[Source]) -> None:
        self._job, self._follower, self._sources = job, follower, sources
        self.credentials: dict[str, bytes] = {}  # by origin; they stay in RAM
        self.on_seed: Callable[[str], None] = lambda url: None
        self._bad_rows = 0
        self._remembered = {Owner(*owner): None for owner in job.store.fact("seeds") or ()}
        self._has_more_seeds, self._has_news = job.store.fact("seed_count") == SEEDS_REMEMBERED + 1, False
        job.before_commit.append(self._note_seeds)

    async def read_seeds(self) -> None:
        job, uncommitted = self._job, 0
        for number, source in enumerate(self._sources):
            rows = source.rows()
            while batch := await _in_daemon_thread(rows) if source.may_block else list(islice(rows, SLICE)):
                for row in batch:
                    self._take_row(source, number, row)
                job.wake()
                uncommitted += len(batch)
                if uncommitted >= MOST_UNCOMMITTED and len(batch) == SLICE:
                    uncommitted = 0
                    with suppress(Fenced):  # the seeds are then read again
                        await job.committed()
                await asyncio.sleep(0)

    def _take_row(self, source: Source, number: int, row: Row) -> None:
        job, seed = self._job, parse_seed(row.text)
        if seed:
            job.counts["larbin/seeds"] += 1
            self._queue(seed, Input(row.text, tag=row.id))
        else:
            job.counts["larbin/bad_seeds"] += 1
            self._bad_rows += 1
            problem = (
                f"{without_credentials(row.text)[:200]!r} is not an http(s) URL or host name"
                if row.text
                else "no URL"
            )
            level = logging.WARNING if self._bad_rows <= MOST_WARNINGS else logging.DEBUG
            logger.log(level, "Skipping line %d of %s: %s", row.line, source.name, problem)
            if self._bad_rows == MOST_WARNINGS:
                logger.warning("Further bad lines are logged at DEBUG level, and counted in larbin/bad_seeds")
        if job.options.seed_report:
            note = {"id": row.id, "input": without_credentials(row.text), "url": seed and seed.url}
            job.note(ROWS, f"{number:04} {row.line:012}", note)

    def take_line(self, line: bytes) -> None:
        try:
            self.add(Input.parse(line))
        except ValueError as error:
            self._job.counts["larbin/bad_seeds"] += 1
            logger.warning("Skipping a line of input: %s", error)

    def add(self, given: Input) -> bool:
        """Queue a checked input as a seed. False means that it has been seen."""
        seed = parse_seed(given.url)
        assert seed
        accepted = self._queue(seed, given)
        self._job.wake()
        return accepted

    def _queue(self, seed: Seed, given: Input) -> bool:
        if "@" in given.url and not seed.is_guess and (parts := can_ada.parse(given.url)).has_credentials():
            header = basic_auth_header(unquote(parts.username), unquote(parts.password), "utf-8")
            self.credentials[split(seed.url)[0]] = header
        scope, flags = self._follower.sieve.scope, PRIVATE | SEED | (GUESS if seed.is_guess else 0)
        link = Link(
            seed.url, given.depth, given.depth, None, seed.url, given.tag, scope.root_of(seed.url), flags
        )
        scope.add(link.owner)
        self._remember(link.owner)
        self.on_seed(seed.url)
        return self._follower.offer(link, given.priority, force=given.force)

    def _remember(self, owner: Owner) -> None:
        """Keep the first seeds in the job, for ``scrapy larbin why``."""
        if not (self._has_more_seeds or owner in self._remembered):
            self._has_more_seeds, self._has_news = len(self._remembered) == SEEDS_REMEMBERED, True
            if not self._has_more_seeds:
                self._remembered[owner] = None

    def _note_seeds(self) -> None:
        if self._has_news:
            self._has_news = False
            self._job.note("job", "seeds", list(map(tuple, self._remembered)))
            self._job.note("job", "seed_count", len(self._remembered) + self._has_more_seeds)


async def _in_daemon_thread(rows: Iterator[Row]) -> list[Row]:
    """A pipe may never end, and a pool's thread that waits on it would keep the process alive."""
    batch: Future[list[Row]] = Future()

    def read() -> None:
        batch.set_running_or_notify_cancel()
        try:
            batch.set_result(list(islice(rows, SLICE)))
        except Exception as error:
            batch.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(batch)
