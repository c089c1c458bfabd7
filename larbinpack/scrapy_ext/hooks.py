"""Every use of a private Scrapy name. Those that a crawl cannot do without are checked at its start."""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import threading
import time
from collections.abc import Callable
from contextvars import Context
from types import FrameType
from typing import Any, NoReturn

import scrapy
from scrapy import Request, Spider
from scrapy.core import downloader
from scrapy.core import engine as engine_module
from scrapy.crawler import Crawler
from scrapy.extensions import feedexport
from scrapy.extensions.feedexport import FeedExporter, FeedSlot

from larbinpack.errors import JobError

_DELAY_DEADLINE = getattr(downloader, "_DELAY_DEADLINE_META_KEY", None)  # where meta["delay"] exists


def check_hooks() -> None:
    needed = [
        (engine_module, "ExecutionEngine", ["_handle_downloader_output", "_slot"]),
        (engine_module, "_Slot", ["add_request", "remove_request", "nextcall", "closing"]),
        (feedexport, "FeedExporter", ["_start_new_batch", "_get_uri_params"]),
    ]
    for module, owner, names in needed:
        kind: Any = getattr(module, owner, type("Missing", (), {"__init__": lambda self: None}))
        for name in {*names} - {*dir(kind), *kind.__init__.__code__.co_names}:
            raise JobError(f"Scrapy {scrapy.__version__} has no {owner}.{name}: upgrade larbinpack")


class ScrapyEngine:
    """Scrapy has no public way to wake its engine, to ask whether it is closing, or to make it wait."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._placeholder = crawler, Request("data:,")

    def is_closing(self) -> bool:
        slot = self._crawler.engine._slot
        return slot is None or slot.closing is not None

    def is_interrupted(self) -> bool:
        return not self._crawler.crawling

    def is_idle(self) -> bool:
        return not self.is_closing() and self._crawler.engine.spider_is_idle()

    def wake(self) -> None:
        if (slot := self._crawler.engine._slot) and slot.closing is None:
            slot.nextcall.schedule()

    def hold_open(self, is_held: bool) -> None:
        if slot := self._crawler.engine._slot:
            (slot.add_request if is_held else slot.remove_request)(self._placeholder)

    def stop(self, reason: str) -> None:
        close = self._crawler.engine.close_spider_async
        mode: Any = {"mode": "fast"} if "mode" in inspect.signature(close).parameters else {}
        if mode or not self.is_closing():
            self._stopping = asyncio.get_running_loop().create_task(
                close(reason=reason, **mode), context=Context()
            )


def wrap_downloader_output(crawler: Crawler, wrapper: Callable[[Any, Request], Any]) -> Callable[..., Any]:
    """Have ``wrapper`` take each scheduled request's download on to the spider. Returns what it replaces,
    whose Deferred is the only sign that a request is wholly done.
    """
    original = crawler.engine._handle_downloader_output
    crawler.engine._handle_downloader_output = wrapper  # type: ignore[method-assign,assignment]
    return original


def delay_left(request: Request) -> float:
    """What remains of ``meta["delay"]``."""
    delay, deadline = request.meta.get(_DELAY_DEADLINE or "") or (0, 0)
    return float(min(delay, deadline - time.time())) if delay else 0.0


async def wait_out_delay(crawler: Crawler, request: Request) -> None:
    """Scrapy would do so later, in the host's turn."""
    has_delay = "delay" in request.meta or _DELAY_DEADLINE in request.meta
    if has_delay and (wait := getattr(crawler.engine.downloader, "_delay_request", None)):
        await wait(request)


def keep_cookies_offline() -> None:
    """Scrapy's cookie middleware would download the public suffix list, and hold up the loop meanwhile."""
    from scrapy.downloadermiddlewares import cookies
    from tldextract import TLDExtract

    if isinstance(getattr(cookies, "_split_domain", None), TLDExtract):
        cookies._split_domain = TLDExtract(None, (), include_psl_private_domains=True)


# The feed exporter neither flushes nor tells anyone when a write fails.


def feed_uri(template: str, options: dict[str, Any], spider: Spider, batch_id: int = 1) -> str:
    params = FeedExporter._get_uri_params(None, spider, options["uri_params"])  # type: ignore[arg-type]
    return str(
        getattr(feedexport, "apply_uri_params", str.__mod__)(template, params | {"batch_id": batch_id})
    )


def wrap_feed_batches(exporter: FeedExporter, wrapper: Callable[..., FeedSlot]) -> Callable[..., FeedSlot]:
    """Have ``wrapper`` make each feed file's slot. Returns what it replaces."""
    original = exporter._start_new_batch
    exporter._start_new_batch = wrapper  # type: ignore[method-assign]
    return original


def is_skipped(slot: FeedSlot) -> bool:
    """Whether Scrapy is throwing a feed's items away because its file exists."""
    return bool(getattr(slot, "_skipped", False))


# Scrapy tells its components nothing of the command that runs them.


def _command_frame() -> FrameType | None:
    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != ("scrapy.cmdline", "execute"):
        frame = frame.f_back
    return frame


def running_command() -> str | None:
    """The command's name, or None when Scrapy is embedded in another program."""
    return str(frame.f_locals["cmdname"]) if (frame := _command_frame()) else None


def typed_arguments() -> list[str]:
    """Each ``NAME=VALUE`` after an ``-a``. Scrapy keeps only the last of each name."""
    if not (frame := _command_frame()):
        return []
    parser, argv = frame.f_locals["parser"], frame.f_locals["argv"]
    return list(getattr(parser.parse_known_args(argv[1:])[0], "spargs", ()))


def set_exit_code(code: int) -> None:
    if frame := _command_frame():
        frame.f_locals["cmd"].exitcode = code


def refuse_to_start(error: Exception) -> NoReturn:
    """End a command with one line. In a script, raise JobError."""
    if not running_command():
        raise JobError(str(error)) from None
    # Under CrawlerProcess a Deferred would catch SystemExit, and log tracebacks.
    print(f"larbinpack: {error}", file=sys.stderr, flush=True)
    os._exit(1)
