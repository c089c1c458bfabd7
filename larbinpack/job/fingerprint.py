"""What a worker crawls, so that two crawls that happen to share a job's name do not mix."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

Fingerprint = dict[str, str]  # digests of the seeds and the rules; empty for a worker that may join any crawl


def fingerprint_of(seeds: Sequence[str], rules: Mapping[str, Any]) -> Fingerprint:
    if not seeds:
        return {}
    parts = {"seeds": sorted(map(_identity, seeds)), "rules": rules}
    return {name: hashlib.sha256(orjson.dumps(part)).hexdigest()[:12] for name, part in parts.items()}


def _identity(source: str) -> str:
    """A file counts by its content, since its path may differ between machines."""
    with suppress(OSError, ValueError):
        if (path := Path(os.path.expanduser(source.strip()))).is_file():  # noqa: PTH111
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return source


def objections(own: Fingerprint, reports: Iterable[dict[str, Any]]) -> dict[tuple[str, int], str]:
    """Why this worker cannot join others, by their names and latest beats."""
    found = {}
    for report in reports:
        if (other := report.get("purpose")) is None:
            found[report["name"], report["beat"]] = "an older larbinpack: stop or upgrade it"
        elif differing := [name for name in own if other and other[name] != own[name]]:
            found[report["name"], report["beat"]] = (
                f"other {' and '.join(differing)}: set another LARBIN_JOB, or give no seeds to join it"
            )
    return found
