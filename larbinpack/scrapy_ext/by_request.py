"""What is kept for each request while it is downloading. One Request object may be so twice at once."""

from __future__ import annotations

from typing import TypeVar

from scrapy import Request

T = TypeVar("T")


class ByRequest(dict[Request, list[T]]):
    def add(self, request: Request, value: T) -> None:
        self.setdefault(request, []).append(value)

    def take(self, request: Request, value: T | None = None) -> T | None:
        """Remove the request's oldest value, or else the given one, if it is there."""
        values = self.get(request, [])
        if not values or (value is not None and value not in values):
            return None
        taken = values.pop(0 if value is None else values.index(value))
        if not values:
            del self[request]
        return taken
