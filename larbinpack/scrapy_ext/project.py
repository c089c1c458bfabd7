"""A crawler as the core sees it, and the one ``Run`` that its components share."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property, partial
from http import HTTPStatus
from typing import Any, cast

from scrapy import Request, signals
from scrapy.core.scraper import Scraper
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.request import RequestFingerprinter

from larbinpack.build import build
from larbinpack.crawling.page import Page
from larbinpack.errors import FetchError, JobError, Reason
from larbinpack.fetch.session import SECRET_HEADERS
from larbinpack.frontier.clock import Pace
from larbinpack.frontier.robots import product_tokens
from larbinpack.job.in_flight import InFlight, Requeued, Target
from larbinpack.job.link import Link
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.timing import now
from larbinpack.net import messages
from larbinpack.net.client import Client
from larbinpack.net.messages import Fetched
from larbinpack.scrapy_ext import hooks, watchers
from larbinpack.scrapy_ext.by_request import ByRequest
from larbinpack.scrapy_ext.errors import explain
from larbinpack.scrapy_ext.in_turn import SignalsInTurn
from larbinpack.scrapy_ext.messages import AS_THE_CORE_WANTS, LINK, LinkDownload, fetched_of, response_of
from larbinpack.scrapy_ext.records import Records
from larbinpack.scrapy_ext.settings import client_settings, is_the_projects, read_options, resolver_for
from larbinpack.stores.base import Outage
from larbinpack.stores.opening import open_earlier, open_store
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import host_of, normalize, split

_INHERITED_BY_ROBOTS = ("proxy", "proxy_headers", "download_handler", "bindaddress")


def project_of(crawler: Crawler) -> ScrapyProject:
    """Built by whichever component asks first."""
    if "larbinpack" not in vars(crawler):
        try:
            vars(crawler)["larbinpack"] = ScrapyProject(crawler)
        except (JobError, Outage) as error:
            hooks.refuse_to_start(error)
    project: ScrapyProject = vars(crawler)["larbinpack"]
    return project


class ScrapyProject:
    def __init__(self, crawler: Crawler) -> None:
        hooks.check_hooks()
        if not is_asyncio_available():
            raise JobError(
                "larbinpack needs Scrapy's default asyncio reactor: remove the TWISTED_REACTOR setting"
            )
        self._crawler, settings = crawler, crawler.settings
        self._spider = cast("Any", crawler.spider)
        self._slots, options = settings.getdict("DOWNLOAD_SLOTS"), read_options(settings, crawler.spider)
        delay, jitter = map(settings.getfloat, ("DOWNLOAD_DELAY", "DOWNLOAD_DELAY_JITTER"))
        self._pace = Pace(delay, settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN"), jitter)
        if not options.scrapy.has_our_scheduler and (options.scrapy.is_larbin or options.frontier == "redis"):
            what = "the larbin spider" if options.scrapy.is_larbin else "LARBIN_FRONTIER = 'redis'"
            raise JobError(f"{what} needs larbinpack's scheduler: remove the SCHEDULER setting")
        self.resolver = resolver_for(settings)
        self.client = Client(client_settings(settings), self.resolver)
        self.flights = ByRequest[InFlight]()  # of the project's requests that are downloading
        hook = getattr(self._spider, "filter_link", None)
        with ExitStack() as on_error:
            store = on_error.enter_context(closing(open_store(options, settings)))
            self.records = Records(self._spider, store, options.ram_urls)
            self.run = build(
                options,
                self,
                Supervisor(hooks.ScrapyEngine(crawler), crawler.stats),
                store,
                self.resolver,
                self.client,
                earlier=open_earlier(options, settings) if options.scrapy.is_larbin else None,
                link_hook=hook if hook and is_the_projects(hook) else None,
            )
            on_error.pop_all()
        self.job, self.network = self.run.job, self.run.network
        crawler.signals.connect(self._close, signals.engine_stopped)

    async def _close(self) -> None:
        await self.run.close()
        if code := self.job.supervisor.exit_code:
            hooks.set_exit_code(code)
            if code == 1:
                self._crawler.stats.set_value("finish_reason_error", True)

    # The project's own requests

    @cached_property
    def key_of_url(self) -> Callable[[str], int] | None:
        is_custom = type(self._crawler.request_fingerprinter) is not RequestFingerprinter
        return (lambda url: self.key_of(Request(url))) if is_custom else None

    def key_of(self, request: Request) -> int:
        """A plain GET has the key of its URL, which needs no Request. Others go by their fingerprint."""
        meta = request.meta
        is_plain = request.method == "GET" and not (request.body or meta.get("verbatim_url"))
        if is_plain and not self.key_of_url and meta.get("download_handler") is None:
            return self.job.keys.of_url(request.url)
        return hash128(self._crawler.request_fingerprinter.fingerprint(request))

    def slot_of(self, request: Request) -> str:
        get_slot_key = getattr(self._crawler.engine.downloader, "get_slot_key", None)
        return str(get_slot_key(request) if get_slot_key else urlparse_cached(request).hostname or "")

    def pace_of(self, slot: str) -> Pace:
        """Scrapy's downloader slot has the last word, since AutoThrottle adjusts it."""
        pace, own = self._pace, self._slots.get(slot)
        if own:
            pace = Pace(*(own.get(name, default) for name, default in pace._asdict().items()))
        live = getattr(self._crawler.engine.downloader, "slots", {}).get(slot)
        return Pace(live.delay, live.concurrency, pace.jitter) if live else pace

    def target_of(self, record: bytes) -> Target | None:
        return self.target_for(self.records.decode(record), is_owned=True)

    def target_for(self, request: Request, *, is_owned: bool) -> Target:
        agent = None if self._crawler.settings["ROBOTSTXT_USER_AGENT"] else request.headers.get(b"User-Agent")
        is_own_agent = agent and agent.decode("latin-1") != self.job.options.scrapy.user_agent
        return Target(
            normalize(request.url),
            self.slot_of(request),
            request,
            is_robots_txt=bool(request.meta.get("is_robotstxt_request")),
            is_proxied=bool(request.meta.get("proxy")),
            obeys_robots=not request.meta.get("dont_obey_robotstxt"),
            is_owned=is_owned,
            due=now() + wait if (wait := hooks.delay_left(request)) > 0 else 0.0,
            agents=product_tokens(agent.decode("latin-1")) if agent and is_own_agent else None,
        )

    # Links and robots.txt, on their way through Scrapy

    @cached_property
    def watches_downloads(self) -> bool:
        return watchers.watches_downloads(self._crawler)

    @property
    def reads_robots(self) -> bool:
        signal = getattr(signals, "robots_parsed", None)
        return bool(signal and any(watchers.receivers(self._crawler, signal)))

    @cached_property
    def reads_html(self) -> bool:
        return watchers.reads_html(self._crawler)

    @cached_property
    def _watches_responses(self) -> bool:
        return watchers.watches_responses(self._crawler)

    async def download(self, request: messages.Request, target: Target, flight: InFlight | None) -> Fetched:
        download, crawler = LinkDownload(request, target, flight), self._crawler
        theirs = self._request_for(download)
        if flight:
            told = {"request": theirs, "spider": crawler.spider, "dont_log": IgnoreRequest}
            for _, result in crawler.signals.send_catch_log(signals.request_scheduled, **told):
                if isinstance(getattr(result, "value", None), IgnoreRequest):
                    raise explain(result.value)
        try:
            fetched = fetched_of(await crawler.engine.download_async(theirs), download.fetched)
        except (FetchError, JobError, Requeued):
            raise
        except Exception as error:
            if self.job.supervisor.engine.is_closing():
                raise Requeued from None
            raise explain(error.with_traceback(None)) from None
        if target.is_robots_txt and fetched.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            # That is the proxy's answer, and says nothing of the site's rules.
            raise FetchError(Reason.NO_CONNECTION, "the proxy wants a password (407)")
        if (
            "cached" in fetched.response.flags
            and target.is_link
            and not self.job.options.scrapy.may_use_proxy
        ):
            addresses = (await self.resolver.lookup(host_of(split(fetched.url)[0]))).addresses
            fetched.address = addresses[0] if addresses else None
        return fetched

    def _request_for(self, download: LinkDownload) -> Request:
        request, target = download.request, download.target
        meta: dict[str, Any] = dict(AS_THE_CORE_WANTS)
        headers = dict(request.headers)
        if target.is_link:
            meta |= {LINK: download, "depth": target.subject.depth, "dont_cache": not request.accept}
            if (
                self.network.session.has_secrets
            ):  # the cache would store it, and Scrapy's own jar would replace it
                meta |= {"dont_cache": True, "dont_merge_cookies": True}
            # An empty list keeps Scrapy from filling in the default.
            headers = {name: list[bytes]() for name in SECRET_HEADERS} | headers
        else:
            parent: Request = target.subject
            meta |= {name: parent.meta[name] for name in _INHERITED_BY_ROBOTS if name in parent.meta}
            if password := parent.headers.getlist(b"Proxy-Authorization"):
                headers[b"Proxy-Authorization"] = password
            meta |= {"download_slot": target.slot, "download_maxsize": request.max_size}
        if target.is_robots_txt:
            meta |= dict.fromkeys(["dont_obey_robotstxt", "is_robotstxt_request", "allow_offsite"], True)
        callback = NO_CALLBACK if target.is_robots_txt else None
        return Request(request.url, callback, request.method, headers, request.body, meta=meta)

    async def robots_read(self, fetched: Fetched, target: Target) -> None:
        if self.reads_robots:
            crawler = self._crawler
            request = Request(target.url or "") if target.is_link else target.subject
            parser = build_from_crawler(
                load_object(crawler.settings["ROBOTSTXT_PARSER"]), crawler, fetched.body
            )
            response = fetched.response or response_of(fetched, Request(fetched.url))
            await crawler.signals.send_catch_log_async(
                signals.robots_parsed, robotparser=parser, request=request, response=response
            )

    @cached_property
    def _scraper(self) -> Scraper:
        scraper = self._crawler.engine.scraper
        if not self._watches_responses:
            scraper.signals = SignalsInTurn(self._crawler)
        return scraper

    async def deliver(self, flight: InFlight, page: Page) -> None:
        scraper, flight.page = self._scraper, page
        page.make_response = partial(_response_for, flight.target.subject)
        if self._watches_responses and (response := page.response):
            response.request.callback = self._spider.parse
            await scraper.enqueue_scrape(response, response.request).asFuture(asyncio.get_running_loop())
        else:
            await scraper.start_itemproc_async(page, response=None)


def _response_for(link: Link, fetched: Fetched) -> Response:
    if fetched.response is None:
        fetched.response = response_of(
            fetched, Request(link.url, meta={**AS_THE_CORE_WANTS, "depth": link.depth})
        )
    response: Response = fetched.response
    return response
