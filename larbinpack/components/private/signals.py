"""The signals that Scrapy sends for each page, without a task for each receiver or any introspection."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache
from types import CodeType, MethodType
from typing import Any

from pydispatch import dispatcher, robustapply
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http.request import _active_crawler
from scrapy.signalmanager import SignalManager
from scrapy.utils.defer import ensure_awaitable

logger = logging.getLogger("scrapy.utils.signal")

Results = list[tuple[Any, Any]]
_ANY = dispatcher.Any


def speed_up_signals(crawler: Crawler) -> None:
    # Components keep references to the manager, so it is changed rather than replaced.
    if type(crawler.signals) is SignalManager:
        crawler.signals.__class__ = _DirectSignals


def receivers(sender: object, signal: object) -> list[Callable[..., Any]]:
    connected = dispatcher.connections.get(id(sender), ())
    if _ANY in connected or id(_ANY) in dispatcher.connections:
        return list(dispatcher.liveReceivers(dispatcher.getAllReceivers(sender, signal)))
    return list(dispatcher.liveReceivers(connected[signal])) if signal in connected else []


class _DirectSignals(SignalManager):
    def send_catch_log(self, signal: Any, **kwargs: Any) -> Results:
        if not (listening := receivers(kwargs.get("sender", self.sender), signal)):
            return []
        if signal is signals.request_scheduled and _are_all_idle(listening):
            return []
        if signal is not signals.response_received:
            return super().send_catch_log(signal, **kwargs)
        kwargs = {"signal": signal, "sender": self.sender, **kwargs}
        return [(receiver, _call(receiver, kwargs)) for receiver in listening]

    async def send_catch_log_async(self, signal: Any, **kwargs: Any) -> Results:
        # The signals of each item are sent within the crawler's scope already.
        if "item" not in kwargs or "sender" in kwargs or _active_crawler.get() is not self.sender:
            return await super().send_catch_log_async(signal, **kwargs)
        kwargs = {"signal": signal, "sender": self.sender, **kwargs}
        results, unfinished = [], []
        for receiver in receivers(self.sender, signal):
            if (result := _call(receiver, kwargs)) is not None and inspect.isawaitable(result):
                unfinished.append(_finish(receiver, result, kwargs))
            else:
                results.append((receiver, result))
        return results + ([await unfinished[0]] if len(unfinished) == 1 else await _all(unfinished))


def _are_all_idle(listening: list[Callable[..., Any]]) -> bool:
    """OffsiteMiddleware looks at every new request, even for a spider that names no domains."""
    owner = getattr(listening[0], "__self__", None) if len(listening) == 1 else None
    return type(owner) is OffsiteMiddleware and not getattr(owner.crawler.spider, "allowed_domains", None)


async def _all(unfinished: list[Any]) -> Results:
    return list(await asyncio.gather(*unfinished)) if unfinished else []


def _call(receiver: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    try:
        if type(receiver) is not MethodType or (names := _parameters(receiver.__code__)) is None:
            return robustapply.robustApply(receiver, **kwargs)
        return receiver(**{name: kwargs[name] for name in names if name in kwargs})
    except Exception as error:
        return _logged(receiver, error, kwargs)


@lru_cache(maxsize=256)
def _parameters(code: CodeType) -> tuple[str, ...] | None:
    if code.co_flags & inspect.CO_VARKEYWORDS:
        return None
    return code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]


async def _finish(receiver: Any, result: Awaitable[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    try:
        return receiver, await (result if inspect.iscoroutine(result) else ensure_awaitable(result))
    except Exception as error:
        return receiver, _logged(receiver, error, kwargs)


def _logged(receiver: Any, error: Exception, kwargs: dict[str, Any]) -> Exception:
    extra = {"spider": kwargs.get("spider")}
    logger.error("Error caught on signal handler: %s", receiver, exc_info=error, extra=extra)
    return error
