"""Take due entries from the frontier, and see to what each needs first: an address, robots.txt, a wait."""

from __future__ import annotations

import copy
import math
from collections.abc import Awaitable

from scrapy import Request

from larbinpack.components.breather import Breather
from larbinpack.components.failures import explain
from larbinpack.components.hosts import now
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LinkSpider
from larbinpack.components.private.slots import delay_left
from larbinpack.components.records import Records, is_link
from larbinpack.components.robots import Closed, RobotsBook
from larbinpack.components.tickets import Ticket
from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.queues import Lane
from larbinpack.frontier.shard import Entry, Queue, home_of, side_lane
from larbinpack.urls.parse import host_of, normalize, split

STEPS_PER_CALL = 200
HANDSHAKE_CPU = 0.002
DELAY_STEP = 0.25  # requests whose meta["delay"] ends this close together share a lane


def lane_after_delay(home: str, request: Request) -> str:
    wait = delay_left(request)
    return side_lane(home, f"delay {math.ceil((now() + wait) / DELAY_STEP)}") if wait > 0 else home


class Dispatcher:
    def __init__(self, job: Job, records: Records, robots: RobotsBook | None) -> None:
        self._job, self._records, self._robots = job, records, robots
        self._hosts, self._spider = job.hosts, job.crawler.spider
        self._most_downloads = job.crawler.settings.getint("CONCURRENT_REQUESTS") or math.inf
        self.downloads = 0

    @property
    def has_room(self) -> bool:
        return self.downloads < self._most_downloads

    def next_ticket(self) -> Ticket | None:
        frontier, at = self._job.frontier, now()
        for _ in range(STEPS_PER_CALL):
            if not self.has_room or (popped := frontier.pop(at)) is None:
                return None
            lane, entry = popped
            if not self._job.store.may_send(lane.shard.number):
                frontier.put_back(lane, entry)
                return None
            if is_link(entry.record) and isinstance(self._spider, LinkSpider):
                # An entry of an earlier run may have been under way, and so have a claim to go on.
                if entry.id >= lane.shard.first_id and self._spider.discards(entry.record):
                    frontier.done(lane, entry)
                    continue
                request = self._spider.request_for(entry.record, -entry.rank)
            else:
                request = self._records.decode(entry.record)
            refusal = self._refusal(lane, request) if frontier.giving_up and lane.clock.aside else None
            if refusal or self._is_ready(lane, entry, request, at):
                lane.clock.expected += 1
                self.downloads += 1
                return Ticket(self._job, lane, entry, request, refusal)
        self._job.wake()
        return None

    def _is_ready(self, lane: Lane, entry: Entry, request: Request, at: float) -> bool:
        """If not, the entry has been put back or moved, and will come again."""
        home = home_of(lane.name)
        at_home = home == lane.name
        if not at_home and (wait := delay_left(request)) > 0:
            return self._rest(lane, entry, at + wait)
        if url := normalize(request.url):
            origin = split(url)[0]
            clock, host = self._hosts.clocks[home], host_of(origin)
            unknown = clock.address is None or not self._hosts.resolver.cached(host)
            if unknown and not lane.resolved and self._hosts.may_look_up_early(request):
                lane.resolved = True
                return self._hold(lane, entry, self._hosts.locate(clock, host))
            lane.resolved = False
            if self._robots and not request.meta.get("dont_obey_robotstxt"):
                verdict = self._robots.verdict(origin, request, at)
                if verdict is None:
                    self.downloads += 1
                    return self._hold(lane, entry, self._fetch_robots(self._robots, origin, request))
                if isinstance(verdict, Closed):
                    if not verdict.fails(request):
                        return self._park(lane, entry, side_lane(home, origin), verdict)
                elif verdict.delay > clock.crawl_delay:
                    self._hosts.slow_down(clock, verdict.delay)
                    return self._rest(lane, entry, at)
        return at_home or self._move(lane, entry, home)

    async def _fetch_robots(self, robots: RobotsBook, origin: str, request: Request) -> None:
        try:
            # First contacts are spread out here, as a wait after the host's turn would eat into its delay.
            await Breather.of(self._job.crawler).wait(HANDSHAKE_CPU if origin.startswith("https") else 0)
            await robots.fetch(origin, request, owned=True)
        finally:
            self.downloads -= 1

    def _hold(self, lane: Lane, entry: Entry, work: Awaitable[None]) -> bool:
        frontier = self._job.frontier

        async def work_and_release() -> None:
            await work
            lane.held = False
            frontier.touch(lane)
            self._job.wake()

        lane.held = lane.keeps_place = True
        frontier.put_back(lane, entry)
        self._job.spawn(work_and_release())
        return False

    def _park(self, lane: Lane, entry: Entry, parking: str, closed: Closed) -> bool:
        """An origin without robots.txt waits apart: the host's other ports and schemes may be well."""
        if lane.name != parking:
            return self._move(lane, entry, parking)
        if closed.exhausted:
            lane.clock.set_aside(f"no robots.txt after {closed.tries} tries ({explain(closed.error)})", now())
            self._job.frontier.save_clock(lane)
        return self._rest(lane, entry, closed.retry_at)

    def _rest(self, lane: Lane, entry: Entry, until: float) -> bool:
        lane.clock.rest = until
        self._job.frontier.put_back(lane, entry)
        return False

    def _move(self, lane: Lane, entry: Entry, to: str) -> bool:
        frontier = self._job.frontier
        if to == home_of(to):
            lane.clock.aside = None
        frontier.add(lane.shard, to, entry.record, -entry.rank, entry.queue < Queue.DISK)
        frontier.done(lane, entry)
        self._job.activity += 1
        return False

    def _refusal(self, lane: Lane, request: Request) -> Exception:
        url = normalize(request.url)
        if url and self._robots and (closed := self._robots.closed(split(url)[0], request)):
            return copy.copy(closed.error)
        return FetchError(Reason.SET_ASIDE, lane.clock.aside or "")
