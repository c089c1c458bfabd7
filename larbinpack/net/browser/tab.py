"""One tab, which shows one page after another. Each request that it makes is paused and answered by us."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Self

from playwright.async_api import Error

from larbinpack.net.browser import devtools
from larbinpack.net.browser.devtools import Message
from larbinpack.net.browser.traffic import Traffic
from larbinpack.net.messages import Fetched
from larbinpack.urls.reach import Reach

if TYPE_CHECKING:
    from playwright.async_api import Browser, CDPSession, Page

SCRIPT = files(__package__).joinpath("page.js").read_text()
_CLOSED_SHADOW = re.compile(
    rb"""(<template\b[^<>]{0,500}?\sshadowrootmode\s*=\s*["']?)closed""", re.IGNORECASE
)
NO_CONTENT = {"responseCode": 204}  # answers a navigation, and leaves the page as it is


class TabError(Exception):
    """The tab is of no more use."""


class ScriptError(TabError):
    """A call into the page raised."""


@dataclass(slots=True)
class _Shown:
    fetched: Fetched
    reach: Reach
    traffic: Traffic
    is_served: bool = False


class Tab:
    def __init__(self, page: Page, session: CDPSession, frame_id: str) -> None:
        self.pages_shown, self.owner = 0, ""
        self.moved_to: str | None = None  # where the page tried to send its reader
        self._page, self._session, self._frame_id = page, session, frame_id
        self._shown: _Shown | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._ended = asyncio.get_running_loop().create_future()
        session.on("Fetch.requestPaused", lambda paused: self._spawn(self._answer(paused, self._shown)))
        # The page's own account of its requests. It comes in order with the replies to our calls.
        self.loading: set[str] = set()
        self.loads_ended = 0
        session.on("Network.requestWillBeSent", self._load_began)
        session.on("Network.loadingFinished", self._load_ended)
        session.on("Network.loadingFailed", self._load_ended)
        page.on("crash", self._end)
        page.on("close", self._end)

    @classmethod
    async def open(cls, browser: Browser, user_agent: str | None) -> Self:
        # A context of its own gives the tab its own process, and keeps its storage off the disk.
        context = await browser.new_context(
            user_agent=user_agent,
            service_workers="block",
            accept_downloads=False,
            reduced_motion="reduce",
            viewport={"width": 1280, "height": 1024},
        )
        await context.add_init_script(SCRIPT)
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        await session.send("Fetch.enable")
        await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
        return cls(page, session, (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"])

    @property
    def is_alive(self) -> bool:
        return not self._ended.done()

    async def show(self, fetched: Fetched, reach: Reach, traffic: Traffic, cookies: dict[str, str]) -> None:
        self._shown, self.moved_to = _Shown(fetched, reach, traffic), None
        self.pages_shown += 1
        self.loading.clear()
        for name, value in cookies.items():
            with suppress(Error):  # a browser refuses some names and values
                cookie = {"name": name, "value": value, "url": fetched.url, "path": "/"}
                await self._session.send("Network.setCookie", cookie)
        if problem := (await self._send("Page.navigate", {"url": fetched.url})).get("errorText"):
            raise TabError(problem)

    async def call(self, function: str, *arguments: object) -> Any:
        """Call a function of page.js."""
        expression = f"__larbin.{function}(...{json.dumps(arguments)})"
        options = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        reply = await self._send("Runtime.evaluate", options)
        if "exceptionDetails" in reply:
            raise ScriptError(reply["result"].get("description", "").partition("\n")[0])
        return reply["result"].get("value")

    def hold(self) -> None:
        self._spawn(self.call("hold"))

    async def clear(self) -> None:
        """Stop the page's scripts. It also makes the next ``#/`` route a new document."""
        self._leave()
        await self._send("Page.navigate", {"url": "about:blank"})

    async def close(self) -> None:
        self._leave()
        with suppress(Error):
            await self._page.context.close()

    def _leave(self) -> None:
        self._shown = None
        for task in self._tasks:
            task.cancel()

    async def _answer(self, paused: Message, shown: _Shown | None) -> None:
        answer = await self._answer_for(paused, shown) if shown else None
        which = {"requestId": paused["requestId"]}
        if answer:
            await self._send("Fetch.fulfillRequest", which | answer)
        else:
            await self._send("Fetch.failRequest", which | {"errorReason": "Aborted"})

    async def _answer_for(self, paused: Message, shown: _Shown) -> Message | None:
        kind, asked = paused["resourceType"], paused["request"]
        if kind == "Document" and paused["frameId"] == self._frame_id:
            if not shown.is_served:
                shown.is_served = True
                body = _CLOSED_SHADOW.sub(rb"\1open", shown.fetched.body)  # or no script could read it
                return devtools.answer_of(replace(shown.fetched, body=body))
            if asked["method"] == "GET" and asked["url"] != shown.fetched.url.partition("#")[0]:
                self.moved_to = self.moved_to or asked["url"] + asked.get("urlFragment", "")
            return NO_CONTENT
        if not shown.is_served or not (request := devtools.request_of(paused, shown.reach)):
            return None
        load = shown.traffic.asset if kind in devtools.ASSETS else shown.traffic.data
        fetched = await load(request)
        return devtools.answer_of(fetched) if fetched else None

    async def _send(self, method: str, parameters: Message) -> Message:
        # A tab that has crashed never replies.
        reply = asyncio.ensure_future(self._session.send(method, parameters))
        try:
            await asyncio.wait([reply, self._ended], return_when=asyncio.FIRST_COMPLETED)
            if reply.done():
                return reply.result()
        except Exception as error:  # Playwright raises a bare Exception once its driver is gone
            raise TabError(str(error).partition("\n")[0]) from None
        finally:
            reply.cancel()
        raise TabError("the tab crashed")

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        with suppress(asyncio.CancelledError, TabError):  # the page may have withdrawn its request
            task.result()

    def _load_began(self, event: Message) -> None:
        is_for_worker = not event["loaderId"]  # its end is told to the worker alone
        if event.get("type") in (*devtools.ASSETS, "XHR", "Fetch") and not is_for_worker:
            self.loading.add(event["requestId"])

    def _load_ended(self, event: Message) -> None:
        if event["requestId"] in self.loading:
            self.loading.remove(event["requestId"])
            self.loads_ended += 1

    def _end(self, page: Page) -> None:
        if not self._ended.done():
            self._ended.set_result(None)
