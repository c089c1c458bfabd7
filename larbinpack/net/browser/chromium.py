"""Find Chromium, and run it cut off from the network."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from larbinpack.errors import JobError, missing_extra
from larbinpack.net.browser.memory import MemoryWatch

if TYPE_CHECKING:
    from playwright.async_api import Browser, Playwright

NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
FLAGS = (
    # Whatever a tab does not intercept finds no address, even if it names one: web sockets, prefetches.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-gpu",
    "--js-flags=--max-old-space-size=512",
)
SECONDS_TO_STOP = 10
_LONGEST_TMPDIR = 50  # Chromium makes a socket below it, and dies if that path passes 107 bytes


def find_chromium(named: str | None = None) -> str:
    """The program's path. Raises JobError, with the command that installs what is missing."""
    if not (find_spec("playwright") and find_spec("psutil")):
        raise missing_extra("render", "browser")
    if sys.platform == "win32":
        raise JobError(
            "render does not work on Windows, where Scrapy's event loop cannot start a browser: use WSL"
        )
    if named:
        if path := shutil.which(named):
            return path
        raise JobError(f"LARBIN_BROWSER is {named!r}, which is not a program that can be run")
    if path := next((path for path in map(shutil.which, NAMES) if path and not _is_stub(path)), None):
        return path
    with ThreadPoolExecutor(1) as thread:  # Playwright refuses to block a thread that has an event loop
        path = shutil.which(thread.submit(_playwrights_own).result())
    if not path:
        raise JobError("render needs Chromium. Install it with: playwright install --with-deps chromium")
    return path


def _is_stub(path: str) -> bool:
    """Ubuntu's chromium-browser is a script that only asks for the snap, unless that is installed."""
    with suppress(OSError), Path(path).open("rb") as program:
        return b"snap install chromium" in program.read(4096) and not Path("/snap/bin/chromium").exists()
    return False


def _playwrights_own() -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        return playwright.chromium.executable_path


def _environment() -> dict[str, str | float | bool]:
    is_too_long = len(os.environ.get("TMPDIR", "")) > _LONGEST_TMPDIR
    return {name: value for name, value in os.environ.items() if not (name == "TMPDIR" and is_too_long)}


class Chromium:
    """Starts when first asked for, and again if it has died.

    It is driven over pipes, and ends when they close. So even ``kill -9`` leaves no browser behind.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._lock, self.memory = asyncio.Lock(), MemoryWatch()
        self._watching: asyncio.Task[None] | None = None

    async def running(self) -> Browser:
        async with self._lock:
            if not (self._browser and self._browser.is_connected()):
                await self._stop()
                self._browser = await self._start()
                self._watching = asyncio.create_task(self.memory.watch(self._browser))
            return self._browser

    async def stop(self) -> None:
        async with self._lock:
            await self._stop()

    async def _start(self) -> Browser:
        from playwright.async_api import Error, async_playwright

        self._playwright = await async_playwright().start()
        try:
            return await self._playwright.chromium.launch(
                executable_path=self._path,
                args=FLAGS,
                env=_environment(),
                ignore_default_args=["--disable-popup-blocking"],
                chromium_sandbox=os.name != "posix" or os.geteuid() != 0,  # it cannot work as root
                # The crawl decides when to stop, and lets open pages finish first.
                handle_sigint=False,
                handle_sigterm=False,
                handle_sighup=False,
            )
        except Error as error:
            last_words = re.findall(r"\[err\] (.*(?:FATAL|error while loading).*)", error.message)
            problem = last_words[0] if last_words else error.message.splitlines()[0]
            if "sandboxing failed" in error.message or "No usable sandbox" in error.message:
                problem = "it has no sandbox here. Allow user namespaces, or install chromium-sandbox"
            raise JobError(f"cannot start {self._path}: {problem}") from None

    async def _stop(self) -> None:
        playwright, self._playwright, self._browser = self._playwright, None, None
        if self._watching:
            self._watching.cancel()
        if playwright:
            with suppress(Exception):  # its driver may be dead
                await asyncio.wait_for(playwright.stop(), SECONDS_TO_STOP)
