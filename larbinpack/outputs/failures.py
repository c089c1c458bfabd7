"""The failures file: a line of JSON for each URL that gave no page."""

from pathlib import Path

import orjson

from larbinpack.errors import FetchError
from larbinpack.job.job import Job
from larbinpack.outputs.base import Output
from larbinpack.outputs.lines import check_writable, repair_end, sync

FIELDS = ("url", "reason", "detail", "status", "referrer", "seed", "tag")


class Failures(Output):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._path, self._lines = Path(job.options.failures or ""), list[bytes]()
        check_writable(self._path)

    async def open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        repair_end(self._path, torn=self.job.is_resumed)
        self._path.touch()
        self.job.gaps.on_failure.append(self._add)

    def _add(self, error: FetchError) -> None:
        row = {name: getattr(error, name) for name in FIELDS}
        self._lines.append(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

    async def flush(self) -> None:
        if self._lines:
            with self._path.open("ab") as file:
                file.writelines(self._lines)
            self._lines.clear()
            if self.job.store.durable:
                await sync([self._path])
