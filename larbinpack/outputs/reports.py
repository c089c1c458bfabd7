"""The reports that are made from the job's notes once the crawl has stopped."""

from __future__ import annotations

import csv
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler

from larbinpack.components.job import Job
from larbinpack.components.lines import check_writable
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.page import as_text
from larbinpack.errors import JobError
from larbinpack.outputs.audit import audit_rows
from larbinpack.outputs.chains import Chains
from larbinpack.outputs.seed_report import seed_rows

logger = logging.getLogger("larbinpack")

Report = Callable[[Chains], Iterator[Sequence[Any]]]


def install_reports(crawler: Crawler) -> None:
    job = Job.of(crawler)
    for name, report in ((job.options.audit, audit_rows), (job.options.seed_report, seed_rows)):
        if name and isinstance(crawler.spider, LinkSpider):
            if not Path(name).suffix:
                raise JobError(f"a report needs the name of a CSV file, such as report.csv, not {name!r}")
            if any(Path(name).resolve() == Path(other).resolve() for other in _files_in_use(job)):
                raise JobError(f"the report would overwrite {name}: name another file")
            check_writable(Path(name))
            job.on_end.append(partial(_write, job, Path(name), report))


def _files_in_use(job: Job) -> list[str]:
    both = [job.options.audit or ""] * (job.options.audit == job.options.seed_report)
    return [*job.options.seeds, *map(str, job.crawler.settings.getdict("FEEDS")), *both]


async def _write(job: Job, path: Path, report: Report) -> None:
    def write() -> int:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every worker writes the whole report, and whoever ends last has the last word.
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with draft.open("w", newline="", encoding="utf-8") as file:
                writer, count = csv.writer(file), -1
                for row in report(Chains(job.store, job.keys.spell)):
                    writer.writerow(map(as_text, row))
                    count += 1
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return count

    logger.info("Wrote %s rows to %s", f"{await job.ask(write):,}", path)
