"""Page budgets per seed and per host. They live in the store, so they hold across kills and workers."""

from __future__ import annotations

from larbinpack.components.job import Job
from larbinpack.errors import FetchError, Reason
from larbinpack.spider.follow import Follower
from larbinpack.spider.link import CHECK, SITEMAP, Link
from larbinpack.urls.parse import host_of, split

STOPPED = "stopped"  # the table of notes that says which budget ended a seed's crawl
MOST_REMEMBERED = 100_000


class Budgets:
    def __init__(self, job: Job, follower: Follower) -> None:
        self._job, self._follower = job, follower
        self.any = bool(job.options.max_pages or job.options.max_host_pages)
        self._spent: dict[str, str] = {}  # with the setting's name

    def _of(self, link: Link) -> list[tuple[str, int, str]]:
        options = self._job.options
        budgets = [
            (f"seed {link.seed}", options.max_pages, "max_pages"),
            (f"host {host_of(split(link.url)[0])}", options.max_host_pages, "max_host_pages"),
        ]
        return [budget for budget in budgets if budget[1] and not (link.flags & CHECK or link.again)]

    def refuses_at_once(self, link: Link) -> bool:
        """Refuse a link that is known to be over budget, without asking the store."""
        setting = next((self._spent[name] for name, _, _ in self._of(link) if name in self._spent), None)
        if setting:
            self._refuse(link, setting)
        return setting is not None

    def _refuse(self, link: Link, setting: str) -> None:
        self._job.counts[f"larbin/error/{Reason.OVER_BUDGET}"] += 1
        self._job.note(STOPPED, link.seed, setting)
        if self._job.options.audit and not link.flags & SITEMAP:
            self._follower.check(link, link.url)

    async def charge(self, link: Link) -> None:
        """Take the link's place in its budgets, or raise. A retry has its place already."""
        for name, limit, setting in () if link.flags & SITEMAP else self._of(link):
            if not await self._job.ask(self._job.store.spend, name, link.url, limit):
                await self.refund(link, keep=name)
                if len(self._spent) >= MOST_REMEMBERED:
                    self._spent.clear()
                self._spent[name] = setting
                self._refuse(link, setting)
                raise FetchError(Reason.OVER_BUDGET, f"{setting} is {limit}")

    async def refund(self, link: Link, keep: str = "") -> None:
        """The link gave no page."""
        for name, _, _ in self._of(link):
            if name != keep:
                await self._job.ask(self._job.store.refund, name, link.url)
                self._spent.pop(name, None)
