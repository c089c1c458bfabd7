"""Links that were dealt with lately. Nine in ten of a page's links were on its neighbours too."""

from collections.abc import Hashable

CAPACITY = 100_000


class RecentLinks:
    """Sets of hrefs, one for each context within which the same href has the same fate."""

    def __init__(self) -> None:
        self._sets: dict[Hashable, set[str]] = {}
        self._last: set[str] = set()
        self._last_size = self._size = 0

    def within(self, context: Hashable) -> set[str]:
        """The set for ``context``. The caller may add to it until the next call."""
        self._size += len(self._last) - self._last_size
        while self._size > CAPACITY:
            self._size -= len(self._sets.pop(next(iter(self._sets)))) + _COST_OF_A_SET
        if (links := self._sets.pop(context, None)) is None:
            links = set()
            self._size += _COST_OF_A_SET
        self._sets[context] = self._last = links
        self._last_size = len(links)
        return links


_COST_OF_A_SET = 10


def same_throughout_origin(href: str) -> bool:
    """Whether ``href`` resolves to the same URL on every page of an origin."""
    return href.startswith(("/", "https://", "http://", "mailto:", "javascript:", "tel:"))
