"""Render a page that has been fetched: show it in a tab, wait until it is ready, scroll, and read it."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import TYPE_CHECKING

from larbinpack.errors import FetchError, JobError, PageTrouble, Reason
from larbinpack.net.browser.cache import Cache
from larbinpack.net.browser.chromium import Chromium, find_chromium
from larbinpack.net.browser.traffic import Fetch, Traffic
from larbinpack.net.messages import Fetched
from larbinpack.urls.reach import Reach

if TYPE_CHECKING:
    from larbinpack.net.browser.tab import Tab

PAGES_PER_TAB = 200  # a renderer's memory only grows
SECONDS_TO_OPEN = 60
SECONDS_TO_CLEAR = 5
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_RESTLESS = 3
IDLE_ROUNDS = 2  # of scrolling that bring nothing
# They describe the plain answer, which stays the same when the rendered page changes.
_NOT_OF_THE_RENDERED_PAGE = (b"Etag", b"Last-Modified", b"Content-Length")


@dataclass(frozen=True)
class BrowserSettings:
    program: str | None = None
    tabs: int = 4
    timeout: float = 30.0  # for the page's own work; waiting for the network does not count
    wait_for: str | None = None
    scrolls: int = 20
    max_size: int = 16 << 20
    user_agent: str | None = None


@dataclass(slots=True)
class Rendered:
    fetched: Fetched  # the page as UTF-8, or a redirect if a script sent its reader elsewhere
    missing: list[FetchError] = field(default_factory=list)  # requests that no second try would mend
    has_more: bool = False  # scrolling was still loading content at the limit
    left: Fetched | None = None  # if it is a redirect: the page as it was by then


class Browser:
    """Raises JobError if there is no Chromium. Starts none until a page is to be rendered."""

    def __init__(self, settings: BrowserSettings) -> None:
        self._settings = settings
        self._chromium = Chromium(find_chromium(settings.program))
        self._cache = Cache()
        self._free_tabs = asyncio.Semaphore(settings.tabs)
        self._idle: list[Tab] = []
        self._open_tabs = 0

    async def render(
        self,
        fetched: Fetched,
        fetch: Fetch,
        reach: Reach,
        cookies: dict[str, str] | None = None,
        owner: str = "",
    ) -> Rendered:
        """``fetch`` gets each request of the page, with ``reach``. Its scripts can read ``cookies``.

        A tab keeps cookies and storage, so it only ever shows the pages of one ``owner``.

        Raises FetchError if the page hangs, crashes, or lacks something that a second try may bring.
        """
        from larbinpack.net.browser.tab import TabError  # Playwright takes long to import

        async with self._free_tabs:
            tab = await self._take_tab(owner)
            tab.owner = owner
            traffic = Traffic(fetched.url, fetch, self._cache, tab.hold)
            is_sound = False
            try:
                rendered = await _Rendering(tab, traffic, self._settings).run(fetched, reach, cookies or {})
                is_sound = True
                return rendered
            except FetchError as error:
                is_sound = error is traffic.failure
                raise
            except TabError as error:
                if self._chromium.memory.has_just_killed:
                    raise FetchError(Reason.TOO_COSTLY, "its scripts take too much memory") from None
                raise PageTrouble(Reason.EARLY_STOP, f"the browser failed: {error}") from None
            finally:
                traffic.close()
                await self._give_back(tab, is_sound)

    async def close(self) -> None:
        self._open_tabs -= len(self._idle)
        self._idle.clear()
        await self._chromium.stop()

    async def _take_tab(self, owner: str) -> Tab:
        while fitting := [tab for tab in self._idle if tab.owner == owner]:
            self._idle.remove(tab := fitting[-1])
            if tab.is_alive:
                return tab
            await self._give_back(tab, is_sound=False)
        if self._idle and self._open_tabs >= self._settings.tabs:
            tab = self._idle.pop(0)
            await self._give_back(tab, is_sound=False)
        try:
            return await self._open_tab()
        except JobError:
            raise
        except Exception:  # the browser or its driver is stuck or dead, and has not said so
            await self.close()
            return await self._open_tab()

    async def _open_tab(self) -> Tab:
        from larbinpack.net.browser.tab import Tab

        browser = await self._chromium.running()
        tab = await asyncio.wait_for(Tab.open(browser, self._settings.user_agent), SECONDS_TO_OPEN)
        self._open_tabs += 1
        return tab

    async def _give_back(self, tab: Tab, is_sound: bool) -> None:
        if is_sound and tab.pages_shown < PAGES_PER_TAB:
            with suppress(Exception):
                await asyncio.wait_for(tab.clear(), SECONDS_TO_CLEAR)
                self._idle.append(tab)
                return
        self._open_tabs -= 1
        with suppress(Exception):
            await asyncio.wait_for(tab.close(), SECONDS_TO_CLEAR)


class _Rendering:
    def __init__(self, tab: Tab, traffic: Traffic, settings: BrowserSettings) -> None:
        self._tab, self._traffic, self._settings = tab, traffic, settings
        self._clock = asyncio.timeout(settings.timeout)

    async def run(self, fetched: Fetched, reach: Reach, cookies: dict[str, str]) -> Rendered:
        tab, settings = self._tab, self._settings
        problem = "its scripts did not finish"
        try:
            async with self._clock:
                await tab.show(fetched, reach, self._traffic, cookies)
                if settings.wait_for:
                    problem = f"nothing matched wait_for ({settings.wait_for})"
                    await self._wait_for(settings.wait_for)
                    problem = "its scripts did not finish"
                else:
                    await self._settle()
                has_more = await self._scroll()
                html = await tab.call("html", fetched.url)
        except TimeoutError:
            raise FetchError(Reason.TOO_COSTLY, f"{problem} in {settings.timeout:g} seconds") from None
        if tab.moved_to:
            moved = replace(fetched, status=302, headers={b"Location": [tab.moved_to.encode()]}, body=b"")
            return Rendered(moved, left=None if self._traffic.failure else self._page(fetched, html.encode()))
        if self._traffic.failure:
            raise self._traffic.failure
        return Rendered(self._page(fetched, html.encode()), self._traffic.missing, has_more)

    async def _wait_for(self, selector: str) -> None:
        if not await self._tab.call("isSelector", selector):
            raise JobError(f"wait_for: {selector!r} is not a CSS selector")
        while not self._tab.moved_to:
            if await self._tab.call("matches", selector, self._traffic.is_waiting):
                return
            await self._next_answer()

    async def _settle(self) -> None:
        tab, traffic, last_request = self._tab, self._traffic, monotonic()
        while not tab.moved_to:
            await self._next_answer()
            started, ended = traffic.started, tab.loads_ended
            if traffic.is_waiting or not await tab.call("settle") or traffic.started != started:
                last_request = monotonic()
                continue
            # What we have answered may still be on its way into the page. Polling never ends.
            is_quiet = not tab.loading and tab.loads_ended == ended
            if is_quiet or monotonic() > last_request + SECONDS_RESTLESS:
                return

    async def _scroll(self) -> bool:
        """Whether there was still more at the limit."""
        tab, amount, idle_rounds = self._tab, None, 0
        for _ in range(self._settings.scrolls):
            self._clock.reschedule(asyncio.get_running_loop().time() + self._settings.timeout)
            if tab.moved_to or not await tab.call("scroll"):
                return False
            await self._settle()
            earlier, amount = amount, await tab.call("amount")
            # Some pages scroll themselves back, and so never stay at their end.
            if (idle_rounds := idle_rounds + 1 if amount == earlier else 0) == IDLE_ROUNDS:
                return False
        return self._settings.scrolls > 0 and await tab.call("canScroll")

    async def _next_answer(self) -> None:
        """Wait a moment for the page's requests, with the clock stopped."""
        now = asyncio.get_running_loop().time
        left = (self._clock.when() or 0) - now()
        self._clock.reschedule(None)
        await self._traffic.wait(SECONDS_BETWEEN_LOOKS)
        self._clock.reschedule(now() + left)
        if self._traffic.failure and not self._tab.moved_to:
            raise self._traffic.failure

    def _page(self, plain: Fetched, body: bytes) -> Fetched:
        if 0 < (limit := self._settings.max_size) < len(body):
            raise FetchError(Reason.TOO_BIG, f"rendered, it is larger than DOWNLOAD_MAXSIZE ({limit} bytes)")
        headers = {
            name: values for name, values in plain.headers.items() if name not in _NOT_OF_THE_RENDERED_PAGE
        }
        headers[b"Content-Type"] = [b"text/html; charset=utf-8"]
        return replace(plain, headers=headers, body=body, response=None)
