"""Page budgets per seed and per host. They live in the store, so they hold across kills and workers.

A link takes a place before it is fetched, and gives it back unless it turns out to be a page.
"""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any, NamedTuple

from larbinpack.errors import FetchError, Reason
from larbinpack.job.link import REVISIT, VANISHED, Link
from larbinpack.job.tables import Tables
from larbinpack.options import Options
from larbinpack.plumbing import clear_if_full
from larbinpack.stores.tables import HISTORY, SPENT_BUDGETS

MOST_REMEMBERED = 100_000


class PageBudget(NamedTuple):
    name: str
    limit: int
    setting: str


class Undecided(Exception):
    """The budget's last places are with links under way, which may yet give them back."""


class Budgets:
    def __init__(self, options: Options, tables: Tables) -> None:
        self._options, self._tables = options, tables
        self.any = bool(options.max_pages or options.max_host_pages)
        self._spent: set[str] = set()
        self._under_way: Counter[str] = Counter()

    def of(self, link: Link) -> list[PageBudget]:
        budgets = [
            PageBudget(f"seed {link.seed}", self._options.max_pages, "max_pages"),
            PageBudget(f"host {link.host}", self._options.max_host_pages, "max_host_pages"),
        ]
        return [budget for budget in budgets if budget.limit and not (link.kind.is_reference or link.again)]

    def charge_earlier_pages(self, earlier_rules: dict[str, Any]) -> None:
        """A budget that is new to the job counts the pages that it has already."""
        limits = {"max_pages": self._options.max_pages, "max_host_pages": self._options.max_host_pages}
        new = [
            name
            for name, limit in limits.items()
            if limit and earlier_rules.get(f"LARBIN_{name.upper()}") == 0
        ]
        store = self._tables.store
        for _, record in store.rows(HISTORY) if new else ():
            if "body" in record:
                link = Link.from_record(record["link"].encode())
                for budget in self.of(link):
                    if budget.setting in new:
                        store.spend(budget.name, link.url, sys.maxsize)

    def known_refusal(self, link: Link) -> FetchError | None:
        """Without asking the store. A page that is checked again has its place."""
        if link.flags & (REVISIT | VANISHED):
            return None
        spent = next((budget for budget in self.of(link) if budget.name in self._spent), None)
        return self._refusal(link, spent) if spent else None

    def _refusal(self, link: Link, budget: PageBudget) -> FetchError:
        self._tables.put(SPENT_BUDGETS, link.seed, budget.setting)
        return FetchError(Reason.OVER_BUDGET, f"{budget.setting} is {budget.limit}")

    async def charge(self, link: Link) -> list[PageBudget]:
        """Take the link's place in its budgets, or raise. Follow up with ``settle``."""
        charged: list[PageBudget] = []
        for budget in self.of(link) if link.kind.is_crawled else ():
            self._under_way[budget.name] += 1
            charged.append(budget)
            if not await self._tables.call(self._tables.store.spend, budget.name, link.url, budget.limit):
                await self.settle(link.url, charged, is_used=False)
                if self._under_way[budget.name]:
                    raise Undecided
                clear_if_full(self._spent, MOST_REMEMBERED)
                self._spent.add(budget.name)
                raise self._refusal(link, budget)
        return charged

    async def settle(self, url: str, charged: list[PageBudget], *, is_used: bool) -> None:
        for budget in charged:
            if not is_used:
                await self._tables.call(self._tables.store.refund, budget.name, url)
            self._under_way[budget.name] -= 1
            if not self._under_way[budget.name]:
                del self._under_way[budget.name]
