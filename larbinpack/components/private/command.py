"""Which ``scrapy`` command is running. Scrapy tells its components nothing of that."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import NoReturn

from scrapy.utils.asyncio import _has_running_loop


def running_command() -> str | None:
    """The command's name, or None when Scrapy is embedded in another program."""
    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame:
        if frame.f_globals.get("__name__") == "scrapy.cmdline" and frame.f_code.co_name == "execute":
            return str(frame.f_locals["cmdname"])
        frame = frame.f_back
    return None


def exit_with(message: str) -> NoReturn:
    """End the command with one line, before its crawl has opened anything."""
    if _has_running_loop():
        raise SystemExit(message)
    # CrawlerProcess starts a crawl inside a Deferred, which would catch SystemExit and log tracebacks.
    print(message, file=sys.stderr, flush=True)
    os._exit(1)
