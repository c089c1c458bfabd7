"""The figures of one run, which are stored, served and printed in this one form."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, cast, get_args

from filelock import BaseFileLock, FileLock, Timeout

from larbinpack.job.gaps import added_up
from larbinpack.stores.migration import status_in
from larbinpack.stores.tables import Tally

HOSTS_SHOWN = 10
LIVE_FILE = "larbin.live"

FEWEST_FAILURES = 5  # that can make a crawl a failing one
CHANGES = ("new", "changed", "gone", "unchanged")
KEPT_QUEUES = ("failed", "held")

# The worst first: of several workers, that one speaks for the job.
State = Literal["stalled", "failing", "paused", "running", "idle", "stopping", "lost", "ended"]


class BusyHost(TypedDict):
    host: str
    requests: int  # since it last came into RAM
    delay: float
    due: float


class BlockedHost(TypedDict):
    host: str
    reason: str
    due: float
    is_aside: bool  # the crawl does not wait for it, so that time may pass without a try


class Table(TypedDict):
    keys: int
    fill: float


class Status(Tally):
    spider: str
    worker: str
    state: State
    detail: str
    started: float
    at: float
    is_paused: bool
    verdict: str  # once it has ended
    is_complete: bool
    is_at_limit: bool
    # Counted since the start
    pages: int
    items: int
    bytes: int
    duplicates: int
    unchanged: int
    failed_tries: dict[str, int]  # that were repeated, by status or reason
    refresh: dict[str, float]  # its round, the count of each change, not_checked and oldest_check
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


def is_mostly_failing(good: int, bad: int) -> bool:
    return bad > good and bad >= FEWEST_FAILURES


def outcomes(status: Status) -> tuple[int, int]:
    """How many URLs went well, and how many did not."""
    return status["pages"] + status["duplicates"] + status["unchanged"], sum(status["failures"].values())


def queued(status: Status) -> int:
    return sum(length for name, length in status["queues"].items() if name not in KEPT_QUEUES)


def with_losses(runs: Mapping[str, Status], live: Iterable[str]) -> list[Status]:
    """The runs, oldest first. One that is gone without saying so is marked as lost."""
    marked = {token: cast("Status", status_in(run)) for token, run in runs.items()}
    for token in marked.keys() - set(live):
        if is_live(marked[token]):
            marked[token].update({"state": "lost", "detail": "it was killed, or stopped on an error"})
    return sorted(marked.values(), key=lambda run: run["started"])


def combine(runs: Sequence[Status]) -> Status:
    """The whole of a job: what all runs have counted, and how things stand with those that are live."""
    live = list(filter(is_live, runs))
    worst = min(live, key=lambda run: get_args(State).index(run["state"]), default=None)
    lead = worst or max(runs, key=lambda run: run["at"])
    whole = lead.copy()
    whole["started"] = min(run["started"] for run in runs)
    for count in ("pages", "items", "bytes", "duplicates", "unchanged"):
        whole[count] = sum(run[count] for run in runs)
    whole.update(added_up(runs))  # type: ignore[typeddict-item]
    whole["failed_tries"] = _added(run["failed_tries"] for run in live)
    if last := max((run["refresh"] for run in reversed(runs)), key=lambda figures: figures.get("round", 0)):
        # Workers that start together each begin the round by their own clock.
        began = last.get("round", 0)
        of_round = [
            run["refresh"] for run in runs if run["refresh"].get("round") == began or run["at"] > began
        ]
        whole["refresh"] = last | {name: sum(each.get(name, 0) for each in of_round) for name in CHANGES}
    good, bad = outcomes(whole)
    if whole["state"] in ("running", "idle") and is_mostly_failing(good, bad):
        whole.update({"state": "failing", "detail": f"{bad:,} of {good + bad:,} URLs"})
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
