"""The figures of one run, which are stored, served and printed in this one form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from filelock import BaseFileLock, FileLock, Timeout

HOSTS_SHOWN = 10
LIVE_FILE = "larbin.live"

State = Literal["running", "paused", "idle", "stalled", "stopping", "ended", "lost"]


class BusyHost(TypedDict):
    host: str
    requests: int  # since it last came into RAM
    delay: float
    due: float


class BlockedHost(TypedDict):
    host: str
    reason: str
    due: float


class Table(TypedDict):
    keys: int
    fill: float


class Status(TypedDict):
    spider: str
    worker: str
    state: State
    detail: str
    started: float
    at: float
    # Counted since the start
    pages: int
    items: int
    bytes: int
    duplicates: int
    failures: dict[str, int]
    skipped: dict[str, int]
    # As things stand
    rate: float
    queues: dict[str, int]
    hosts: int
    blocked_hosts: int
    busiest: list[BusyHost]
    blocked: list[BlockedHost]
    tables: dict[str, Table]
    done: float | None  # the share of the nearest limit
    seconds_left: float | None
    outputs: list[str]
    output_stats: dict[str, Any]


def is_live(status: Status) -> bool:
    return status["state"] not in ("ended", "lost")


def with_losses(runs: Mapping[str, Status], live: Iterable[str]) -> list[Status]:
    """The runs, oldest first. One that is gone without saying so is marked as lost."""
    marked = {token: run.copy() for token, run in runs.items()}
    for token in marked.keys() - set(live):
        if is_live(marked[token]):
            marked[token].update({"state": "lost", "detail": "it was killed, or stopped on an error"})
    return sorted(marked.values(), key=lambda run: run["started"])


def combine(runs: Sequence[Status]) -> Status:
    """The whole of a job: what all runs have counted, and how things stand with those that are live."""
    live = list(filter(is_live, runs))
    lead = max(live or runs, key=lambda run: (run["state"] == "running", run["at"]))
    whole = lead.copy()
    whole["started"] = min(run["started"] for run in runs)
    for count in ("pages", "items", "bytes", "duplicates"):
        whole[count] = sum(run[count] for run in runs)
    for reasons in ("failures", "skipped"):
        whole[reasons] = _added(run[reasons] for run in runs)
    for gauge in ("hosts", "blocked_hosts"):
        whole[gauge] = sum(run[gauge] for run in live)
    whole["rate"] = sum(run["rate"] for run in live)
    whole["queues"] = _added(run["queues"] for run in live or [lead])
    busiest = (host for run in live for host in run["busiest"])
    whole["busiest"] = sorted(busiest, key=lambda host: -host["requests"])[:HOSTS_SHOWN]
    whole["blocked"] = [host for run in live for host in run["blocked"]][:HOSTS_SHOWN]
    whole["outputs"] = sorted({output for run in runs for output in run["outputs"]})
    whole["tables"] = {}
    for name in lead["tables"]:
        parts = [run["tables"][name] for run in live or [lead]]
        fill = sum(part["fill"] for part in parts) / len(parts)
        whole["tables"][name] = Table(keys=sum(part["keys"] for part in parts), fill=fill)
    return whole


def _added(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return dict(total)


# Trying the job's own lock could turn a starting crawl away. For this one, the crawl waits.


def mark_live(jobdir: str) -> BaseFileLock:
    """Have ``is_marked_live`` hold until the lock is released, or this process ends."""
    lock = FileLock(Path(jobdir, LIVE_FILE), thread_local=False)
    lock.acquire(timeout=2)
    return lock


def is_marked_live(jobdir: str | Path) -> bool:
    if not (path := Path(jobdir, LIVE_FILE)).exists():
        return False
    try:
        with FileLock(path, timeout=0.1):  # another onlooker may have it for a moment
            return False
    except Timeout:
        return True
    except OSError:  # it cannot be tried, but a crawl that has ended leaves no write-ahead log
        return any(Path(jobdir).glob("*-wal"))
