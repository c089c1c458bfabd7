"""One run of a job: it sees its parts from the first request to the last commit."""

from __future__ import annotations

import logging
from functools import partial
from pathlib import Path

from larbinpack.core.parts import Parts
from larbinpack.core.verdict import verdict_on
from larbinpack.errors import JobError
from larbinpack.job.tickets import Ticket
from larbinpack.job.timing import now
from larbinpack.seen.classic import ClassicTable
from larbinpack.stores.base import Fenced
from larbinpack.stores.tables import HAS_FINISHED

logger = logging.getLogger("larbinpack")

STARTS_AT_ONCE = 128  # each may mean a TLS handshake, and they would all fall in one turn of the loop


class Run(Parts):
    _is_reviving = False

    def begin(self) -> None:
        if self.is_resumed and not self.store.shared and (queued := sum(self.store.lengths())):
            logger.info("Resuming the job in %s: %s requests are queued", self.store.place, f"{queued:,}")
        self.tables.before_commit.append(self.politeness.tidy)
        self.tables.put_value(HAS_FINISHED, False)
        for listener in self.on_begin:
            listener()
        if self.links:
            self.supervisor.spawn(self.links.admission.watch_for_denials())
            self.supervisor.spawn(self._requeue.watch_for_retries(then=self.committer.look_again))
        self.committer.start(self._requeue.take_line if self.links else None)

    async def queue_seeds(self) -> None:
        assert self.links
        try:
            await self.links.seeder.read_seeds(self.committer)
            if refresh := self.links.visitor.refresh:
                await refresh.queue_earlier()
        except JobError as error:
            self.supervisor.fail(error)

    def next_request(self) -> Ticket | None:
        """Start the links that are due, until a request of the project's own is."""
        links, ticket = self.links, None
        try:
            for _ in range(STARTS_AT_ONCE):
                if self.committer.is_stalled or (links and not links.has_room):
                    return None
                ticket = self.dispatcher.next_ticket(links.admits if links else None)
                if not (links and ticket and ticket.target.is_link):
                    return ticket
                links.start(ticket)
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
                judge = partial(verdict_on, self.store, supervisor.stats, reason, is_resumed=self.is_resumed)
                self.verdict = await self.tables.call(judge)
                for conclude in self.on_end:
                    await conclude()
        except Fenced:
            self.committer.reset()
        except (JobError, OSError) as error:
            supervisor.fail(error)
        self._tell_of_failure()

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
            self.verdict = None
            self._tell_of_failure()
        finally:
            await self._workers.leave()
            self.supervisor.cancel_tasks()
            if self.links and self.links.visitor.renderer:
                await self.links.visitor.renderer.close()
            self._client.close()
            self._readers.close()
            await self._resolver.close()
            for store in filter(None, (self.store, self._earlier)):
                store.close()
