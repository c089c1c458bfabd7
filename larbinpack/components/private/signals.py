"""Scrapy's signals, sent without a task for each receiver or any introspection per call."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache
from types import CodeType
from typing import Any

from pydispatch import dispatcher, robustapply
from scrapy.crawler import Crawler
from scrapy.http.request import _active_crawler
from scrapy.signalmanager import SignalManager
from scrapy.utils.defer import ensure_awaitable
from twisted.internet.defer import Deferred

logger = logging.getLogger("scrapy.utils.signal")


def speed_up_signals(crawler: Crawler) -> None:
    # Components keep references to the manager, so it is changed rather than replaced.
    if type(crawler.signals) is SignalManager:
        crawler.signals.__class__ = _DirectSignals


def has_receivers(sender: object, signal: object) -> bool:
    for source in (id(sender), id(dispatcher.Any)):
        connected = dispatcher.connections.get(source)
        if connected and (signal in connected or dispatcher.Any in connected):
            return True
    return False


class _DirectSignals(SignalManager):
    def send_catch_log(self, signal: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        if "sender" in kwargs or has_receivers(self.sender, signal):
            return super().send_catch_log(signal, **kwargs)
        return []

    async def send_catch_log_async(self, signal: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        # The signals of each item are sent within the crawler's scope already.
        if "item" not in kwargs or "sender" in kwargs or _active_crawler.get() is not self.sender:
            return await super().send_catch_log_async(signal, **kwargs)
        kwargs.update(signal=signal, sender=self.sender)
        results, unfinished = [], []
        for receiver in dispatcher.liveReceivers(dispatcher.getAllReceivers(self.sender, signal)):
            try:
                result = _call(receiver, kwargs)
            except Exception as error:
                result = _logged(receiver, error, kwargs)
            if result is not None and (isinstance(result, Deferred) or inspect.isawaitable(result)):
                unfinished.append(_finish(receiver, ensure_awaitable(result), kwargs))
            else:
                results.append((receiver, result))
        if len(unfinished) == 1:
            results.append(await unfinished[0])
        elif unfinished:
            results += await asyncio.gather(*unfinished)
        return results


def _call(receiver: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    if not inspect.ismethod(receiver) or (names := _parameters(receiver.__code__)) is None:
        return robustapply.robustApply(receiver, **kwargs)
    return receiver(**{name: kwargs[name] for name in names if name in kwargs})


@lru_cache(maxsize=256)
def _parameters(code: CodeType) -> tuple[str, ...] | None:
    if code.co_flags & inspect.CO_VARKEYWORDS:
        return None
    return code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]


async def _finish(receiver: Any, result: Awaitable[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    try:
        return receiver, await result
    except Exception as error:
        return receiver, _logged(receiver, error, kwargs)


def _logged(receiver: Any, error: Exception, kwargs: dict[str, Any]) -> Exception:
    extra = {"spider": kwargs.get("spider")}
    logger.error("Error caught on signal handler: %s", receiver, exc_info=error, extra=extra)
    return error
