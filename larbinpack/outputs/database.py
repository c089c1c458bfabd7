"""What the databases share: stable keys, batches, back-pressure, and waiting out an outage."""

from __future__ import annotations

import asyncio
import logging
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from itemadapter import ItemAdapter

from larbinpack.crawl.run import Run
from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.job.supervisor import OUTAGE_GRACE
from larbinpack.outputs.base import Output
from larbinpack.policy.page import Page
from larbinpack.stores.base import Outage
from larbinpack.urls.parse import without_credentials

logger = logging.getLogger("larbinpack")

BATCH_ITEMS, BATCH_BYTES = 1000, 4 << 20
MOST_WAITING_BYTES = 32 << 20  # beyond this, an item waits in its pipeline
CONNECT_TIMEOUT, ANSWER_TIMEOUT = 5, 30
POLL, LONGEST_PAUSE = 0.25, 5.0
_ADDRESS = re.compile(r"([a-z+]+://)(?:[^/?#@]*@)?([^?#@]+)(?:\?[^#@]*)?")

# By position in a batch. An Outage is tried again, and a FetchError is the item's own fault.
Problems = dict[int, Outage | FetchError]


class Document(NamedTuple):
    key: str
    url: str  # of the response that it came from
    data: bytes


class Database(Output):
    name: str  # in stats
    place: str  # in messages

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._waiting: dict[str, Document] = {}  # until the database has answered for them
        self._waiting_bytes = 0
        self._sending = asyncio.Lock()
        self._outage: Outage | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)  # a crawl that is closing would not wait out an outage

    def encode(self, key: str, fields: dict[str, Any]) -> bytes:
        """Raise FetchError, TypeError or ValueError for what cannot be stored."""
        raise NotImplementedError

    async def send(self, batch: Sequence[Document]) -> Problems:
        """Raise Outage to have it all tried again, or JobError if waiting will not help."""
        raise NotImplementedError

    async def write_item(self, item: Any, url: str) -> None:
        url = without_credentials(url)
        try:
            fields = dict(item) if isinstance(item, Page) else ItemAdapter(item).asdict()
            key = self._key(fields, item.get("url") or url if isinstance(item, Page) else None)
            fields.pop("_id", None)
            document = Document(key, url, self.encode(key, fields))
        except (TypeError, ValueError) as error:
            self._refused(url, FetchError(Reason.CODE_ERROR, str(error)))
        except FetchError as error:
            self._refused(url, error)
        else:
            self._forget(self._waiting.get(key))
            self._waiting[key] = document
            self._waiting_bytes += len(document.data)
            if self._waiting_bytes > MOST_WAITING_BYTES:
                await self.flush()

    def _key(self, fields: dict[str, Any], page_url: str | None) -> str:
        """The same for the same item in every run, so that a repeat overwrites."""
        values = [page_url] if page_url else [fields.get(name) for name in self.run.options.item_key]
        if fields.get("_id") is not None:
            values = [fields["_id"]]
        if not values or None in values or "" in values:
            return sha256(to_json(fields, orjson.OPT_SORT_KEYS)).hexdigest()
        return str(values[0]) if len(values) == 1 else to_json(values, orjson.OPT_SORT_KEYS).decode()

    def _forget(self, document: Document | None) -> None:
        if document and self._waiting.get(document.key) is document:
            del self._waiting[document.key]
            self._waiting_bytes -= len(document.data)

    def _refused(self, url: str, error: FetchError) -> None:
        error.url, error.detail = url, f"not stored in {self.place}: {error.detail[:500]}"
        logger.error("An item from %s was %s", url or "start()", error.detail)
        self.run.supervisor.stats.inc_value(f"larbin/{self.name}/refused")
        self.run.history.report(error)

    async def flush(self) -> None:
        async with self._sending:
            for batch in _batches(list(self._waiting.values())):
                await self._unless_stopped(asyncio.create_task(self._deliver(batch)))

    async def _unless_stopped(self, delivery: asyncio.Task[None]) -> None:
        engine, grace = self.run.supervisor.engine, OUTAGE_GRACE
        try:
            while not (await asyncio.wait([delivery], timeout=POLL))[0]:
                # When a limit ends the crawl, a database that is merely slow has its usual time.
                if engine.is_interrupted() or (self._outage and engine.is_closing()):
                    grace -= POLL
                if grace <= 0 or self.run.supervisor.failure:
                    raise JobError(f"cannot write to {self.place}: {self._outage or 'no answer'}")
            delivery.result()
        finally:
            delivery.cancel()

    async def _deliver(self, batch: list[Document]) -> None:
        pause = POLL
        while batch := await self._attempt(batch):
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        if self._outage:
            logger.warning("%s is back, and the crawl goes on.", self.place)
            self._outage = None

    async def _attempt(self, batch: list[Document]) -> list[Document]:
        """Send a batch once, and return what must be sent again."""
        try:
            problems = await self.send(batch)
        except Outage as outage:
            problems = dict.fromkeys(range(len(batch)), outage)
        again = []
        for position, document in enumerate(batch):
            problem = problems.get(position)
            if isinstance(problem, Outage):
                if not self._outage:
                    logger.warning("Waiting for %s: %s. Nothing is lost.", self.place, problem)
                self._outage = problem
                again.append(document)
                continue
            self._forget(document)
            if problem:
                self._refused(document.url, problem)
            else:
                self.run.supervisor.stats.inc_value(f"larbin/{self.name}/stored")
        return again


def _batches(documents: list[Document]) -> Iterator[list[Document]]:
    batch: list[Document] = []
    size = 0
    for document in documents:
        if batch and (len(batch) == BATCH_ITEMS or size + len(document.data) > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(document)
        size += len(document.data)
    if batch:
        yield batch


def public_address(url: str, what: str) -> str:
    """A database's URL without its credentials and options."""
    # Nothing of a wrong one is shown: with a stray @, / or ?, any part of it may be the password.
    if not (parts := _ADDRESS.fullmatch(url)):
        raise JobError(f"{what} is not a URL; in a password, percent-encode any of @ / ? #")
    return parts[1] + parts[2]


def plain(value: Any) -> Any:
    """What stands for a value that a database has no type for."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


def to_json(value: Any, option: int = 0) -> bytes:
    return orjson.dumps(value, plain, option | orjson.OPT_NON_STR_KEYS)
