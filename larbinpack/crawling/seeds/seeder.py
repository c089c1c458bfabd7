"""Queue the seeds, and the URLs that are pushed to a running job.

Seeds are read again in every run, in slices between which the job commits. The seen table drops those it has
had.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Self

import orjson

from larbinpack.crawling.follow import Follower
from larbinpack.crawling.seeds.sources import Row, Seed, Source, parse_seed
from larbinpack.job.job import Job
from larbinpack.job.link import FORCED, GUESS, PRIVATE, SEED, Link
from larbinpack.stores.base import Fenced
from larbinpack.stores.tables import ADDED_SEEDS, SEED_COUNT, SEED_ROWS, SEEDS, SeedRow
from larbinpack.urls.parse import Base, without_credentials
from larbinpack.urls.scope import MAX_LINKED_SEEDS, Owner

logger = logging.getLogger("larbinpack")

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


class Seeder:
    def __init__(self, job: Job, sources: list[Source], follower: Follower) -> None:
        self._options, self._engine, self._counts = job.options, job.supervisor.engine, job.counts
        self._sources, self._follower, self._committer = sources, follower, job.committer
        self._tables = tables = job.tables
        self.on_seed: list[Callable[[str, str], None]] = []  # given its URL, and the text that it came from
        self._bad_rows, self._has_too_many = 0, False
        self._remembered = {Owner(*owner): None for owner in tables.store.value(SEEDS) or ()}
        self._has_more_seeds, self._has_news = tables.store.value(SEED_COUNT) == SEEDS_REMEMBERED + 1, False
        tables.before_commit.append(self._store_seeds)

    @property
    def has_one_seed(self) -> bool:
        return len(self._remembered) == 1

    async def read_seeds(self) -> None:
        uncommitted = 0
        for number, source in enumerate(self._sources):
            rows = source.rows()
            while batch := await _in_daemon_thread(rows) if source.may_block else list(islice(rows, SLICE)):
                for row in batch:
                    self._take_row(source, number, row)
                self._engine.wake()
                uncommitted += len(batch)
                if uncommitted >= MOST_UNCOMMITTED and len(batch) == SLICE:
                    uncommitted = 0
                    with suppress(Fenced):  # the seeds are then read again
                        await self._committer.committed()
                await asyncio.sleep(0)

    def _take_row(self, source: Source, number: int, row: Row) -> None:
        seed = parse_seed(row.text)
        if seed:
            self._counts["larbin/seeds"] += 1
            self._queue(seed, Input(row.text, tag=row.id))
        else:
            self._counts["larbin/bad_seeds"] += 1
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
        if self._options.seed_report:
            stored = SeedRow(id=row.id, input=without_credentials(row.text), url=seed.url if seed else None)
            self._tables.put(SEED_ROWS, f"{number:04} {row.line:012}", stored)

    def take_line(self, line: bytes) -> None:
        try:
            self.add(Input.parse(line))
        except ValueError as error:
            self._counts["larbin/bad_seeds"] += 1
            logger.warning("Skipping a line of input: %s", error)

    def add(self, given: Input) -> bool:
        """Queue a checked input as a seed. False means that it has been seen."""
        seed = parse_seed(given.url)
        assert seed
        accepted = self._queue(seed, given)
        if self._tables.store.durable:
            self._tables.put(ADDED_SEEDS, seed.url, True)
        self._engine.wake()
        return accepted

    def _queue(self, seed: Seed, given: Input) -> bool:
        scope = self._follower.filter.scope
        flags = PRIVATE | SEED | (GUESS if seed.is_guess else 0) | (FORCED if given.force else 0)
        link = Link(
            seed.url, given.depth, given.depth, None, seed.url, given.tag, scope.root_of(seed.url), flags
        )
        if "#" in given.url:
            route = given.url[given.url.index("#") :]
            link.url = self._follower.resolver_for(Base(seed.url))(route) or seed.url
        if not scope.add(link.owner) and not self._has_too_many:
            self._has_too_many = True
            logger.info(
                "Past %d seeds, a site is crawled from its own seed alone, not by links from the others",
                MAX_LINKED_SEEDS,
            )
        self._remember(link.owner)
        for listener in self.on_seed:
            listener(seed.url, given.url)
        return self._follower.offer(link, given.priority, force=given.force)

    def _remember(self, owner: Owner) -> None:
        """Keep the first seeds in the job, for ``scrapy larbin why``."""
        if not (self._has_more_seeds or owner in self._remembered):
            self._has_more_seeds, self._has_news = len(self._remembered) == SEEDS_REMEMBERED, True
            if not self._has_more_seeds:
                self._remembered[owner] = None

    def _store_seeds(self) -> None:
        if self._has_news:
            self._has_news = False
            self._tables.put_value(SEEDS, [(*owner,) for owner in self._remembered])
            self._tables.put_value(SEED_COUNT, len(self._remembered) + self._has_more_seeds)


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
