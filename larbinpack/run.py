"""One run of a job: it sees its parts from the first request to the last commit."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from larbinpack.build import Parts
from larbinpack.errors import JobError
from larbinpack.features.audit.feature import is_finished_audit
from larbinpack.job.in_flight import InFlight
from larbinpack.job.summing import sum_up
from larbinpack.job.timing import now
from larbinpack.seen.classic import ClassicTable
from larbinpack.stores.base import Fenced
from larbinpack.stores.migration import convert
from larbinpack.stores.tables import HAS_FINISHED
from larbinpack.summary import Summary

logger = logging.getLogger("larbinpack")

INCOMPLETE = 3  # the exit code
STARTS_AT_ONCE = 128  # each may mean a TLS handshake, and they would all fall in one turn of the loop


class Run(Parts):
    _is_reviving = False

    def begin(self) -> None:
        """Nothing can refuse the run any more, so the job may be changed."""
        was_stale, self.store.is_stale = self.store.is_stale, False
        if was_stale and is_finished_audit(self.store):  # another worker may have begun it anew meanwhile
            logger.info("The audit in %s has come to its end, so this one begins anew", self.store.place)
            self.store.clear()
        convert(self.store)
        if was_stale:
            self._take_up_shard()
        if self.is_resumed and not self.store.shared and (queued := sum(self.store.lengths())):
            logger.info("Resuming the job in %s: %s requests are queued", self.store.place, f"{queued:,}")
        self.tables.before_commit.append(self.politeness.tidy)
        self.tables.put_value(HAS_FINISHED, False)
        for listener in self.on_begin:
            listener()
        if self.links:
            self.supervisor.spawn(self._requeue.watch_for_denials(then=self.committer.look_again))
            self.supervisor.spawn(self.links.freezes.watch())
            self.supervisor.spawn(self._requeue.watch_for_retries(then=self.committer.look_again))
        self.committer.start(self._requeue.take_line if self.links else None)

    async def queue_seeds(self) -> None:
        assert self.links
        try:
            await self.links.seeder.read_seeds(self.committer)
            await self._requeue.reconsider_skipped()
            if refresh := self.links.visitor.refresh:
                await refresh.queue_earlier()
        except JobError as error:
            self.supervisor.fail(error)

    def next_request(self) -> InFlight | None:
        """Start the links that are due, until a request of the project's own is."""
        links, flight = self.links, None
        try:
            for _ in range(STARTS_AT_ONCE):
                if self.committer.is_stalled or (links and not links.has_room):
                    return None
                flight = self.dispatcher.next_flight(links.admits if links else None)
                if not (links and flight and flight.target.is_link):
                    return flight
                links.start(flight)
            self.supervisor.engine.wake()
        except JobError as error:
            self.supervisor.fail(error)
        finally:
            if self.queue.frontier.running_low:
                self.committer.nudge()
        return None

    def has_work(self) -> bool:
        """False lets the engine fall idle, though entries may be left that are not worth waiting for."""
        frontier = self.queue.frontier
        if (self.links and self.links.is_busy) or self._is_reviving or self.committer.has_work:
            return True
        if frontier.has_work(now()) or frontier.running_low:
            return True
        if self._side_queues.has_last_tries:
            self._is_reviving = True
            self.supervisor.spawn(self._begin_last_tries())
        return self._is_reviving

    async def _begin_last_tries(self) -> None:
        self.robots.try_again_at_once()
        await self._side_queues.begin_last_tries()
        self.committer.look_again()
        self._is_reviving = False

    def may_end(self) -> bool:
        """Asked when the engine is idle."""
        frontier = self.queue.frontier
        if self.options.keep_open or not self._workers.finished:
            return False
        if self.store.durable or frontier.giving_up or not any(frontier.shards[0].lengths):
            return True
        frontier.give_up()  # nothing will resume this crawl, so what was set aside must fail in the open
        self.committer.look_again()
        self.supervisor.engine.wake()
        return False

    async def end(self, reason: str) -> None:
        """After the last callback and pipeline, and before the outputs close."""
        supervisor = self.supervisor
        self.dispatcher.close()
        await self.committer.stop()
        try:
            self.tables.put_value(HAS_FINISHED, reason == "finished")
            await self.committer.commit([])
            if not supervisor.failure:
                if self.links and reason == "finished" and (why := await self.history.why_all_failed()):
                    logger.error("Every seed failed: %s", why)
                    supervisor.exit_with(1)
                if self.links and self.links.has_only_code_errors:
                    logger.error("A hook or pipeline failed on every page")
                    supervisor.exit_with(1)
                self.remarks += self.links.visitor.reading.remarks() if self.links else ()
                for conclude in self.on_last_flush:
                    await conclude()
                self.summary = await self._sum_up(reason)
                for conclude in self.on_end:
                    await conclude()
                self.summary.notes.extend(self.remarks)
                if self.links and self._is_unfinished(self.summary):
                    supervisor.exit_with(INCOMPLETE)
        except Fenced:
            self.committer.reset()
        except (JobError, OSError) as error:
            supervisor.fail(error)
        self._tell_of_failure()

    async def _sum_up(self, reason: str) -> Summary:
        totals, stats = await self.tables.call(self.gaps.totals), self.supervisor.stats
        if not self.links:  # no later run takes up a project's request that has failed
            totals["left"] = self.gaps.tally["left"]
        was_finished = self.is_resumed and not stats.get_value("downloader/request_count")
        pages = stats.get_value("item_scraped_count", 0)
        summary = await self.tables.call(
            partial(sum_up, self.store, totals, reason, pages=pages, was_finished=was_finished)
        )
        if self.doubt and summary.is_complete:
            return replace(
                summary, is_complete=False, headline=f"The crawl may not be complete: {self.doubt}"
            )
        return summary

    def _is_unfinished(self, summary: Summary) -> bool:
        """An audit that is a gate must not pass with URLs unchecked, even at a limit."""
        return bool(summary.left or (self.options.fail_on and "at_limit" in summary.skipped))

    def _tell_of_failure(self) -> None:
        if (failure := self.supervisor.failure) and self.store.durable:
            logger.error("Stopped: %s. Nothing is lost; fix that and run the same command again.", failure)

    async def close(self) -> None:
        """The last commit, which takes in what ``closed()`` did to the spider's state."""
        shards = list(self.queue.frontier.shards.values())
        try:
            if self.store.durable and not self.supervisor.failure:
                await self.committer.commit(shards)
                for shard in shards:
                    for table, name in ((shard.urls, "hashtable.bin"), (shard.content, "dupfile.bin")):
                        if isinstance(table, ClassicTable):
                            Path(self.options.scrapy.jobdir, name).write_bytes(table.bits)
        except Fenced:
            pass
        except (JobError, OSError) as error:
            self.supervisor.fail(error)
            self.summary = None
            self._tell_of_failure()
        finally:
            await self._workers.leave()
            self.supervisor.cancel_tasks()
            if self.links and self.links.visitor.renderer:
                await self.links.visitor.renderer.close()
            self.politeness.close()
            self._client.close()
            self._readers.close()
            await self._resolver.close()
            for store in filter(None, (self.store, self._earlier)):
                store.close()
