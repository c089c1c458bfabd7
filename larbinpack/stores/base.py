"""What a job needs of its store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import orjson

from larbinpack.errors import JobError
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import Changes, Entry, Offer, Queue, Saved
from larbinpack.seen.table import Logs
from larbinpack.stores.tables import JOB, TIMELINES, Table, Timeline, V, Value

FORMAT = 3
TIMELINE_NAMES = {timeline.name for timeline in TIMELINES}

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Outage(Exception):
    """The store cannot be reached. The same call may be made again."""


class Fenced(Exception):
    """The store is not as this process left it: what is in RAM must be dropped."""


@dataclass(slots=True)
class Batch:
    """One commit."""

    shards: dict[int, Changes] = field(default_factory=dict)
    mail: dict[int, list[Offer]] = field(default_factory=dict)  # for shards that others own
    rows: dict[str, dict[str, bytes]] = field(default_factory=dict)  # by table and key; b"" deletes
    consumed: list[bytes] = field(default_factory=list)  # lines of input that are now queued


class QueueFront(NamedTuple):
    clock: ClockState | None
    entries: list[Entry]


class Due(NamedTuple):
    host_queues: list[tuple[int, str]]  # with their shards
    more_due: bool  # beyond the limit
    any_live: bool  # host queues that are not set aside wait in the store, due or not


class Store(ABC):
    """Methods block. The event loop makes its calls through ``call``."""

    shards = 1
    durable = True
    has_workers = False  # other processes crawl it too, and own some of its shards
    is_remote = False  # each call is a round trip, so it should carry much
    is_private = True  # only this user writes to it, so what it holds may be unpickled
    has_folder = False  # a JOBDIR, where files can lie beside it
    place: str  # for messages; holds no password
    version = FORMAT  # that it is stored in
    # Set if it is to be cleared, should this still hold once nothing can refuse the run. It reads as empty.
    is_stale: Callable[[], bool] | None = None

    async def call(self, method: Callable[[*Args], T], *args: *Args) -> T:
        return method(*args)

    def shard_of(self, host_queue: str) -> int:
        return 0

    def may_send(self, shard: int) -> bool:
        """Whether this process is sure to own the shard right now. Does not block."""
        return True

    @abstractmethod
    def set_format(self) -> None:
        """Give it today's layout and number. ``migration.convert`` does the rest first."""

    @abstractmethod
    def load(self, shard: int) -> Saved:
        """Take up a shard. Host queues that were in RAM or set aside become due."""

    @abstractmethod
    def commit(self, batch: Batch) -> None:
        """Store a batch so that, wherever this is cut short, nothing is removed before its sequel is in."""

    @abstractmethod
    def heads(self, wanted: Sequence[tuple[int, str, int]]) -> list[QueueFront]:
        """For each shard, host queue and count: the stored clock and the first entries."""

    @abstractmethod
    def due(self, shards: Sequence[int], now: float, limit: int, with_aside: bool) -> Due:
        """The host queues outside RAM whose time has come, longest waiting first."""

    @abstractmethod
    def raw_values(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        """Committed values, as JSON."""

    @abstractmethod
    def raw_rows(self, table: str) -> Iterator[tuple[str, bytes]]:
        """All committed rows of a table, in any order."""

    @abstractmethod
    def before(self, timeline: Timeline, moment: float) -> Iterator[str]:
        """The keys of its committed rows that lie before a moment, about the earliest first."""

    @abstractmethod
    def count_before(self, timeline: Timeline, moment: float) -> tuple[int, float | None]:
        """How many do, and the earliest of all."""

    @abstractmethod
    def spend(self, budget: str, spender: str, limit: int) -> bool:
        """Take one of a budget's places, unless all are taken. Asking again takes no second one."""

    @abstractmethod
    def refund(self, budget: str, spender: str) -> None: ...

    @abstractmethod
    def push_input(self, lines: Sequence[bytes]) -> None:
        """Leave URLs, plain or as JSON, for the crawl to pick up."""

    @abstractmethod
    def read_input(self, limit: int) -> list[bytes]:
        """The first lines of input. They stay until a batch names them as consumed."""

    @abstractmethod
    def clear(self) -> int:
        """Delete the job, but for its input. Say how many things were deleted."""

    # For reports and commands; these need no shard to be taken up, and change nothing.

    @abstractmethod
    def lengths(self) -> list[int]:
        """The length of each queue."""

    @abstractmethod
    def host_queues(self) -> Iterator[tuple[str, ClockState | None]]:
        """Every host queue that may hold entries."""

    @abstractmethod
    def entries(self, host_queue: str) -> Iterator[Entry]: ...

    @abstractmethod
    def logs(self, shard: int) -> Logs:
        """The stored form of a shard's seen tables."""

    @abstractmethod
    def close(self) -> None: ...

    def row(self, table: Table[V], key: str) -> V | None:
        (data,) = [None] if self.is_stale else self.raw_values(table.name, [key])
        row: V | None = orjson.loads(data) if data else None
        return row

    def rows(self, table: Table[V]) -> Iterator[tuple[str, V]]:
        return (
            (key, orjson.loads(data)) for key, data in (() if self.is_stale else self.raw_rows(table.name))
        )

    def value(self, value: Value[V]) -> V | None:
        row: V | None = self.row(JOB, value.key)
        return row

    def set_values(self, rows: Mapping[Value[Any], Any]) -> None:
        self.commit(Batch(rows={JOB.name: {value.key: orjson.dumps(row) for value, row in rows.items()}}))

    def check_format(self, version: int) -> None:
        self.version = version
        if version > FORMAT:
            raise JobError(
                f"{self.place} is in format {version}, and this larbinpack reads up to {FORMAT}: upgrade it"
            )


def pack_clock(state: ClockState) -> bytes:
    return orjson.dumps(tuple(state))


def unpack_clock(data: bytes | None) -> ClockState | None:
    return ClockState(*orjson.loads(data)) if data else None


def count_by_queue(entries: Mapping[str, list[Entry]]) -> list[int]:
    counts = [0 for _ in Queue]
    for host_queue in entries.values():
        for entry in host_queue:
            counts[entry.queue] += 1
    return counts
