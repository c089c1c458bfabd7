"""The status in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, get_args

from larbinpack.monitor.status import State, Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metrics(whole: Status, workers: Sequence[Status], sizes: Mapping[str, Any]) -> str:
    tables = whole["tables"].items()
    states = {state: int(state == whole["state"]) for state in get_args(State)}
    own = {name: value for name, value in whole["output_stats"].items() if not isinstance(value, str)}
    failures = Counter(whole["failures"]) + Counter(whole["retried"])
    lines = [
        *_plain("pages_total", "Pages crawled", whole["pages"]),
        *_plain("items_total", "Items written", whole["items"]),
        *_plain("downloaded_bytes_total", "Bytes of responses", whole["bytes"]),
        *_plain("duplicates_total", "Pages dropped for their content", whole["duplicates"]),
        *_plain("hosts", "Hosts in RAM that have work", whole["hosts"]),
        *_plain("blocked_hosts", "Those of them that are blocked", whole["blocked_hosts"]),
        *_plain("start_time_seconds", "When the job started", whole["started"]),
        *_plain("time_left_seconds", "Estimated time to the nearest limit", whole["seconds_left"]),
        *_family("state", "1 for the state that the crawl is in", "state", states),
        *_family("failures_total", "URLs that gave no page", "reason", failures),
        *_family("retried_total", "Those of them that were queued again", "reason", whole["retried"]),
        *_family("skipped_links_total", "Links that were not followed", "reason", whole["skipped"]),
        *_family("queue_length", "Queued requests", "queue", whole["queues"]),
        *_family("table_keys", "Keys in a seen table", "table", {name: t["keys"] for name, t in tables}),
        *_family("table_fill_ratio", "How full it is", "table", {name: t["fill"] for name, t in tables}),
        *_family(
            "worker_pages_total", "Pages by worker", "worker", {w["worker"]: w["pages"] for w in workers}
        ),
        *_family("output", "The numbers in the spider's output_stats", "name", own),
        *_heading("page_size_bytes", "Sizes of this process's pages", "histogram"),
        *(
            f'larbin_page_size_bytes_bucket{{le="{bound}"}} {count}'
            for bound, count in zip([*sizes["bounds"], "+Inf"], accumulate(sizes["counts"]), strict=True)
        ),
        f"larbin_page_size_bytes_sum {sizes['total']}",
        f"larbin_page_size_bytes_count {sum(sizes['counts'])}",
    ]
    return "\n".join(lines) + "\n"


def _heading(name: str, meaning: str, kind: str = "") -> Iterator[str]:
    yield f"# HELP larbin_{name} {meaning}"
    yield f"# TYPE larbin_{name} {kind or ('counter' if name.endswith('_total') else 'gauge')}"


def _plain(name: str, meaning: str, value: float | None) -> Iterator[str]:
    if value is not None:
        yield from _heading(name, meaning)
        yield f"larbin_{name} {value}"


def _family(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Iterator[str]:
    yield from _heading(name, meaning)
    for key, value in values.items():
        yield f'larbin_{name}{{{label}="{key.translate(_ESCAPES)}"}} {value}'
