"""The reports that are made from the job's tables once the crawl has stopped."""

from __future__ import annotations

import csv
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from larbinpack.errors import JobError
from larbinpack.job.chains import Chains
from larbinpack.job.job import Job
from larbinpack.job.summing import INCOMPLETE
from larbinpack.outputs.exporters import as_text
from larbinpack.outputs.lines import check_writable
from larbinpack.outputs.seed_report import seed_rows
from larbinpack.plumbing import replacing

logger = logging.getLogger("larbinpack")

AUDIT_FAILED = 2  # the exit code


def install_reports(job: Job, feeds: Iterable[object]) -> None:
    options = job.options
    in_use = [*options.seeds, *map(str, feeds)]
    for name, report in ((options.audit, _report_audit), (options.seed_report, _report_seeds)):
        if name and job.has_links:
            if not Path(name).suffix:
                raise JobError(f"a report needs the name of a CSV file, such as report.csv, not {name!r}")
            if any(Path(name).resolve() == Path(other).resolve() for other in in_use):
                raise JobError(f"the report would overwrite {name}: name another file")
            check_writable(Path(name))
            in_use.append(name)
            job.on_end.append(partial(report, job, Path(name)))
    if options.audit and job.has_links:
        # If this run is killed, the last one's report must not pass for its own.
        job.on_begin.append(partial(Path(options.audit).unlink, missing_ok=True))


async def _report_seeds(job: Job, path: Path) -> None:
    await _write(job, path, lambda file, chains: _write_csv(file, seed_rows(chains)))


async def _report_audit(job: Job, path: Path) -> None:
    from larbinpack.features.audit.findings import Finding, Findings
    from larbinpack.features.audit.page import write_page

    attempts: list[Findings] = []  # an outage of the store makes the writing start over

    def write(file: IO[str], chains: Chains) -> int:
        attempts.append(findings := Findings(chains, job.options.ignore))
        if path.suffix.lower() in (".html", ".htm"):
            return write_page(file, findings, job.summary.headline if job.summary else "")
        return _write_csv(file, chain([Finding._fields], findings))

    await _write(job, path, write)
    job.remarks += attempts[-1].summary(str(path))
    if failing := [verdict for verdict in job.options.fail_on if attempts[-1].pages_by_target[verdict]]:
        logger.error("The audit fails, since targets are %s: see %s", " and ".join(failing), path)
        job.supervisor.exit_with(AUDIT_FAILED)
    if job.options.fail_on and job.summary and "at_limit" in job.summary.skipped:
        job.supervisor.exit_with(INCOMPLETE)  # a gate must not pass with URLs unchecked


async def _write(job: Job, path: Path, fill: Callable[[IO[str], Chains], int]) -> None:
    def write() -> int:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Every worker writes the whole report, and whoever ends last has the last word.
        with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            return fill(file, Chains(job.store, job.keys.canonicalize))

    logger.info("Wrote %s rows to %s", f"{await job.tables.call(write):,}", path)


def _write_csv(file: IO[str], rows: Iterable[Sequence[Any]]) -> int:
    """Returns the number of rows below the header."""
    writer, count = csv.writer(file), -1
    for row in rows:
        writer.writerow(map(as_text, row))
        count += 1
    return count
