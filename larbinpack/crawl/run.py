"""One run of a job: it builds the parts, once, and sees them from the first request to the last commit."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from larbinpack.crawl.checks import Checks
from larbinpack.crawl.connectivity import Connectivity
from larbinpack.crawl.dispatch import Dispatcher
from larbinpack.crawl.fetch import Fetcher
from larbinpack.crawl.history import History
from larbinpack.crawl.links import LinkCrawl
from larbinpack.crawl.logins import Logins
from larbinpack.crawl.politeness import Politeness
from larbinpack.crawl.project import Project
from larbinpack.crawl.reading import Reading
from larbinpack.crawl.requeue import Requeue
from larbinpack.crawl.retries import Retries
from larbinpack.crawl.robots import Robots
from larbinpack.crawl.side_lanes import SideLanes
from larbinpack.crawl.side_requests import SideRequests
from larbinpack.crawl.verdict import Verdict, verdict_on
from larbinpack.crawl.visit import Visitor
from larbinpack.crawl.writing import Writing
from larbinpack.errors import JobError
from larbinpack.extract.pool import Readers
from larbinpack.frontier.clock import Clocks, Pace
from larbinpack.frontier.shard import home_of
from larbinpack.job.commit import Committer
from larbinpack.job.queue import JobQueue
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.tickets import Target, Ticket
from larbinpack.job.timing import move_past, now
from larbinpack.job.workers import RedisWorkers, Workers
from larbinpack.net.client import Client
from larbinpack.net.dns import Resolver
from larbinpack.net.messages import Fields
from larbinpack.net.slices import TimeSlices
from larbinpack.options import Options
from larbinpack.policy.admission import Admission
from larbinpack.policy.assets import Assets
from larbinpack.policy.audit import Audit, clear_if_finished
from larbinpack.policy.budgets import Budgets
from larbinpack.policy.digests import Digests
from larbinpack.policy.duplicates import Duplicates
from larbinpack.policy.follow import Follower, LinkHook
from larbinpack.policy.link_filter import LinkFilter
from larbinpack.policy.page import PageMaker
from larbinpack.policy.page_links import PageLinks
from larbinpack.policy.redirects import Redirects
from larbinpack.policy.refresh import Refresh
from larbinpack.policy.requests import RequestMaker
from larbinpack.policy.rules import RuleChanges, rules_of
from larbinpack.policy.seeder import Seeder
from larbinpack.policy.session import Session
from larbinpack.policy.sitemap_links import SitemapLinks
from larbinpack.seen.classic import ClassicTable
from larbinpack.seen.keys import Keys
from larbinpack.stores.base import Fenced, Store
from larbinpack.stores.tables import HAS_FINISHED, HAS_HISTORY, IDENTITY

if TYPE_CHECKING:
    from larbinpack.crawl.rendering import Renderer

logger = logging.getLogger("larbinpack")

STARTS_AT_ONCE = 128  # each may mean a TLS handshake, and they would all fall in one turn of the loop


class Run:
    def __init__(
        self,
        options: Options,
        project: Project,
        supervisor: Supervisor,
        store: Store,
        resolver: Resolver,
        client: Client,
        *,
        earlier: Store | None = None,
        link_hook: LinkHook | None = None,
    ) -> None:
        """Checks all that can be checked before a request, and may raise JobError."""
        self.options, self.supervisor, self.store = options, supervisor, store
        self._project, self._resolver, self._client, self._earlier = project, resolver, client, earlier
        counts, has_links = supervisor.counts, options.scrapy.is_larbin
        if has_links and options.audit:
            clear_if_finished(store)
        clocks = Clocks(self._pace_of, options.ip_delay, options.max_wait)
        ignored = options.ignored_params if has_links else ()
        self.keys = Keys(ignored, is_classic=options.seen == "classic", custom=project.key_of_url)
        if has_links and options.render != "never":
            self.keys.tell_routes_apart()
        self.tables = tables = Tables(store, supervisor)
        self.queue = queue = JobQueue(options, store, clocks, counts)
        self._workers = workers = RedisWorkers(supervisor, queue, tables) if store.shared else Workers()
        self._slices, self.session, self._readers = TimeSlices(), Session(options), Readers(options.readers)
        self.committer = Committer(supervisor, queue, tables, workers, self._slices)
        self.history = History(options, tables, self.keys, counts)
        self.duplicates = Duplicates(options, queue, tables)
        self.connectivity = Connectivity(options, supervisor, lambda witness: self.fetcher.probe(witness))
        politeness = Politeness(options, supervisor, store, queue, workers, resolver, self.connectivity)
        self.politeness = politeness
        self.fetcher: Fetcher = Fetcher(options, project, client, politeness, counts)
        self.robots = Robots(
            options, project, self.fetcher, politeness, tables, self._readers, counts, self._secrets_for
        )
        self._side_lanes = SideLanes(options, supervisor, queue, tables)
        self.dispatcher = Dispatcher(
            options,
            project,
            supervisor,
            store,
            queue,
            self._side_lanes,
            politeness,
            self.robots,
            self._slices,
        )
        self.assets = Assets(options)
        self.on_begin: list[Callable[[], None]] = []  # once nothing can refuse the start any more
        self.on_end: list[Callable[[], Awaitable[None]]] = []  # once the crawl has stopped and is committed
        self.verdict: Verdict | None = None  # unless the crawl ends on an error
        self.remarks: list[str] = []  # lines for the summary
        self._is_reviving = False
        self.had_finished = bool(store.value(HAS_FINISHED))
        self.is_resumed = self._take_up_job()
        self.links = self._link_crawl(link_hook) if has_links else None

    def _take_up_job(self) -> bool:
        """Say whether the job has run before. Its tables mean nothing to another spider or hash."""
        identity = {"the spider": self.options.scrapy.spider, "LARBIN_SEEN": self.options.seen}
        stored = self.store.value(IDENTITY)
        for name, value in (stored or {}).items():
            if identity[name] != value:
                place = self.store.place
                raise JobError(
                    f"the job in {place} was started with {name} {value!r}, not {identity[name]!r}"
                )
        self._workers.check(self.options.seeds, rules_of(self.options))
        self.identity = identity
        self.tables.put_value(IDENTITY, identity)
        if not self.store.shared:
            saved = self.store.load(0)
            move_past(saved.meta.get("at", 0.0))
            self.queue.take_up(0, saved)
        return stored is not None

    def _link_crawl(self, hook: LinkHook | None) -> LinkCrawl:
        options, supervisor, queue, tables = self.options, self.supervisor, self.queue, self.tables
        link_filter = LinkFilter(options)
        follower = Follower(options, queue, self.keys, link_filter, hook, supervisor.counts)
        seeder = Seeder(options, supervisor, tables, link_filter.scope, follower)
        seeder.on_seed.append(self.session.add_seed)
        redirects, refresh = Redirects(options, queue, link_filter, follower), None
        if self._earlier:
            refresh = Refresh(options, self._earlier, supervisor, tables, self.keys, link_filter, follower)
            seeder.on_seed.append(refresh.add_seed)
        changes, budgets = RuleChanges(options, tables), Budgets(options, tables)
        budgets.charge_earlier_pages(changes.earlier)
        if changes.widened:
            self.remarks.append(
                f"{', '.join(changes.widened)} came to allow more, but earlier pages were not read"
                " again for their links: for that, start a new job with since="
            )
        admission = Admission(options, tables, link_filter, budgets, changes)
        tables.put_value(HAS_HISTORY, self.history.is_kept)
        pages = PageMaker(options, anchor_texts=follower.needs_texts or self.session.has_login)
        counts = supervisor.counts
        self._requeue = Requeue(options, tables, self._side_lanes, follower, counts, seeder.take_line)
        digests = Digests(options, is_recorded=self.history.is_kept or bool(refresh))
        reading = Reading(supervisor, self._readers, pages.wanted)
        logins, renderer = self._logins_and_renderer(reading)
        audit = Audit(tables, self.keys, follower, self._slices) if options.audit else None
        page_links = PageLinks(options, follower, link_filter, self._slices, self.assets, audit)
        visitor = Visitor(
            options=options,
            counts=counts,
            slices=self._slices,
            dispatcher=self.dispatcher,
            politeness=self.politeness,
            robots=self.robots,
            budgets=budgets,
            bytes_under_way=self._client.budget,
            requests=RequestMaker(options, self.session),
            refresh=refresh,
            fetcher=self.fetcher,
            retries=Retries(options, self.politeness, redirects, seeder),
            redirects=redirects,
            sitemaps=SitemapLinks(options, link_filter, follower, self._readers, counts),
            reading=reading,
            logins=logins,
            renderer=renderer,
            page_links=page_links,
            assets=self.assets,
            checks=Checks(options, self._readers, self.assets, page_links),
            writing=Writing(self._project, pages, digests, self.duplicates, refresh, counts),
        )
        return LinkCrawl(
            supervisor, queue, self._side_lanes, self.history, seeder, admission, follower, visitor
        )

    def _logins_and_renderer(self, reading: Reading) -> tuple[Logins | None, Renderer | None]:
        options, session, counts = self.options, self.session, self.supervisor.counts
        requests = SideRequests(options, self.robots, self.fetcher, session)
        logins = Logins(session, requests, counts) if session.has_login else None
        if options.render == "never":
            if options.wait_for:
                raise JobError("wait_for is for rendered pages: add render=auto or render=always")
            return logins, None
        from larbinpack.crawl.rendering import Renderer

        return logins, Renderer(options, self.politeness, requests, reading, session, logins, counts)

    def _pace_of(self, lane: str) -> Pace:
        return self._project.pace_of(lane) if lane == home_of(lane) else Pace(0, 1 << 30)

    def _secrets_for(self, url: str, target: Target) -> Fields:
        return self.session.headers_for(url, target.subject.seed) if target.is_link else {}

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
        if self._side_lanes.has_last_tries:
            self._is_reviving = True
            self.supervisor.spawn(self._begin_last_tries())
        return self._is_reviving

    async def _begin_last_tries(self) -> None:
        self.robots.try_again_at_once()
        await self._side_lanes.begin_last_tries()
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
        if supervisor.failure and self.store.durable:
            logger.error(
                "Stopped: %s. Nothing is lost; fix that and run the same command again.", supervisor.failure
            )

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
