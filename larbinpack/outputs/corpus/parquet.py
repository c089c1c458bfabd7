"""A table in Parquet, as a folder of parts.

Parquet cannot be added to. So rows first go to a spool, which readers pass over for the ``_`` in its name,
and a spool becomes a part once it is committed. A part has its spool's name, so making it twice does no harm.
"""

from __future__ import annotations

import asyncio
import secrets
import time
from pathlib import Path
from typing import Any

import orjson
from itemadapter import ItemAdapter

from larbinpack.errors import JobError, missing_extra
from larbinpack.job.job import Job
from larbinpack.options import USES, Options
from larbinpack.outputs.base import Output, writable_folder
from larbinpack.outputs.corpus.journal import Journal, Lines
from larbinpack.outputs.lines import sync

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise missing_extra("Parquet", "parquet") from None

PART_BYTES, PART_SECONDS, GROUP_BYTES = 128 << 20, 600, 16 << 20  # of the rows as JSON
_TEXTS = pa.list_(pa.string())
_TYPES = {
    "status": pa.int32(),
    "depth": pa.int32(),
    "noindex": pa.bool_(),
    "fetched_at": pa.timestamp("ms", "UTC"),
    "redirects": _TEXTS,
    "headers": pa.map_(pa.string(), pa.string()),
    "links": pa.list_(pa.struct({"url": pa.string(), "text": pa.string()})),
    "chunks": pa.list_(pa.struct({"text": pa.string(), "headings": _TEXTS, "url": pa.string()})),
    "usage": pa.struct(dict.fromkeys(USES, pa.bool_())),
    "jsonld": _TEXTS,  # each block as JSON, since no two are alike
}


def schema_of(options: Options) -> pa.Schema:
    types = {name: _TYPES.get(name, pa.string()) for name in options.fields}
    for name, selector in (options.extract or {}).items():
        types[name] = _TEXTS if isinstance(selector, list) else pa.string()
    return pa.schema(types | dict.fromkeys(("change", "moved_to") * options.is_refresh, pa.string()))


class Parquet(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._folder, self._schema = writable_folder(job.options.parquet_dir or ""), schema_of(job.options)
        self._lines, self._full = Lines(), list[Journal]()
        self._columns = set(self._schema.names)
        self._is_replaced = job.options.replaces_outputs and not (job.is_resumed or job.store.has_workers)
        part = next(self._folder.glob("part-*.parquet"), None)
        if part and not self._is_replaced and set(names := pq.read_schema(part).names) != self._columns:
            raise JobError(f"{self._folder} has other fields ({', '.join(names)}): name another folder")

    async def open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for pattern in ("part-*.parquet", "_part-*") if self._is_replaced else ():
            for old in self._folder.glob(pattern):
                old.unlink()
        await self._recover()
        self._begin_spool()
        self.job.tables.before_commit.append(self._write)
        self.job.queue.on_reset.append(self._lines.take)
        self.job.on_end.append(self._recover)  # a worker may have been killed since

    async def _recover(self) -> None:
        for path in self._folder.glob("_part-*.jsonl"):
            if (spool := Journal(self.job, path)).open(spool.stored_length()):
                await self._make_part(spool)

    def _begin_spool(self) -> None:
        name = f"_part-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(4)}.jsonl"
        self._spool, self._began = Journal(self.job, self._folder / name), time.monotonic()
        if not self._spool.open(0):  # another worker took it for a dead one's
            self._begin_spool()

    async def write_item(self, item: Any, url: str) -> None:
        if unknown := ItemAdapter(item).keys() - self._columns:
            raise JobError(f"{self._folder} has no column {min(unknown)}: write such items as JSON Lines")
        self._lines.add(item)

    def _write(self) -> None:
        if data := self._lines.take():
            self._spool.write(data, self.wrote)
        is_old = self._spool.length and time.monotonic() > self._began + PART_SECONDS
        if is_old or self._spool.length >= PART_BYTES:
            self._full.append(self._spool)
            self.job.supervisor.spawn(self._make_part_later(self._spool))
            self._begin_spool()

    async def _make_part_later(self, spool: Journal) -> None:
        await self.job.committer.committed()
        self._full.remove(spool)
        self._making = asyncio.ensure_future(self._make_part(spool))
        await asyncio.shield(self._making)

    async def _make_part(self, spool: Journal, *, even_if_empty: bool = False) -> None:
        part = self._folder / f"{spool.path.stem[1:]}.parquet"
        if spool.length or even_if_empty:
            await asyncio.to_thread(self._convert, spool.path, draft := part.with_name(f"_{part.name}"))
            await sync([draft])
            draft.replace(part)
            await sync([part])
        spool.remove()

    def _convert(self, spool: Path, part: Path) -> None:
        with spool.open("rb") as lines, pq.ParquetWriter(part, self._schema, compression="zstd") as writer:
            while some := lines.readlines(GROUP_BYTES):
                rows = [orjson.loads(line) for line in some if line.endswith(b"\n")]
                writer.write_table(
                    pa.table([_column(field, rows) for field in self._schema], self._schema.names)
                )

    async def close(self) -> None:
        if hasattr(self, "_making"):
            await self._making
        if self.job.store.durable and self.job.supervisor.failure:
            return
        if not self.job.store.durable and (data := self._lines.take()):
            self._spool.write(data, self.wrote)
        for spool in (*self._full, self._spool):
            await self._make_part(spool, even_if_empty=not any(self._folder.glob("part-*.parquet")))


def _column(field: pa.Field, rows: list[dict[str, Any]]) -> pa.Array:
    values = [row.get(field.name) for row in rows]
    if field.name == "jsonld":
        values = [blocks and [orjson.dumps(block).decode() for block in blocks] for blocks in values]
    is_time = pa.types.is_timestamp(field.type)
    return pa.array(values, pa.string()).cast(field.type) if is_time else pa.array(values, field.type)
