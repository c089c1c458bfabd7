"""``crawl`` and ``acrawl``."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from larbinpack.api.child import Child
from larbinpack.api.messages import Ended, Logged, Order
from larbinpack.api.shorthand import settings_for
from larbinpack.errors import FetchError, JobError
from larbinpack.options import ARGUMENTS, did_you_mean
from larbinpack.summary import Summary

if TYPE_CHECKING:
    from larbinpack.crawling.page import Page

logger = logging.getLogger("larbinpack")

StrPath = str | os.PathLike[str]


class _Listeners(NamedTuple):
    on_failure: Callable[[FetchError], object] | None
    on_summary: Callable[[Summary], object] | None


def crawl(
    seeds: StrPath | Iterable[StrPath] = (),
    *,
    job: StrPath | None = None,
    delay: float | None = None,
    depth: int | None = None,
    settings: Mapping[str, Any] | None = None,
    on_failure: Callable[[FetchError], object] | None = None,
    on_summary: Callable[[Summary], object] | None = None,
    **arguments: Any,
) -> Generator[Page, None, None]:
    """Crawl from ``seeds``, which are URLs, host names or files of them, and yield each page.

    ``arguments`` are the larbin spider's, such as ``fields`` or ``deny``. None is the same as left out.

    The crawl runs in a process of its own, keeps only a little ahead of the loop, and stops when the loop is
    left. With ``job``, a folder or a Redis URL, the same call goes on from there; a page counts as done once
    the loop has come back for the next. ``on_failure`` is called for each URL that gives no page, and
    ``on_summary`` once, after the last page.

    Raises JobError if the crawl cannot start or go on, if every seed fails, or if URLs are left at the end.
    """
    return _pages(
        _order(
            seeds, arguments, {**(settings or {}), **settings_for(job, delay, depth)}, on_failure is not None
        ),
        _Listeners(on_failure, on_summary),
    )


def acrawl(
    seeds: StrPath | Iterable[StrPath] = (),
    *,
    job: StrPath | None = None,
    delay: float | None = None,
    depth: int | None = None,
    settings: Mapping[str, Any] | None = None,
    on_failure: Callable[[FetchError], object] | None = None,
    on_summary: Callable[[Summary], object] | None = None,
    **arguments: Any,
) -> AsyncGenerator[Page, None]:
    """The same as ``crawl``, for ``async for``. It never blocks the event loop."""
    return _async_pages(
        _order(
            seeds, arguments, {**(settings or {}), **settings_for(job, delay, depth)}, on_failure is not None
        ),
        _Listeners(on_failure, on_summary),
    )


def _order(
    seeds: StrPath | Iterable[StrPath], given: dict[str, Any], settings: dict[str, Any], wants_failures: bool
) -> Order:
    known = {*ARGUMENTS, *(crawl.__kwdefaults__ or ())}
    for name in given.keys() - known:
        raise TypeError(f"{name} is not an argument of a crawl; {did_you_mean(name, known)}")
    arguments = {name: value for name, value in given.items() if value is not None}
    if listed := [seeds] if isinstance(seeds, str | os.PathLike) else list(seeds):
        arguments["seeds"] = listed
    if settings.get("DEPTH_LIMIT") == "0" and "LARBIN_SCOPE" in settings:  # depth=0
        arguments["scope"] = settings["LARBIN_SCOPE"]
    return Order(arguments, settings, logger.getEffectiveLevel(), wants_failures)


def _pages(order: Order, listeners: _Listeners) -> Generator[Page, None, None]:
    child = Child(order)
    try:
        while True:
            messages = child.receive()
            for page in _pages_among(messages, listeners):
                yield page
                child.acknowledge()
            if isinstance(messages[-1], Ended):
                return
    finally:
        child.leave()
        child.wait()
        child.close()


async def _async_pages(order: Order, listeners: _Listeners) -> AsyncGenerator[Page, None]:
    # One thread may still be waiting for messages when the other has to wait for the end.
    child, threads, loop = Child(order), ThreadPoolExecutor(2, "larbinpack"), asyncio.get_running_loop()
    try:
        while True:
            messages = await loop.run_in_executor(threads, child.receive)
            for page in _pages_among(messages, listeners):
                yield page
                child.acknowledge()
            if isinstance(messages[-1], Ended):
                return
    finally:
        child.leave()
        try:
            await asyncio.shield(loop.run_in_executor(threads, child.wait))
        finally:
            threads.shutdown()
            child.close()


def _pages_among(messages: list[Any], listeners: _Listeners) -> Iterator[Page]:
    for message in messages:
        if isinstance(message, Logged):
            if logger.hasHandlers():  # or logging would print it as its last resort
                logger.log(message.level, "%s", message.text)
        elif isinstance(message, FetchError):
            if listeners.on_failure:
                listeners.on_failure(message)
        elif not isinstance(message, Ended):
            yield message
        else:
            _conclude(message, listeners)


def _conclude(ended: Ended, listeners: _Listeners) -> None:
    if ended.summary and listeners.on_summary:
        listeners.on_summary(ended.summary)
    if ended.error:
        error = JobError(ended.error)
        error.summary = ended.summary
        raise error
