"""Fetch, cache and enforce each origin's robots.txt.

Rules are kept in RAM up to a size, and in the job beyond that. An origin whose file cannot be had is
``Unavailable`` until its next try. Those who ask for one origin at the same time share one download.
"""

import asyncio
import copy
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import NamedTuple

from larbinpack.errors import FetchError, Reason
from larbinpack.extract.pool import Readers
from larbinpack.fetch.fetcher import Fetcher
from larbinpack.fetch.politeness import Politeness
from larbinpack.fetch.project import Downloader
from larbinpack.fetch.session import Session
from larbinpack.frontier import robots
from larbinpack.frontier.clock import LONGEST_REST, SHORTEST_REST
from larbinpack.frontier.robots import Access, Rules
from larbinpack.job.in_flight import Target
from larbinpack.job.job import Job
from larbinpack.job.timing import now
from larbinpack.net.dns import NoSuchName
from larbinpack.net.guard import reach_after
from larbinpack.net.messages import Request
from larbinpack.stores.tables import ROBOTS, StoredRobots
from larbinpack.urls.parse import Base, host_of, split
from larbinpack.urls.reach import Reach

READ_IN_LINE = 50_000
CACHE_BYTES = 12 << 20
_BYTES_PER_ORIGIN, _BYTES_PER_RULE = 1500, 200
_RARE = ("clean_params", "signals", "usages", "training")  # of Rules
_FINAL = {Reason.BAD_CERTIFICATE, Reason.PRIVATE_ADDRESS}


class RobotsFile(NamedTuple):
    rules: Rules
    expires: float
    reach: Reach = Reach.PUBLIC  # where its sitemaps may lie


@dataclass(slots=True)
class Unavailable:
    """Why an origin's robots.txt could not be had. Nothing else is fetched from there meanwhile."""

    error: FetchError
    since: float
    tries: int
    retry_at: float
    is_hopeless: bool  # not worth waiting for any longer

    def fails(self, target: Target) -> bool:
        """Whether a request should fail now, rather than stay queued."""
        is_busy = self.error.reason is Reason.ROBOTS_UNAVAILABLE
        if target.is_guess and not is_busy and self.error.reason is not Reason.NO_DNS:
            return True
        return self.is_hopeless and (target.is_link or not is_busy)


class Robots:
    def __init__(
        self,
        job: Job,
        project: Downloader,
        fetcher: Fetcher,
        politeness: Politeness,
        readers: Readers,
        session: Session,
    ) -> None:
        self._project, self._fetcher, self._politeness = project, fetcher, politeness
        self._tables, self._counts, self._scrapy = job.tables, job.counts, job.options.scrapy
        self._agents = robots.product_tokens(self._scrapy.robots_user_agent)
        self._readers, self._session = readers, session
        self._files: OrderedDict[str, RobotsFile] = OrderedDict()
        self._size = 0
        # By reach too: an address that a public page may not lead to is still open to a seed.
        self._unavailable: OrderedDict[tuple[str, Reach], Unavailable] = OrderedDict()
        self._fetching: dict[str, asyncio.Task[None]] = {}

    def cached(self, origin: str, target: Target, at: float) -> RobotsFile | Unavailable | None:
        """None means that robots.txt must be fetched first."""
        key = _key(origin, target)
        if (file := self._files.get(key)) and at < file.expires:
            self._files.move_to_end(key)
            return file
        unavailable = self._unavailable.get((origin, target.reach))
        is_valid = unavailable and unavailable.since >= self._politeness.connectivity.back_at
        return unavailable if unavailable and is_valid and at < unavailable.retry_at else None

    async def file_for(self, origin: str, target: Target) -> RobotsFile:
        """Wait for the origin's robots.txt, or raise why it cannot be had."""
        while not isinstance(found := self.cached(origin, target, now()), RobotsFile):
            if found is None:
                await self.fetch(origin, target)
            elif found.is_hopeless or found.fails(target):
                raise copy.copy(found.error)
            else:
                await asyncio.sleep(found.retry_at - now())
        if found.rules.delay and found.rules.delay > self._politeness.clocks[target.slot].crawl_delay:
            self._politeness.obey_crawl_delay(target.slot, found.rules.delay)
        return found

    def enforce(self, file: RobotsFile, path: str) -> None:
        if pattern := file.rules.forbidding(path.partition("#")[0]):
            self._counts["robotstxt/forbidden"] += 1
            raise FetchError(Reason.FORBIDDEN_ROBOTS, f"Disallow: {pattern}")

    async def fetch(self, origin: str, target: Target) -> None:
        """Try once, on behalf of ``target``. May raise Requeued."""
        if (task := self._fetching.get(key := _key(origin, target))) is None:
            task = self._fetching[key] = asyncio.create_task(self._renew(key, origin, target))
            task.add_done_callback(lambda done: self._fetching.pop(key).cancelled() or done.exception())
        await asyncio.shield(task)

    def try_again_at_once(self) -> None:
        for unavailable in self._unavailable.values():
            if unavailable.error.reason is Reason.NO_DNS:
                unavailable.retry_at = 0.0

    async def _renew(self, key: str, origin: str, target: Target) -> None:
        file, began = self._files.get(key), now()
        is_stored_enough = not file and not self._project.reads_robots
        if is_stored_enough and (stored := (await self._tables.get(ROBOTS, [key]))[0]):
            file = self._remember(key, stored_file(stored))
        if file and began < file.expires:
            return
        try:
            file = self._remember(key, await self._download(origin, target))
        except FetchError as error:
            if file:  # RFC 9309, 2.4: an old copy stays in force while robots.txt is unreachable
                self._remember(key, file._replace(expires=now() + LONGEST_REST))
            else:
                self._failed(origin, target, error, began)
            return
        self._unavailable.pop((origin, target.reach), None)
        rules = file.rules
        self._politeness.obey_crawl_delay(target.slot, rules.delay)
        if self._scrapy.has_our_scheduler:
            row = StoredRobots(rules=rules.patterns, delay=rules.delay, sitemaps=rules.sitemaps)
            if rare := {name: getattr(rules, name) for name in _RARE if getattr(rules, name)}:
                row["rare"] = rare
            self._tables.put(ROBOTS, key, row | StoredRobots(expires=file.expires, reach=file.reach))

    async def _download(self, origin: str, on_behalf_of: Target) -> RobotsFile:
        url: str | None = origin + "/robots.txt"
        target, rules = replace(on_behalf_of, url=url, is_robots_txt=True, obeys_robots=False), Rules()
        for _ in range(1 + robots.MAX_REDIRECTS):
            assert url
            headers = self._session.headers_for(url, target.subject.seed) if target.is_link else {}
            request = Request(url, headers, target.reach, max_size=32 << 20, first_bytes=robots.MAX_BYTES + 1)
            self._counts["robotstxt/request_count"] += 1
            try:
                fetched = await self._fetcher.fetch(request, target)
            except FetchError as error:
                if error.reason is not Reason.IGNORED:
                    raise
                break  # a middleware of the project keeps robots.txt from being asked for
            self._counts["robotstxt/response_count"] += 1
            self._counts[f"robotstxt/response_status_count/{fetched.status}"] += 1
            if target.is_link:
                target.reach = reach_after(target.reach, host_of(split(url)[0]), fetched.address)
            location = fetched.location if 300 <= fetched.status < 400 else None
            if location and (url := Base(url).resolve(location)):
                target = replace(target, url=url, slot=host_of(split(url)[0]), is_owned=False)
                continue
            if (access := robots.access_after(fetched.status)) is Access.CLOSED:
                problem = f"robots.txt answers {fetched.status}"
                raise FetchError(Reason.ROBOTS_UNAVAILABLE, problem, status=fetched.status)
            if access is Access.RULES:
                rules = await self._parse(fetched.body, target.agents or self._agents)
            await self._project.robots_read(fetched, on_behalf_of)
            break
        return RobotsFile(rules, now() + robots.LIFETIME, target.reach)

    async def _parse(self, body: bytes, agents: frozenset[str]) -> Rules:
        if len(body) <= READ_IN_LINE:
            return robots.parse(body, agents)
        return await self._readers.run(robots.parse, body, agents)

    def _failed(self, origin: str, target: Target, error: FetchError, began: float) -> None:
        earlier, at = self._unavailable.pop((origin, target.reach), None), now()
        since, tries = (earlier.since, earlier.tries + 1) if earlier else (began, 1)
        connectivity = self._politeness.connectivity
        if connectivity.is_paused or since < connectivity.back_at:  # that was our own trouble
            since, tries = at, 1
        deadline = since + self._politeness.clocks.patience(has_answered=False)
        is_impatient = tries > 1 and not self._scrapy.retry_times and error.status is None
        if isinstance(error, NoSuchName):
            is_hopeless, wait = True, 0.9  # the URLs' own tries are a second or more apart
        elif is_hopeless := error.reason in _FINAL or at >= deadline or is_impatient:
            wait = min(max(at - since, SHORTEST_REST), LONGEST_REST)
        else:
            wait = min(2 ** min(tries - 1, 4), deadline - at)
        # A copy, so that the traceback does not keep requests alive.
        self._unavailable[origin, target.reach] = Unavailable(
            copy.copy(error), since, tries, at + wait, is_hopeless
        )
        if len(self._unavailable) > CACHE_BYTES // _BYTES_PER_ORIGIN:
            self._unavailable.popitem(last=False)
        self._counts[f"robotstxt/unavailable/{error.reason}"] += 1

    def _remember(self, key: str, file: RobotsFile) -> RobotsFile:
        if earlier := self._files.pop(key, None):
            self._size -= _size_of(earlier.rules)
        self._size += _size_of(file.rules)
        while self._size > CACHE_BYTES and self._files:
            self._size -= _size_of(self._files.popitem(last=False)[1].rules)
        self._files[key] = file
        return file


def stored_file(row: StoredRobots) -> RobotsFile:
    patterns = [(pattern, allowed) for pattern, allowed in row["rules"]]
    rules = Rules(patterns, row["delay"], row["sitemaps"], **row.get("rare", {}))
    return RobotsFile(rules, row["expires"], Reach(row.get("reach", Reach.PUBLIC)))


def _key(origin: str, target: Target) -> str:
    return " ".join([origin, *sorted(target.agents)]) if target.agents else origin


def _size_of(rules: Rules) -> int:
    texts = [
        *(pattern for pattern, _ in rules.patterns),
        *rules.sitemaps,
        *(str(each) for name in _RARE for each in getattr(rules, name)),
    ]
    return (
        _BYTES_PER_ORIGIN + _BYTES_PER_RULE * len(texts) + 2 * sum(map(len, texts))
    )  # Rules keeps a part of each again
