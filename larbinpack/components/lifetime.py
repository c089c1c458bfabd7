"""The beginning and the end of a job's run."""

from __future__ import annotations

import gc
import logging
import pickle
from base64 import b64decode, b64encode
from itertools import islice
from pathlib import Path
from typing import Self

from scrapy import signals
from scrapy.crawler import Crawler

from larbinpack.components.cycle import Cycle
from larbinpack.components.hosts import one_per_crawler
from larbinpack.components.job import Job
from larbinpack.components.link_spider import LinkSpider
from larbinpack.errors import JobError
from larbinpack.frontier.shard import home_of
from larbinpack.seen.classic import ClassicTable
from larbinpack.stores.base import Fenced

logger = logging.getLogger("larbinpack")

# Most objects of a crawl live for one download, which is long enough to be scanned many times over.
GC_THRESHOLDS = (30_000, 4, 2)
HOSTS_IN_SUMMARY = 10


class Lifetime:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._job = crawler, Job.of(crawler)
        self.cycle = Cycle(self._job)
        self._saved_state = b""
        self._thresholds = gc.get_threshold()
        self._job.note("job", "identity", self._job.identity)
        crawler.signals.connect(self._close, signals.engine_stopped)

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        return one_per_crawler(crawler, cls)

    def begin(self) -> None:
        job = self._job
        job.hosts.job = job
        if job.store.durable and not job.store.shared:
            self._restore_state()
            job.before_commit.append(self._save_state)
            if job.resumed and (queued := sum(job.store.lengths())):
                logger.info("Resuming the job in %s: %s requests are queued", job.store.place, f"{queued:,}")
        gc.set_threshold(*GC_THRESHOLDS)
        gc.freeze()  # nor need the modules be scanned
        self.cycle.start()

    async def end(self, reason: str) -> None:
        """After the last callback and pipeline, and before the feeds close."""
        job, spider = self._job, self._crawler.spider
        await self.cycle.stop()
        try:
            await self.cycle.commit([])
            self.cycle.publish_stats()
            if not job.failure:
                if isinstance(spider, LinkSpider):
                    await spider.conclude(reason == "finished")
                for conclude in job.on_end:
                    await conclude()
                logger.info(await job.ask(self._summary, reason))
        except Fenced:
            job.reset()
        except (JobError, OSError) as error:
            job.fail(error)
        if job.failure and job.store.durable:
            logger.error(
                "Stopped: %s. Nothing is lost; mend that and run the same command again.", job.failure
            )

    async def _close(self) -> None:
        """The last commit, which takes in what ``closed()`` did to the spider's state."""
        job = self._job
        shards = list(job.frontier.shards.values())
        try:
            if job.store.durable and not job.failure:
                await self.cycle.commit(shards)
                for shard in shards:
                    for table, name in ((shard.urls, "hashtable.bin"), (shard.content, "dupfile.bin")):
                        if isinstance(table, ClassicTable):
                            Path(self._crawler.settings["JOBDIR"], name).write_bytes(table.bits)
        except Fenced:
            pass
        except (JobError, OSError) as error:
            job.fail(error)
        finally:
            if job.exits_with_error:
                self._crawler.stats.set_value("finish_reason_error", True)
            if job.is_scheduled:
                await job.crew.leave()
            job.cancel_tasks()
            job.store.close()
            gc.set_threshold(*self._thresholds)
            gc.unfreeze()

    def _summary(self, reason: str) -> str:
        job, store = self._job, self._job.store
        if not (left := sum(store.lengths())):
            if (
                job.resumed
                and not self._crawler.stats.get_value("scheduler/dequeued")
                and reason == "finished"
            ):
                return f"Nothing to do: the job in {store.place} is already finished."
            return "No requests are left in the queue."
        summary = f"{left:,} requests are left in the queue."
        if reason == "finished":
            summary += " Their hosts were set aside:" + "".join(islice(self._set_aside(), HOSTS_IN_SUMMARY))
        if store.durable:
            return f"{summary}\nTo resume the job in {store.place}, run the same command again."
        return f"{summary} To be able to resume a crawl, run it with -s JOBDIR=job."

    def _set_aside(self) -> list[str]:
        lanes = self._job.frontier.lanes
        reasons = {name: lane.clock.aside for name, lane in lanes.items() if lane.window or lane.more}
        stored = (
            (name, clock and clock.aside) for name, clock in self._job.store.lanes() if name not in lanes
        )
        reasons |= dict(islice(stored, HOSTS_IN_SUMMARY))
        return [f"\n  {home_of(name)}: {why}" for name, why in reasons.items() if why]

    # spider.state is committed with the requests that changed it. Scrapy loads it from its usual file.

    def _restore_state(self) -> None:
        file = Path(self._crawler.settings["JOBDIR"], "spider.state")
        self._saved_state = b64decode(self._job.store.fact("spider.state") or "")
        if self._saved_state:
            file.write_bytes(self._saved_state)
        elif self._job.resumed:
            file.unlink(missing_ok=True)

    def _save_state(self) -> None:
        if (state := getattr(self._crawler.spider, "state", None)) is None:
            return
        if isinstance(state, dict) and "feed_batch_ids" in state:
            state = {key: value for key, value in state.items() if key != "feed_batch_ids"}  # see Feeds
        try:
            pickled = pickle.dumps(state, protocol=4)
        except Exception as error:
            raise JobError(f"spider.state cannot be stored: {error}") from None
        if pickled != self._saved_state:
            self._saved_state = pickled
            self._job.note("job", "spider.state", b64encode(pickled).decode())
