"""Build the parts of a run, once, and hand each what it needs of the others."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from larbinpack.crawl.admission import Admission
from larbinpack.crawl.budgets import Budgets
from larbinpack.crawl.digests import Digests
from larbinpack.crawl.follow import Follower, LinkHook
from larbinpack.crawl.link_crawl import LinkCrawl
from larbinpack.crawl.link_filter import LinkFilter
from larbinpack.crawl.page import PageMaker
from larbinpack.crawl.page_links import PageLinks
from larbinpack.crawl.reading import Reading
from larbinpack.crawl.redirects import Redirects
from larbinpack.crawl.requests import RequestMaker
from larbinpack.crawl.requeue import Requeue
from larbinpack.crawl.retries import Retries
from larbinpack.crawl.rules import RuleChanges, rules_of
from larbinpack.crawl.seeds.seeder import Seeder
from larbinpack.crawl.visitor import Visitor
from larbinpack.crawl.writing import Writing
from larbinpack.errors import JobError
from larbinpack.extract.pool import Readers
from larbinpack.features.assets.feature import Assets
from larbinpack.features.audit.checks import Checks
from larbinpack.features.audit.feature import Audit, is_finished_audit
from larbinpack.features.login.actions import Actions
from larbinpack.features.login.feature import Logins
from larbinpack.features.refresh.feature import Refresh
from larbinpack.features.sitemaps.feature import SitemapLinks
from larbinpack.fetch.connectivity import Connectivity
from larbinpack.fetch.denials import Denials
from larbinpack.fetch.dispatch import Dispatcher
from larbinpack.fetch.fetcher import Fetcher
from larbinpack.fetch.politeness import Politeness
from larbinpack.fetch.project import Project
from larbinpack.fetch.robots import Robots
from larbinpack.fetch.session import Session
from larbinpack.fetch.side_requests import SideRequests
from larbinpack.frontier.clock import Clocks, Pace
from larbinpack.frontier.shard import home_of
from larbinpack.job.commit import Committer
from larbinpack.job.duplicates import Duplicates
from larbinpack.job.gaps import Gaps
from larbinpack.job.history import History, keeps_history
from larbinpack.job.in_flight import Target
from larbinpack.job.queue import JobQueue
from larbinpack.job.side_queues import SideQueues
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.tables import Tables
from larbinpack.job.timing import move_past
from larbinpack.job.workers import RedisWorkers, Workers
from larbinpack.net.client import Client
from larbinpack.net.dns import Resolver
from larbinpack.net.messages import Fields
from larbinpack.net.slices import TimeSlices
from larbinpack.options import Options
from larbinpack.seen.keys import Keys
from larbinpack.stores.base import Store
from larbinpack.stores.tables import HAS_FINISHED, HAS_HISTORY, IDENTITY
from larbinpack.summary import Summary

if TYPE_CHECKING:
    from larbinpack.features.render.feature import Renderer


class Parts:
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
            store.is_stale = is_finished_audit(store)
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
        is_kept = keeps_history(options, is_durable=store.durable)
        self.gaps = Gaps(tables, self.keys.canonicalize, counts, lists_skipped=is_kept)
        queue.on_reset.append(self.gaps.reset)
        self.history = History(tables, self.keys, self.gaps, counts, is_kept=is_kept)
        self.duplicates = Duplicates(options, queue, tables)
        self.connectivity = Connectivity(
            options, supervisor, lambda probe_host: self.fetcher.probe(probe_host)
        )
        politeness = Politeness(options, supervisor, tables, queue, workers, resolver, self.connectivity)
        self.politeness = politeness
        self.fetcher: Fetcher = Fetcher(options, project, client, politeness, counts)
        self.robots = Robots(
            options, project, self.fetcher, politeness, tables, self._readers, counts, self._secrets_for
        )
        self._side_queues = SideQueues(options, queue, tables)
        self.dispatcher = Dispatcher(
            options,
            project,
            supervisor,
            store,
            queue,
            self._side_queues,
            politeness,
            self.robots,
            self._slices,
        )
        self.assets = Assets(options)
        self.on_last_flush: list[Callable[[], Awaitable[None]]] = []  # may still add to the gaps
        self.on_begin: list[Callable[[], None]] = []  # once nothing can refuse the start any more
        self.on_end: list[Callable[[], Awaitable[None]]] = []  # once the crawl has stopped and is committed
        self.summary: Summary | None = None  # unless the crawl ends on an error
        self.doubt: str | None = None  # why it may lack something that is in no record
        self.remarks: list[str] = []  # lines for the summary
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
        self._take_up_shard()
        return stored is not None

    def _take_up_shard(self) -> None:
        if not self.store.shared:
            saved = self.store.load(0)
            move_past(saved.meta.get("at", 0.0))
            self.queue.take_up(0, saved)

    def _link_crawl(self, hook: LinkHook | None) -> LinkCrawl:
        options, supervisor, queue, tables = self.options, self.supervisor, self.queue, self.tables
        link_filter = LinkFilter(options)
        follower = Follower(options, queue, self.keys, link_filter, hook, self.gaps, supervisor.counts)
        seeder = Seeder(options, supervisor, tables, link_filter.scope, follower)
        seeder.on_seed.append(self.session.add_seed)
        redirects, refresh = Redirects(options, queue, link_filter, follower), None
        if self._earlier:
            refresh = Refresh(options, self._earlier, supervisor, tables, self.keys, link_filter, follower)
            seeder.on_seed.append(refresh.add_seed)
        changes, budgets = (
            RuleChanges(options, tables, lists_skipped=self.history.is_kept),
            Budgets(options, tables),
        )
        self.on_begin.append(partial(budgets.charge_earlier_pages, changes.earlier))
        if changes.widened:
            self.remarks.append(
                f"{', '.join(changes.widened)} came to allow more, but earlier pages were not read"
                " again for their links: for that, start a new job with since="
            )
        denials = Denials(options, tables)
        admission = Admission(options, denials, link_filter, budgets, changes)
        tables.put_value(HAS_HISTORY, self.history.is_kept)
        pages = PageMaker(options, anchor_texts=follower.needs_texts)
        counts = supervisor.counts
        self._requeue = Requeue(
            supervisor,
            tables,
            self._side_queues,
            follower,
            self.history,
            self.gaps,
            denials,
            seeder.take_line,
        )
        digests = Digests(options, is_recorded=self.history.is_kept or bool(refresh))
        reading = Reading(supervisor, self._readers, pages.wanted)
        logins, renderer = self._logins_and_renderer(reading, denials)
        audit = Audit(tables, self.keys, follower, self._slices) if options.audit else None
        page_links = PageLinks(options, follower, link_filter, self._slices, self.assets, audit, self.session)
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
            checks=Checks(options, reading, self.assets, page_links),
            writing=Writing(self._project, pages, digests, self.duplicates, refresh, counts),
        )
        return LinkCrawl(
            supervisor,
            queue,
            self._side_queues,
            self.history,
            self.gaps,
            seeder,
            admission,
            follower,
            visitor,
        )

    def _logins_and_renderer(self, reading: Reading, denials: Denials) -> tuple[Logins, Renderer | None]:
        options, session, counts = self.options, self.session, self.supervisor.counts
        requests = SideRequests(options, self.robots, self.fetcher, session, denials)
        logins = Logins(session, requests, self.tables, Actions(options, session, self.gaps))
        if options.render == "never":
            if options.wait_for:
                raise JobError("wait_for is for rendered pages: add render=auto or render=always")
            return logins, None
        from larbinpack.features.render.feature import Renderer

        return logins, Renderer(options, self.politeness, requests, reading, session, logins, counts)

    def _pace_of(self, host_queue: str) -> Pace:
        return self._project.pace_of(host_queue) if host_queue == home_of(host_queue) else Pace(0, 1 << 30)

    def _secrets_for(self, url: str, target: Target) -> Fields:
        return self.session.headers_for(url, target.subject.seed) if target.is_link else {}
