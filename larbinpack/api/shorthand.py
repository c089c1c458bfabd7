"""What ``job``, ``delay`` and ``depth`` stand for, in the commands and in the functions."""

from __future__ import annotations

import os
from typing import Any

ADDON = "larbinpack.Addon"
REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


def settings_for(
    job: str | os.PathLike[str] | None, delay: float | None = None, depth: int | None = None
) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if job and os.fspath(job).startswith(REDIS_SCHEMES):
        settings |= {"LARBIN_FRONTIER": "redis", "REDIS_URL": job, "JOBDIR": None}
    elif job:
        settings |= {"LARBIN_FRONTIER": "local", "JOBDIR": os.path.expanduser(job)}  # noqa: PTH111
    if delay is not None:
        settings["DOWNLOAD_DELAY"] = str(delay)  # the add-on checks what is typed
    if depth is not None:
        settings["DEPTH_LIMIT"] = str(depth)
    if depth == 0:  # to Scrapy, that is no limit
        settings["LARBIN_SCOPE"] = "seeds"
    return settings
