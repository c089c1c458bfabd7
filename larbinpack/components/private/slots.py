"""Scrapy's downloader slots, which hold each host's delay and which AutoThrottle adjusts."""

from __future__ import annotations

import re
from time import time

from scrapy import Request
from scrapy.core.downloader import (
    _DELAY_DEADLINE_META_KEY,
    _STAMPED_SLOT_META_KEY,
    Slot,
    _default_jitter,
    _slot_jitter,
)
from scrapy.crawler import Crawler
from scrapy.utils.httpobj import urlparse_cached

from larbinpack.frontier.clock import Pace

_PLAIN_HOST = re.compile(r"https?://([a-z0-9.-]+)(?::\d+)?/").match  # far quicker than urlparse


def slot_name(request: Request) -> str:
    """The project's ``download_slot``, or else the host name."""
    meta = request.meta
    name = meta.get("download_slot")
    if name is None or name == meta.get(_STAMPED_SLOT_META_KEY):
        plain = _PLAIN_HOST(request.url)
        return plain[1] if plain else urlparse_cached(request).hostname or ""
    return str(name)


def stamp_slot(request: Request, name: str) -> None:
    """Mark the request as Scrapy's downloader would, so that redirects choose their own slot."""
    meta = request.meta
    if meta.get("download_slot") in (None, meta.get(_STAMPED_SLOT_META_KEY)):
        meta["download_slot"] = meta[_STAMPED_SLOT_META_KEY] = name


def delay_left(request: Request) -> float:
    """What remains of ``meta["delay"]``."""
    delay, deadline = request.meta.get(_DELAY_DEADLINE_META_KEY) or (0, 0)
    return float(min(delay, deadline - time())) if delay else 0.0


class Slots:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._jitter = _default_jitter(crawler.settings)

    def get(self, name: str) -> Slot:
        downloader = self._crawler.engine.downloader
        if (slot := downloader.slots.get(name)) is None:
            own = downloader.per_slot_settings.get(name, {})
            concurrency = own.get("concurrency", downloader.domain_concurrency)
            # Without jitter the slot never adds to a wait that the host's clock has imposed.
            slot = downloader.slots[name] = Slot(concurrency, own.get("delay", downloader._delay), 0.0)
        return slot

    def pace(self, name: str) -> Pace:
        downloader = self._crawler.engine.downloader
        own = downloader.per_slot_settings.get(name)
        jitter = _slot_jitter(own, self._jitter) if own else self._jitter
        if slot := downloader.slots.get(name):
            return Pace(slot.delay, slot.concurrency, jitter)
        own = own or {}
        return Pace(
            own.get("delay", downloader._delay), own.get("concurrency", downloader.domain_concurrency), jitter
        )

    def forget(self, name: str) -> None:
        slots = self._crawler.engine.downloader.slots
        if (slot := slots.get(name)) and not slot.active:
            slots.pop(name).close()

    async def wait_out_delay(self, request: Request) -> None:
        if "delay" in request.meta or _DELAY_DEADLINE_META_KEY in request.meta:
            await self._crawler.engine.downloader._delay_request(request)
