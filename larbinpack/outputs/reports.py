"""The reports that are made from the job's tables once the crawl has stopped."""

from __future__ import annotations

import csv
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from larbinpack.crawl.run import Run
from larbinpack.errors import JobError
from larbinpack.outputs.audit import audit_rows
from larbinpack.outputs.chains import Chains
from larbinpack.outputs.exporters import as_text
from larbinpack.outputs.lines import check_writable
from larbinpack.outputs.seed_report import seed_rows

logger = logging.getLogger("larbinpack")

Report = Callable[[Chains], Iterator[Sequence[Any]]]


def install_reports(run: Run, feeds: Iterable[object]) -> None:
    in_use = [*run.options.seeds, *map(str, feeds)]
    for name, report in ((run.options.audit, audit_rows), (run.options.seed_report, seed_rows)):
        if name and run.links:
            if not Path(name).suffix:
                raise JobError(f"a report needs the name of a CSV file, such as report.csv, not {name!r}")
            if any(Path(name).resolve() == Path(other).resolve() for other in in_use):
                raise JobError(f"the report would overwrite {name}: name another file")
            check_writable(Path(name))
            in_use.append(name)
            run.on_end.append(partial(_write, run, Path(name), report))


async def _write(run: Run, path: Path, report: Report) -> None:
    def write() -> int:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every worker writes the whole report, and whoever ends last has the last word.
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with draft.open("w", newline="", encoding="utf-8") as file:
                writer, count = csv.writer(file), -1
                for row in report(Chains(run.store, run.keys.spell)):
                    writer.writerow(map(as_text, row))
                    count += 1
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return count

    logger.info("Wrote %s rows to %s", f"{await run.tables.call(write):,}", path)
