"""What the databases share: stable keys, batches, back-pressure, and whose fault a refusal is.

No error code says for sure: a full cluster answers 400, and one page's language can offend an index. So a
refused item is only a *suspect*, kept in the job, until the database takes a later item. If it is then
refused again, the fault is its own. Many suspects in a row are the server's fault, and stop the crawl.
"""

import asyncio
import logging
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from itemadapter import ItemAdapter

from larbinpack.crawling.page import Page
from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.job.job import Job
from larbinpack.job.supervisor import OUTAGE_GRACE
from larbinpack.outputs.base import Output
from larbinpack.stores.base import Batch, Outage
from larbinpack.stores.tables import SUSPECTS
from larbinpack.urls.parse import without_credentials

logger = logging.getLogger("larbinpack")

BATCH_ITEMS, BATCH_BYTES = 1000, 4 << 20
MOST_WAITING_BYTES = 32 << 20  # beyond this, an item waits in its pipeline
CONNECT_TIMEOUT, ANSWER_TIMEOUT = 5, 30
MOST_IN_A_ROW, MOST_AT_THE_END = 100, 10  # so many refusals are the server's fault
POLL, LONGEST_PAUSE = 0.25, 5.0

_ADDRESS = re.compile(r"([a-z+]+://)(?:[^/?#@]*@)?([^?#@]+)(?:\?[^#@]*)?")

# By position in a batch. An Outage is tried again, and a FetchError is a refusal.
Problems = dict[int, Outage | FetchError]


class EncodedItem(NamedTuple):
    key: str
    url: str  # of the response that it came from
    data: bytes


class Database(Output):
    name: str  # in stats
    place: str  # in messages

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._waiting: dict[str, EncodedItem] = {}  # until the database has answered for them
        self._waiting_bytes = 0
        self._sending = asyncio.Lock()
        self._outage: Outage | None = None
        self._suspects: dict[
            str, tuple[EncodedItem, FetchError]
        ] = {}  # refused since the last that was stored
        self._kept: dict[str, EncodedItem] = {}  # the suspects that the job holds
        self._has_loaded = self._has_stored = False
        self._unfit = 0  # items in a row that could not even be encoded
        self._last_refusal = ""
        job.on_last_flush.append(self._conclude)

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)  # a crawl that is closing would not wait out an outage

    def encode(self, key: str, fields: dict[str, Any]) -> bytes:
        """Raise FetchError, TypeError or ValueError for what cannot be stored."""
        raise NotImplementedError

    async def send(self, batch: Sequence[EncodedItem]) -> Problems:
        """Raise Outage to have it tried again, FetchError if one item may be to blame, or JobError."""
        raise NotImplementedError

    async def write_item(self, item: Any, url: str) -> None:
        url = without_credentials(url)
        try:
            fields = dict(item) if isinstance(item, Page) else ItemAdapter(item).asdict()
            key = self._key(fields, item.get("url") or url if isinstance(item, Page) else None)
            fields.pop("_id", None)
            document = EncodedItem(key, url, self.encode(key, fields))
        except (TypeError, ValueError) as error:
            self._cannot_encode(url, FetchError(Reason.CODE_ERROR, str(error)))
        except FetchError as error:
            self._cannot_encode(url, error)
        else:
            self._unfit = 0
            self._suspects.pop(key, None)
            self._enqueue(document)
            if self._waiting_bytes > MOST_WAITING_BYTES:
                await self.flush()

    def _cannot_encode(self, url: str, error: FetchError) -> None:
        self._unfit, self._last_refusal = self._unfit + 1, error.detail
        if self._unfit >= MOST_IN_A_ROW:
            raise self._refuses_all(self._unfit)
        self._refused(url, error)

    def _enqueue(self, document: EncodedItem) -> None:
        self._forget(self._waiting.get(document.key))
        self._waiting[document.key] = document
        self._waiting_bytes += len(document.data)

    def _key(self, fields: dict[str, Any], page_url: str | None) -> str:
        """The same for the same item in every run, so that a repeat overwrites."""
        values = [page_url] if page_url else [fields.get(name) for name in self.job.options.item_key]
        if fields.get("_id") is not None:
            values = [fields["_id"]]
        if not values or None in values or "" in values:
            return sha256(to_json(fields, orjson.OPT_SORT_KEYS)).hexdigest()
        return str(values[0]) if len(values) == 1 else to_json(values, orjson.OPT_SORT_KEYS).decode()

    def _forget(self, document: EncodedItem | None) -> None:
        if document and self._waiting.get(document.key) is document:
            del self._waiting[document.key]
            self._waiting_bytes -= len(document.data)

    def _refused(self, url: str, error: FetchError) -> None:
        error.url, error.detail = url, f"not stored in {self.place}: {error.detail[:500]}"
        logger.error("An item from %s was %s", url or "start()", error.detail)
        self.job.supervisor.stats.inc_value(f"larbin/{self.name}/refused")
        self.job.gaps.add(error)

    def _refuses_all(self, count: int) -> JobError:
        items = f"the last {count:,} items" if count > 1 else "the only item"
        return JobError(f"{self.place} has refused {items}: {self._last_refusal[:500]}")

    async def flush(self) -> None:
        async with self._sending:
            if not self._has_loaded:
                await self._load_suspects()
            for batch in _batches(list(self._waiting.values())):
                await self._unless_stopped(asyncio.create_task(self._judge(batch)))
            await self._keep_suspects()

    async def _conclude(self) -> None:
        """No later item will speak for the suspects that are left."""
        count = len(self._suspects) + self._unfit
        if count >= (MOST_AT_THE_END if self._has_stored else 1):
            raise self._refuses_all(count)
        if suspects := self._suspects:
            self._suspects = {}
            for document, error in suspects.values():
                self._refused(document.url, error)
            await self.job.committer.commit([])

    async def _load_suspects(self) -> None:
        """Those of an earlier run get another try."""
        tables = self.job.tables
        rows = await tables.call(lambda: [row for _, row in tables.store.rows(SUSPECTS) if row])
        for name, key, url, data in rows:
            if name == self.name:
                self._kept[key] = EncodedItem(key, url, b64decode(data))
                self._enqueue(self._waiting.get(key, self._kept[key]))
        self._has_loaded = True

    async def _keep_suspects(self) -> None:
        """At once, since the commit that waits for this flush acknowledges their pages."""
        suspects, tables = {key: document for key, (document, _) in self._suspects.items()}, self.job.tables
        if suspects != self._kept:
            rows = {f"{self.name} {key}": to_json(None) for key in self._kept.keys() - suspects.keys()}
            for key, url, data in set(suspects.values()) - set(self._kept.values()):
                rows[f"{self.name} {key}"] = to_json([self.name, key, url, data])
            await tables.call(tables.store.commit, Batch(rows={SUSPECTS.name: rows}))
            self._kept = suspects

    async def _unless_stopped(self, delivery: asyncio.Task[None]) -> None:
        engine, grace = self.job.supervisor.engine, OUTAGE_GRACE
        try:
            while not (await asyncio.wait([delivery], timeout=POLL))[0]:
                # When a limit ends the crawl, a database that is merely slow has its usual time.
                if engine.is_interrupted() or (self._outage and engine.is_closing()):
                    grace -= POLL
                if grace <= 0 or self.job.supervisor.failure:
                    raise JobError(f"cannot write to {self.place}: {self._outage or 'no answer'}")
            delivery.result()
        finally:
            delivery.cancel()

    async def _judge(self, batch: list[EncodedItem]) -> None:
        refusals, accused = await self._deliver(batch), []
        for document in batch:
            is_latest = self._waiting.get(document.key) is document
            self._forget(document)
            if document.key not in refusals:
                accused += [suspect for suspect, _ in self._suspects.values()]
                self._suspects = {}
            elif is_latest:
                self._suspects[document.key] = document, refusals[document.key]
                self._last_refusal = refusals[document.key].detail
        for again in _batches(accused):
            refusals = await self._deliver(again)
            for document in again:
                if document.key in refusals:
                    self._refused(document.url, refusals[document.key])
        if len(self._suspects) >= MOST_IN_A_ROW:
            raise self._refuses_all(len(self._suspects))

    async def _deliver(self, batch: list[EncodedItem]) -> dict[str, FetchError]:
        """Send a batch until each item is stored or refused. Returns the refusals by key."""
        refusals: dict[str, FetchError] = {}
        pause = POLL
        while True:
            problems = await self._attempt(batch)
            if stored := len(batch) - len(problems):
                self._has_stored = True
                self.job.supervisor.stats.inc_value(f"larbin/{self.name}/stored", stored)
            refusals |= {
                batch[at].key: error for at, error in problems.items() if isinstance(error, FetchError)
            }
            if not (outages := {at: error for at, error in problems.items() if isinstance(error, Outage)}):
                break
            outage, batch = next(iter(outages.values())), [batch[at] for at in outages]
            if not self._outage:
                logger.warning("Waiting for %s: %s. Nothing is lost.", self.place, outage)
            self._outage = outage
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        if self._outage:
            logger.warning("%s is back, and the crawl goes on.", self.place)
            self._outage = None
        return refusals

    async def _attempt(self, batch: list[EncodedItem]) -> Problems:
        try:
            return await self.send(batch)
        except Outage as outage:
            return dict.fromkeys(range(len(batch)), outage)
        except FetchError as refusal:
            if not (half := len(batch) // 2):
                return {0: refusal}
        first, second = await self._attempt(batch[:half]), await self._attempt(batch[half:])
        return first | {half + position: problem for position, problem in second.items()}


def _batches(documents: list[EncodedItem]) -> Iterator[list[EncodedItem]]:
    batch: list[EncodedItem] = []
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
