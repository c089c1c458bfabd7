"""A hold on Scrapy's feed exporter, which neither flushes nor tells anyone when a write fails."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from scrapy import Spider
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, apply_uri_params

Options = dict[str, Any]
NewBatch = Callable[[int, str, Options, Spider, str], FeedSlot]
Export = Callable[[Any, Spider], Awaitable[None]]


def resolve_uri(template: str, options: Options, spider: Spider, batch_id: int = 1) -> str:
    params = FeedExporter._get_uri_params(None, spider, options["uri_params"])  # type: ignore[arg-type]
    return apply_uri_params(template, params | {"batch_id": batch_id})


def wrap_batches(exporter: FeedExporter, wrapper: Callable[..., FeedSlot]) -> NewBatch:
    """Have ``wrapper`` make each feed file's slot. Returns what it replaces."""
    original: NewBatch = exporter._start_new_batch
    exporter._start_new_batch = wrapper  # type: ignore[method-assign]
    return original


def wrap_export(exporter: FeedExporter, wrapper: Export) -> Export:
    """Have ``wrapper`` write each item. Returns what it replaces."""
    original: Export = exporter._export_item
    exporter._export_item = wrapper  # type: ignore[method-assign,assignment]
    return original


def skipped(slots: Iterable[FeedSlot]) -> list[str]:
    """The feeds whose items Scrapy is throwing away because the file exists."""
    return [slot.uri for slot in slots if slot._skipped]
