"""The store of a lone process: one SQLite file in JOBDIR, or a temporary one."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import orjson
from filelock import FileLock, Timeout

from larbinpack.errors import JobError
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import IN_RAM, Changes, Entry, Queue, Saved
from larbinpack.plumbing import replacing
from larbinpack.seen.table import Logs
from larbinpack.stores.base import (
    FORMAT,
    TIMELINE_NAMES,
    Batch,
    Due,
    QueueFront,
    Store,
    count_by_queue,
    pack_clock,
    unpack_clock,
)
from larbinpack.stores.tables import SHARD_STATE, Timeline

FILE_NAME = "larbin.sqlite"
# What format 1 lacks. Running it again changes nothing.
ADDITIONS = f"""
INSERT OR IGNORE INTO lengths VALUES (4, 0), (5, 0);
CREATE TABLE IF NOT EXISTS times (topic TEXT, key TEXT, at REAL, PRIMARY KEY (topic, key)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS timelines ON times (topic, at);
PRAGMA user_version = {FORMAT};
"""
SCHEMA = f"""
BEGIN;
CREATE TABLE lanes (id INTEGER PRIMARY KEY, name TEXT UNIQUE, clock BLOB, wake REAL, aside INTEGER DEFAULT 0);
CREATE INDEX waiting ON lanes (aside, wake) WHERE wake IS NOT NULL;
CREATE TABLE entries (
    lane INTEGER, rank INTEGER, id INTEGER, queue INTEGER, record BLOB, PRIMARY KEY (lane, rank, id)
) WITHOUT ROWID;
CREATE TABLE lengths (queue INTEGER PRIMARY KEY, length INTEGER);
INSERT INTO lengths VALUES (0, 0), (1, 0), (2, 0), (3, 0);
CREATE TABLE logs (name TEXT, data BLOB);
CREATE INDEX logs_by_name ON logs (name);
CREATE TABLE notes (topic TEXT, key TEXT, value BLOB, PRIMARY KEY (topic, key)) WITHOUT ROWID;
CREATE TABLE places (budget TEXT, spender TEXT, PRIMARY KEY (budget, spender)) WITHOUT ROWID;
CREATE TABLE budgets (budget TEXT PRIMARY KEY, spent INTEGER) WITHOUT ROWID;
CREATE TABLE input (line BLOB);
CREATE INDEX input_by_line ON input (line);
{ADDITIONS}
COMMIT;
"""
_ENTRIES = "SELECT rank, id, queue, record FROM entries WHERE lane = ? ORDER BY rank, id LIMIT ?"

P = ParamSpec("P")
T = TypeVar("T")


def _explanation(store: SqliteStore, error: sqlite3.DatabaseError) -> JobError:
    if type(error) is sqlite3.DatabaseError:
        return JobError(f"{store.place} is damaged ({error}): restore it, or start a new job")
    return JobError(f"cannot use {store.place}: {error}")


def _explained(method: Callable[Concatenate[SqliteStore, P], T]) -> Callable[Concatenate[SqliteStore, P], T]:
    @wraps(method)
    def explaining(store: SqliteStore, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(store, *args, **kwargs)
        except sqlite3.DatabaseError as error:
            raise _explanation(store, error) from None

    return explaining


def _create(file: Path) -> None:
    """Whole or not at all, so that an empty file is always a damaged one."""
    with replacing(file) as draft, closing(sqlite3.connect(draft)) as db:
        db.executescript(f"PRAGMA journal_mode = OFF; {SCHEMA}")


class SqliteStore(Store):
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, SQLite makes a temporary file that goes with the process, however that ends."""
        self.folder = folder or Path()
        self.durable = self.has_folder = folder is not None
        self.place = f"JOBDIR {folder}" if folder else "the temporary store"
        self._cleanup = ExitStack()
        self._finalize = weakref.finalize(self, self._cleanup.close)

    @classmethod
    def for_crawl(cls, jobdir: str | None) -> Self:
        """Open a job, or create it, and keep other crawls out."""
        store = cls(Path(jobdir) if jobdir else None)
        try:
            if jobdir:
                store.folder.mkdir(parents=True, exist_ok=True)
                store._cleanup.enter_context(
                    FileLock(store.folder / "larbin.lock", timeout=0, thread_local=False)
                )
        except Timeout:
            raise JobError(f"JOBDIR {jobdir} is in use by another crawl") from None
        except OSError as error:
            raise JobError(f"cannot use {jobdir}: {error.strerror}") from None
        return store._connected("rwc")

    @classmethod
    def existing(cls, jobdir: str, *, writable: bool = False) -> Self:
        """Open a job to look into it, whether or not it is running."""
        store = cls(Path(jobdir))
        if not (store.folder / FILE_NAME).is_file():
            raise JobError(f"{jobdir} holds no larbinpack job")
        # Without a write-ahead log beside the file, even "ro" would create one.
        in_use = (store.folder / f"{FILE_NAME}-wal").exists()
        return store._connected("rw" if writable else "ro" if in_use else "ro&immutable=1")

    def _connected(self, mode: str) -> Self:
        try:
            self._connect(mode)
        except JobError:
            self.close()
            raise
        return self

    @_explained
    def _connect(self, mode: str) -> None:
        file = (self.folder / FILE_NAME).absolute()
        if self.durable and mode == "rwc" and not file.exists():
            _create(file)
        # `scrapy shell` opens the store in one thread and crawls in another.
        uri = f"{file.as_uri()}?mode={mode}" if self.durable else ""
        self._db = db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        # A transaction that began by reading could not wait for a command's write, and would fail.
        db.isolation_level = "IMMEDIATE"
        self._cleanup.callback(db.close)
        if not self.durable:
            db.executescript(SCHEMA)
        ((version,),) = db.execute("PRAGMA user_version")
        self.check_format(version)
        if not version:
            raise JobError(f"{self.place} is damaged ({FILE_NAME} is empty): restore it, or start a new job")
        if mode == "rwc":
            db.execute(f"PRAGMA journal_mode = {'WAL' if self.durable else 'MEMORY'}")
            db.execute(f"PRAGMA synchronous = {'NORMAL' if self.durable else 'OFF'}")
            db.execute("PRAGMA wal_autocheckpoint = 8000")  # each commit rewrites much the same pages
            db.execute("PRAGMA cache_size = -16000")

    @_explained
    def set_format(self) -> None:
        if self.version < FORMAT:
            self._db.executescript(f"BEGIN; {ADDITIONS} COMMIT;")

    @_explained
    def load(self, shard: int) -> Saved:
        with self._db as db:
            db.execute("UPDATE lanes SET wake = 0 WHERE aside = 0 AND wake = ?", [IN_RAM.wake])
            db.execute("UPDATE lanes SET wake = 0, aside = 0 WHERE aside = 1 AND wake IS NOT NULL")
        return Saved(self.value(SHARD_STATE) or {}, self.logs(shard), self.lengths())

    @_explained
    def commit(self, batch: Batch) -> None:
        with self._db as db:
            for changes in batch.shards.values():
                self._apply(changes)
            for table, rows in batch.rows.items():
                place, value = ("times", float) if table in TIMELINE_NAMES else ("notes", bytes)
                kept = [(table, key, value(row)) for key, row in rows.items() if row]
                db.executemany(f"REPLACE INTO {place} VALUES (?, ?, ?)", kept)
                deleted = [(table, key) for key, row in rows.items() if not row]
                db.executemany(f"DELETE FROM {place} WHERE topic = ? AND key = ?", deleted)
            db.executemany(
                "DELETE FROM input WHERE rowid = (SELECT rowid FROM input WHERE line = ?)",
                [(line,) for line in batch.consumed],
            )

    def _apply(self, changes: Changes) -> None:
        db, now = self._db, changes.meta["at"]
        db.executemany(
            "INSERT INTO lanes (name, wake, aside) VALUES (?1, ?2, ?3)"
            " ON CONFLICT (name) DO UPDATE SET wake = ?2, aside = ?3",
            [(name, *(waiting or (None, False))) for name, waiting in changes.waiting.items()],
        )
        db.executemany(
            "INSERT INTO lanes (name, wake) VALUES (?1, ?2)"
            " ON CONFLICT (name) DO UPDATE SET wake = ?2 WHERE wake IS NULL OR ?2 = 0",
            [(name, 0.0 if urgent else now) for name, urgent in changes.arrivals.items()],
        )
        db.executemany(
            "UPDATE lanes SET clock = ? WHERE name = ?",
            [(pack_clock(state), name) for name, state in changes.clocks.items()],
        )
        db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", self._rows(changes.added))
        db.executemany(
            "DELETE FROM entries WHERE lane = ? AND rank = ? AND id = ?",
            [row[:3] for row in self._rows(changes.removed)],
        )
        counts = zip(
            count_by_queue(changes.added), count_by_queue(changes.removed), range(len(Queue)), strict=True
        )
        db.executemany("UPDATE lengths SET length = length + ? - ? WHERE queue = ?", counts)
        for name, data in (*changes.url_logs, *changes.content_logs):
            if data is None:
                db.execute("DELETE FROM logs WHERE name = ?", [name])
            else:
                db.execute("INSERT INTO logs VALUES (?, ?)", [name, data])
        db.execute("REPLACE INTO notes VALUES ('job', 'shard', ?)", [orjson.dumps(changes.meta)])

    def _rows(self, by_host_queue: dict[str, list[Entry]]) -> list[tuple[int, int, int, int, bytes]]:
        rows = []
        for name, entries in by_host_queue.items():
            number = self._host_queue(name)[:1]
            rows += [number + entry for entry in entries]
        return rows

    def _host_queue(self, name: str) -> tuple[int, bytes | None]:
        return self._db.execute("SELECT id, clock FROM lanes WHERE name = ?", [name]).fetchone() or (0, None)

    @_explained
    def heads(self, wanted: Sequence[tuple[int, str, int]]) -> list[QueueFront]:
        heads = []
        for _, name, count in wanted:
            number, clock = self._host_queue(name)
            rows = self._db.execute(_ENTRIES, [number, count]).fetchall() if number else []
            heads.append(QueueFront(unpack_clock(clock), list(map(Entry._make, rows))))
        return heads

    @_explained
    def due(self, shards: Sequence[int], now: float, limit: int, with_aside: bool) -> Due:
        def first(aside: bool, until: float, count: int) -> list[tuple[int, str]]:
            query = "SELECT 0, name FROM lanes WHERE aside = ? AND wake <= ? ORDER BY wake LIMIT ?"
            return self._db.execute(query, [aside, until, count]).fetchall()

        host_queues = first(False, now, limit + 1) + (first(True, now, limit + 1) if with_aside else [])
        return Due(host_queues[:limit], len(host_queues) > limit, bool(first(False, 1e300, 1)))

    @_explained
    def raw_values(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        query = "SELECT value FROM notes WHERE topic = ? AND key = ?"
        return [(self._db.execute(query, [table, key]).fetchone() or [None])[0] for key in keys]

    def raw_rows(self, table: str) -> Iterator[tuple[str, bytes]]:
        return self._db.execute("SELECT key, value FROM notes WHERE topic = ?", [table])

    def before(self, timeline: Timeline, moment: float) -> Iterator[str]:
        query = "SELECT key FROM times WHERE topic = ? AND at < ? ORDER BY at"
        return (key for (key,) in self._db.execute(query, [timeline.name, moment]))

    @_explained
    def count_before(self, timeline: Timeline, moment: float) -> tuple[int, float | None]:
        rows = "FROM times WHERE topic = ?1"
        query = f"SELECT (SELECT count(*) {rows} AND at < ?2), (SELECT min(at) {rows})"
        count, earliest = self._db.execute(query, [timeline.name, moment]).fetchone()
        return count, earliest

    @_explained
    def spend(self, budget: str, spender: str, limit: int) -> bool:
        with self._db as db:
            if db.execute(
                "SELECT 1 FROM places WHERE budget = ? AND spender = ?", [budget, spender]
            ).fetchall():
                return True
            charge = (
                "INSERT INTO budgets VALUES (?, 1)"
                " ON CONFLICT (budget) DO UPDATE SET spent = spent + 1 WHERE spent < ?"
            )
            if granted := db.execute(charge, [budget, limit]).rowcount > 0:
                db.execute("INSERT INTO places VALUES (?, ?)", [budget, spender])
            return granted

    @_explained
    def refund(self, budget: str, spender: str) -> None:
        with self._db as db:
            if db.execute("DELETE FROM places WHERE budget = ? AND spender = ?", [budget, spender]).rowcount:
                db.execute("UPDATE budgets SET spent = spent - 1 WHERE budget = ?", [budget])

    @_explained
    def push_input(self, lines: Sequence[bytes]) -> None:
        with self._db as db:
            db.executemany("INSERT INTO input VALUES (?)", [(line,) for line in lines])

    @_explained
    def read_input(self, limit: int) -> list[bytes]:
        return [
            line for (line,) in self._db.execute("SELECT line FROM input ORDER BY rowid LIMIT ?", [limit])
        ]

    @_explained
    def lengths(self) -> list[int]:
        lengths = dict(self._db.execute("SELECT queue, length FROM lengths"))
        return [lengths.get(queue, 0) for queue in Queue]

    def host_queues(self) -> Iterator[tuple[str, ClockState | None]]:
        rows = self._db.execute("SELECT name, clock FROM lanes INDEXED BY waiting WHERE wake IS NOT NULL")
        return ((name, unpack_clock(clock)) for name, clock in rows)

    def entries(self, host_queue: str) -> Iterator[Entry]:
        return map(Entry._make, self._db.execute(_ENTRIES, [self._host_queue(host_queue)[0], -1]))

    @_explained
    def logs(self, shard: int) -> Logs:
        """Streamed, since they outweigh their tables. Cursors that are open together share a snapshot."""
        return {
            name: self._parts(self._db.execute("SELECT data FROM logs WHERE name = ? ORDER BY rowid", [name]))
            for (name,) in self._db.execute("SELECT DISTINCT name FROM logs")
        }

    def _parts(self, log: sqlite3.Cursor) -> Iterator[bytes]:
        try:
            yield from (data for (data,) in log)
        except sqlite3.DatabaseError as error:
            raise _explanation(self, error) from None

    @_explained
    def clear(self) -> int:
        tables = ["lanes", "entries", "logs", "notes", "places", "budgets", *["times"] * (self.version >= 3)]
        with self._db as db:
            db.execute("UPDATE lengths SET length = 0")
            return sum(db.execute(f"DELETE FROM {table}").rowcount for table in tables)

    def close(self) -> None:
        self._finalize()
