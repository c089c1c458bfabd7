"""Which ``scrapy`` command is running. Scrapy tells its components nothing of that."""

from __future__ import annotations

import sys
import threading
from types import FrameType


def running_command() -> str | None:
    """The command's name, or None when Scrapy is embedded in another program."""
    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame:
        if frame.f_globals.get("__name__") == "scrapy.cmdline" and frame.f_code.co_name == "execute":
            return str(frame.f_locals["cmdname"])
        frame = frame.f_back
    return None
