"""One run of a job, from the first request to the last commit."""

import logging
from pathlib import Path

from larbinpack.crawling.link_crawl import LinkCrawl
from larbinpack.errors import JobError
from larbinpack.fetch.network import Network
from larbinpack.job.in_flight import InFlight
from larbinpack.job.job import Job
from larbinpack.job.summing import INCOMPLETE
from larbinpack.job.timing import now
from larbinpack.seen.classic import ClassicTable
from larbinpack.stores.base import Fenced
from larbinpack.stores.tables import HAS_FINISHED

logger = logging.getLogger("larbinpack")

STARTS_AT_ONCE = 128  # each may mean a TLS handshake, and they would all fall in one turn of the loop


class Run:
    def __init__(self, job: Job, network: Network, links: LinkCrawl | None) -> None:
        """Only the larbin spider has ``links``."""
        self.job, self.network, self.links = job, network, links
        self._is_reviving = False

    def begin(self) -> None:
        self.job.begin()
        if self.links:
            self.links.begin()
        self.job.committer.start(self.links.requeue.take_line if self.links else None)

    def next_request(self) -> InFlight | None:
        """Start the links that are due, until a request of the project's own is."""
        job, links, flight = self.job, self.links, None
        try:
            for _ in range(STARTS_AT_ONCE):
                if job.committer.is_stalled or (links and not links.has_room):
                    return None
                flight = self.network.dispatcher.next_flight(links)
                if not (links and flight and flight.target.is_link):
                    return flight
                links.start(flight)
            job.supervisor.engine.wake()
        except JobError as error:
            job.supervisor.fail(error)
        finally:
            if job.queue.frontier.running_low:
                job.committer.nudge()
        return None

    def has_work(self) -> bool:
        """False lets the engine fall idle, though entries may be left that are not worth waiting for."""
        job, frontier = self.job, self.job.queue.frontier
        if (self.links and self.links.is_busy) or self._is_reviving or job.committer.has_work:
            return True
        if frontier.has_work(now()) or frontier.running_low:
            return True
        if job.side_queues.has_last_tries:
            self._is_reviving = True
            job.supervisor.spawn(self._begin_last_tries())
        return self._is_reviving

    async def _begin_last_tries(self) -> None:
        self.network.robots.try_again_at_once()
        await self.job.side_queues.begin_last_tries()
        self.job.committer.look_again()
        self._is_reviving = False

    def may_end(self) -> bool:
        """Asked when the engine is idle."""
        job, frontier = self.job, self.job.queue.frontier
        if job.options.keep_open or not job.workers.finished:
            return False
        if job.store.durable or frontier.giving_up or not any(frontier.shards[0].lengths):
            return True
        frontier.give_up()  # nothing will resume this crawl, so what was set aside must fail in the open
        job.committer.look_again()
        job.supervisor.engine.wake()
        return False

    async def end(self, reason: str) -> None:
        """After the last callback and pipeline, and before the outputs close."""
        job = self.job
        self.network.dispatcher.close()
        await job.committer.stop()
        try:
            job.tables.put_value(HAS_FINISHED, reason == "finished")
            await job.committer.commit([])
            if not job.supervisor.failure:
                await self._conclude(reason)
        except Fenced:
            job.committer.reset()
        except (JobError, OSError) as error:
            job.supervisor.fail(error)
        self._tell_of_failure()

    async def _conclude(self, reason: str) -> None:
        job = self.job
        if self.links:
            await self.links.conclude(reason)
        for listener in job.on_last_flush:
            await listener()
        job.summary = await job.sum_up(reason)
        for listener in job.on_end:
            await listener()
        job.summary.notes.extend(job.remarks)
        if self.links and job.summary.left:
            job.supervisor.exit_with(INCOMPLETE)

    def _tell_of_failure(self) -> None:
        if (failure := self.job.supervisor.failure) and self.job.store.durable:
            logger.error("Stopped: %s. Nothing is lost; fix that and run the same command again.", failure)

    async def close(self) -> None:
        """The last commit, which takes in what ``closed()`` did to the spider's state."""
        job, shards = self.job, list(self.job.queue.frontier.shards.values())
        try:
            if job.store.durable and not job.supervisor.failure:
                await job.committer.commit(shards)
                for shard in shards:
                    for table, name in ((shard.urls, "hashtable.bin"), (shard.content, "dupfile.bin")):
                        if isinstance(table, ClassicTable):
                            Path(job.options.scrapy.jobdir, name).write_bytes(table.bits)
        except Fenced:
            pass
        except (JobError, OSError) as error:
            job.supervisor.fail(error)
            job.summary = None
            self._tell_of_failure()
        finally:
            await job.workers.leave()
            job.supervisor.cancel_tasks()
            for close in self.links.features.close if self.links else ():
                await close()
            await self.network.close()
            job.store.close()
