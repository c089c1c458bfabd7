"""Check all that can be checked before a request, and then make the parts of a run.

This is the one place that switches features on. Each is imported only then.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol, cast

from larbinpack.crawling.feature import Features
from larbinpack.crawling.follow import LinkHook
from larbinpack.crawling.link_crawl import LinkCrawl
from larbinpack.crawling.rules import rules_of
from larbinpack.crawling.seeds.sources import sources_in
from larbinpack.crawling.writing import Pipelines
from larbinpack.errors import JobError
from larbinpack.fetch.network import Network
from larbinpack.fetch.project import Downloader
from larbinpack.fetch.session import Session
from larbinpack.frontier.clock import Clocks, Pace
from larbinpack.frontier.shard import home_of
from larbinpack.job.job import Job, identity_of
from larbinpack.job.supervisor import Supervisor
from larbinpack.net.client import Client
from larbinpack.net.dns import Resolver
from larbinpack.options import Options
from larbinpack.run import Run
from larbinpack.seen.keys import Keys
from larbinpack.stores.base import Store
from larbinpack.stores.tables import HAS_HISTORY, IDENTITY

if TYPE_CHECKING:
    from larbinpack.features.login.feature import Login

FEATURES = ("render", "login", "usage", "patterns", "refresh", "sitemaps", "assets", "audit")  # in hook order


class Project(Downloader, Pipelines, Protocol):
    """The Scrapy project that the crawl runs in."""


def build(
    options: Options,
    project: Project,
    supervisor: Supervisor,
    store: Store,
    resolver: Resolver,
    client: Client,
    *,
    earlier: Store | None = None,
    link_hook: LinkHook | None = None,
) -> Run:
    """May raise JobError. It changes nothing in the store."""
    has_links = options.scrapy.is_larbin
    session, sources = Session(options), sources_in(options) if has_links else []
    if has_links:
        _check_features(options, store, earlier)
    elif options.purpose:
        raise JobError("LARBIN_PURPOSE is only for the larbin spider, and this one would not keep to it")
    _check_identity(options, store)

    def pace_of(host_queue: str) -> Pace:
        return project.pace_of(host_queue) if host_queue == home_of(host_queue) else Pace(0, 1 << 30)

    ignored = options.ignored_params if has_links else ()
    keys = Keys(ignored, is_classic=options.seen == "classic", custom=project.key_of_url)
    if has_links and options.render != "never":
        keys.tell_routes_apart()
    job = Job(options, supervisor, store, keys, Clocks(pace_of, options.ip_delay, options.max_wait))
    job.workers.check(options.seeds, rules_of(options))
    network = Network(job, project, resolver, client, session)
    links = LinkCrawl(job, network, project, sources, Features(FEATURES), link_hook) if has_links else None
    if options.signing_key or options.signature_agent:
        from larbinpack.features.signing.signer import RequestSigner

        network.fetcher.sign = RequestSigner(options)
    if links:
        _add_features(job, network, links, earlier)
    return Run(job, network, links)


def _check_identity(options: Options, store: Store) -> None:
    for name, stored in (store.value(IDENTITY) or {}).items():
        if (given := identity_of(options)[name]) != stored:
            raise JobError(f"the job in {store.place} was started with {name} {stored!r}, not {given!r}")


def _check_features(options: Options, store: Store, earlier: Store | None) -> None:
    if options.assets and not (options.warc_dir or options.mirror_dir or options.save_dir):
        raise JobError("assets are stored only by LARBIN_WARC_DIR, LARBIN_MIRROR_DIR or LARBIN_SAVE_DIR")
    if options.wait_for and options.render == "never":
        raise JobError("wait_for is for rendered pages: add render=auto or render=always")
    if earlier and not earlier.value(HAS_HISTORY):
        raise JobError(f"{earlier.place} holds no history of the larbin spider to refresh from")
    if options.refresh is not None:
        _check_refresh(options, store)
    if options.audit:
        from larbinpack.features.audit.feature import is_finished_audit

        if is_finished_audit(store):
            store.is_stale = partial(is_finished_audit, store)
    elif options.fail_on or options.ignore:
        raise JobError("fail_on and ignore are for an audit: add -a audit=links.csv")


def _check_refresh(options: Options, store: Store) -> None:
    if not (store.durable or options.keep_open):
        raise JobError("refresh needs a job to keep fresh: add --job job, or -s JOBDIR=job")
    if not options.history or store.value(HAS_HISTORY) is False:
        raise JobError("refresh needs the job's history: leave LARBIN_HISTORY on, from its first run")
    if options.audit:
        raise JobError("an audit begins anew in each run, and a refresh goes on: give each a job of its own")


def _add_features(job: Job, network: Network, links: LinkCrawl, earlier: Store | None) -> None:
    from larbinpack.features.sitemaps.feature import Sitemaps
    from larbinpack.features.usage.feature import Usage

    options, features = job.options, links.features
    features.add("sitemaps", Sitemaps(job, links.follower, network.readers))
    features.add("usage", Usage(job, network))  # without a purpose, it only counts

    def add_login() -> None:
        from larbinpack.features.login.feature import Login

        features.add("login", Login(job, network.session, network.side_requests))

    network.session.when_logged_in(add_login)  # any seed may bring a password
    if options.render != "never":
        from larbinpack.features.render.feature import Render

        login = cast("Callable[[], Login | None]", partial(features.get, "login"))
        features.add("render", Render(job, network, links.reading, links.redirects, login))
    if options.pages == "content":
        from larbinpack.features.patterns.feature import Patterns

        features.add("patterns", Patterns(job, links.follower, links.reading, network.robots))
    if options.is_refresh:
        from larbinpack.features.refresh.feature import Refresh

        features.add("refresh", Refresh(job, links, network.session, earlier))
    if options.assets or options.audit:  # an audit reads the stylesheets
        from larbinpack.features.assets.feature import Assets

        features.add("assets", Assets(job, links.follower, links.reading))
    if options.audit:
        from larbinpack.features.audit.feature import Audit

        features.add("audit", Audit(job, links.follower, links.reading))
