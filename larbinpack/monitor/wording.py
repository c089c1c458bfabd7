"""Figures in words, for the terminal and the log."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping

from larbinpack.job.gaps import added_up
from larbinpack.job.summing import by_kind
from larbinpack.monitor.status import CHANGES, Status, queued
from larbinpack.summary import Summary
from larbinpack.urls.parse import without_credentials

LONGEST_TEXT = 2000
OUTPUTS_SHOWN = 8
NO_OUTPUT = "none; add -o pages.jsonl to keep what is crawled"
NO_OUTPUT_OF_A_JOB = "none; a job fetches no page twice, so to keep them start a new one with -o pages.jsonl"
# Controls, line breaks, what reorders text, and what has no UTF-8. Joiners belong to emoji and to Persian.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from outside, with no password and nothing that a terminal would act on."""
    text = without_credentials(text[: 10 * LONGEST_TEXT])[:LONGEST_TEXT]
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds)) if seconds else "before this job"


def size(count: float) -> str:
    for unit in ("kB", "MB", "GB", "TB"):
        count /= 1000
        if count < 1000 or unit == "TB":
            break
    return f"{count:,.1f} {unit}"


def rate(status: Status) -> str:
    return f"{status['rate']:,.{1 if status['rate'] < 10 else 0}f}/s"


def breakdown(counts: Mapping[str, int]) -> str:
    """``7 (5 timeout, 2 no_dns)``"""
    ordered = sorted(counts.items(), key=lambda pair: -pair[1])
    parts = ", ".join(f"{count:,} {name}" for name, count in ordered if count)
    return f"{sum(counts.values()):,} ({parts})" if parts else "0"


def state(status: Status) -> str:
    word = "mostly failing" if status["state"] == "failing" else status["state"]
    return f"{word} ({status['detail']})" if status["detail"] else word


def progress(status: Status) -> list[str]:
    """The parts of a progress line."""
    left = status["seconds_left"]
    parts = [
        "" if status["state"] == "running" and not status["detail"] else printable(state(status)),
        counted(status["pages"], "page"),
        rate(status),
        counted(status["items"], "item") if status["items"] != status["pages"] else "",
        f"{queued(status):,} queued",
        counted(status["hosts"], "host"),
        counted(sum(status["failures"].values()), "error"),
        "" if left is None else f"{duration(left)} left",
    ]
    return list(filter(None, parts))


def results(status: Status, summary: Summary, *, is_stored: bool) -> list[tuple[str, str]]:
    """What a crawl has come to, as labelled rows."""
    rows = [("Pages", f"{status['pages']:,} ({size(status['bytes'])} downloaded)")]
    if status["items"] != status["pages"]:
        rows.append(("Items", f"{status['items']:,}"))
    if refresh := status["refresh"]:
        rows.append(("Changes", ", ".join(f"{refresh.get(name, 0):,} {name}" for name in CHANGES)))
        oldest = moment(refresh.get("oldest_check", 0))
        rows.append(("Not checked", f"{refresh.get('not_checked', 0):,}; the oldest check is from {oldest}"))
    rows += [("Duplicates", f"{status['duplicates']:,}"), ("Failures", breakdown(summary.failed))]
    if summary.skipped:
        rows.append(("Not followed", breakdown(summary.skipped)))
    rows.append(("Left", breakdown(summary.left)))
    queues = status["queues"]
    if queues.get("failed"):
        rows.append(("To retry", f"{queues['failed']:,} temporary failures"))
    if queues.get("held"):
        rows.append(("Held back", f"{queues['held']:,} by a rule or a budget, for a run that allows them"))
    if figures := status["output_stats"]:
        rows.append(("Spider", ", ".join(f"{name}: {value}" for name, value in figures.items())))
    outputs = status["outputs"] or [NO_OUTPUT_OF_A_JOB if is_stored else NO_OUTPUT]
    more = f" and {len(outputs) - OUTPUTS_SHOWN} more" if len(outputs) > OUTPUTS_SHOWN else ""
    return [*rows, ("Output", ", ".join(outputs[:OUTPUTS_SHOWN]) + more)]


def report(headline: str, rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join([printable(headline), *(f"  {label:<14}{printable(text)}" for label, text in rows)])


def summary(status: Status, summary: Summary | None, *, is_stored: bool) -> str:
    """Without a ``summary`` the crawl has ended on an error, and only this run's counts are at hand."""
    summary = summary or Summary(False, "", 0, *by_kind(added_up([status]), queued(status)))
    rows = [
        ("Time", duration(status["at"] - status["started"])),
        *results(status, summary, is_stored=is_stored),
    ]
    rows += [("Set aside", host) for host in summary.set_aside]
    return report(status["verdict"], [*rows, *(("Note", note) for note in summary.notes)])
