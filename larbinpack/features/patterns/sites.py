"""Keep the evidence of the hosts that are in use in RAM, and all of it in the job.

A host's row is put before each commit if it has changed, and read when the host is next due. The hosts that
were used longest ago make way, so memory does not grow with their number.
"""

import orjson

from larbinpack.crawling.rules import reading_of
from larbinpack.features.patterns.evidence import Evidence
from larbinpack.features.patterns.memory import Memory
from larbinpack.frontier.host_queue import HostQueue
from larbinpack.job.in_flight import InFlight, Requeued
from larbinpack.job.job import Job
from larbinpack.stores.tables import PATTERNS
from larbinpack.urls.key import hash128

MOST_TALLIES = 40_000


class Site:
    __slots__ = ("evidence", "first", "host", "memory", "shard", "size", "under_way", "unproven", "waiting")

    def __init__(self, host_queue: HostQueue, evidence: Evidence) -> None:
        self.host, self.shard, self.evidence = host_queue.name, host_queue.shard, evidence
        self.memory = Memory(self.shard.content, self.host)
        self.size = self.under_way = self.unproven = 0
        self.waiting: InFlight | None = None  # for one of those to end
        self.first: InFlight | None = None  # its first web page, while that is being read


class Sites:
    def __init__(self, job: Job) -> None:
        self._job, options = job, job.options
        # What gave nothing under other settings may give something under these.
        types = options.documents, options.any_type, options.images, options.specific
        settings = reading_of(options), types, options.dedup, bool(options.cookies or options.headers)
        self._settings = f"{hash128(orjson.dumps(settings)):x}"
        self._may_be_stored = job.is_resumed or job.store.has_workers
        self._forget()
        job.queue.on_reset.append(self._forget)
        job.tables.before_commit.append(self._store)

    def _forget(self) -> None:
        self._sites: dict[str, Site] = {}  # the last used last
        self._used: dict[Site, bool] = {}  # since the last commit; True if it must be stored
        self._size = 0

    def of(self, flight: InFlight) -> Site:
        """If it must be read first, the host waits for that, and this raises Requeued."""
        host_queue = flight.host_queue
        if (site := self._sites.get(host_queue.name)) and site.shard is host_queue.shard:
            self._used.setdefault(site, False)
            return site
        if not self._may_be_stored:
            return self._add(host_queue, Evidence(self._settings))
        flight.frontier.hold(host_queue, flight.entry)
        self._job.supervisor.spawn(self._read(flight))
        raise Requeued

    def changed(self, site: Site) -> None:
        self._used[site] = True

    async def _read(self, flight: InFlight) -> None:
        (row,) = await self._job.tables.get(PATTERNS, [flight.host_queue.name])
        if row and row["settings"] == self._settings:
            self._add(flight.host_queue, Evidence.from_row(row))
        else:
            kept = {name: row[name] for name in ("first_page", "marks_all")} if row else {}
            self._add(flight.host_queue, Evidence(self._settings, **kept))
        flight.frontier.release(flight.host_queue)
        self._job.supervisor.engine.wake()

    def _add(self, host_queue: HostQueue, evidence: Evidence) -> Site:
        if earlier := self._sites.get(host_queue.name):
            self._size -= earlier.size
        site = self._sites[host_queue.name] = Site(host_queue, evidence)
        self._used[site] = False
        return site

    def _store(self) -> None:
        sites, used, self._used = self._sites, self._used, {}
        for site, has_changed in used.items():
            if has_changed and self._job.queue.shard_for(site.host) is site.shard:
                self._job.tables.put(PATTERNS, site.host, site.evidence)
            if sites.get(site.host) is site:
                earlier, site.size = site.size, site.evidence.size
                self._size += site.size - earlier
                sites[site.host] = sites.pop(site.host)
        for site in list(sites.values()) if self._size > MOST_TALLIES else ():
            if self._size <= 0.9 * MOST_TALLIES or site in used:
                break
            if not site.under_way:
                self._size -= sites.pop(site.host).size
                self._may_be_stored = True
