"""Keep one page from taking the machine's memory.

Chromium's own limit covers only the script heap, and a tab whose script is busy answers nothing. So the tabs'
processes are watched from outside.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.async_api import Browser

MOST_BYTES = 1000 << 20
EVERY = 0.25


class MemoryWatch:
    def __init__(self) -> None:
        self._killed_at = float("-inf")

    @property
    def has_just_killed(self) -> bool:
        return monotonic() < self._killed_at + 5

    async def watch(self, browser: Browser) -> None:
        """Until the browser has ended."""
        import psutil
        from playwright.async_api import Error

        with suppress(Error):
            session = await browser.new_browser_cdp_session()
            while True:
                await asyncio.sleep(EVERY)
                for each in (await session.send("SystemInfo.getProcessInfo"))["processInfo"]:
                    with suppress(psutil.Error):
                        if (
                            each["type"] == "renderer"
                            and psutil.Process(each["id"]).memory_info().rss > MOST_BYTES
                        ):
                            self._killed_at = monotonic()
                            psutil.Process(each["id"]).kill()
