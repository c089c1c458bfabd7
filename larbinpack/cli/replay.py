"""``scrapy larbin replay``: run a spider's callback over stored pages, with no network."""

from __future__ import annotations

import argparse
import asyncio
import inspect
import logging
import re
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.commands import ScrapyCommand
from scrapy.crawler import AsyncCrawlerProcess, Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.settings import SETTINGS_PRIORITIES, Settings
from scrapy.utils.misc import arg_to_iter

from larbinpack.cli.running import add_output_arguments, ensure_addon, run_to_end, set_feeds, spider_named
from larbinpack.errors import JobError
from larbinpack.outputs import OUTPUTS
from larbinpack.outputs.stored import Source, Stored, sources_in
from larbinpack.scrapy_ext.arguments import gather
from larbinpack.scrapy_ext.messages import fetched_of
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.spider import LarbinSpider
from larbinpack.urls.key import hash128
from larbinpack.values import pattern

logger = logging.getLogger("larbinpack")

NO_JOB: dict[str, Any] = {
    "SCHEDULER": "larbinpack.FourQueueScheduler",
    "DUPEFILTER_CLASS": "larbinpack.BitTableDupeFilter",
    **dict.fromkeys(["JOBDIR", "LARBIN_FRONTIER", "LARBIN_KEEP_OPEN", "LARBIN_SEEDS", "LARBIN_SINCE"]),
    **dict.fromkeys(["LARBIN_AUDIT", "LARBIN_SEED_REPORT", "LARBIN_STATUS_PORT"]),
    **dict.fromkeys(["LARBIN_PROGRESS", "TELNETCONSOLE_ENABLED", "REMOTE_CONTROL_ENABLED"], False),
}
# A project's settings name what its crawls write, which may be just what is being read.
ONLY_IF_ASKED: dict[str, Any] = {
    "FEEDS": {},
    **dict.fromkeys(f"LARBIN_{option.upper()}" for option in OUTPUTS),
}
CRAWL_FACTS = ("redirects", "content_type", "fetched_at", "depth", "referrer", "seed", "tag")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a WARC file or folder, a save folder, or a MongoDB URL")
    add("--spider", default="larbin", metavar="NAME", help="the spider to run (default: larbin)")
    add("--callback", metavar="NAME", help="its method (default: parse, or loaded for a larbin spider)")
    add("--match", default="", metavar="REGEX", help="only the pages whose URL has a match")
    add("--collection", metavar="NAME", help="in MongoDB (default: LARBIN_MONGO_COLLECTION, else larbin)")
    add("-a", dest="spargs", action="append", default=[], metavar="NAME=VALUE", help="set a spider argument")
    add_output_arguments(parser)


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    settings = command.settings
    assert settings is not None
    arguments = gather(opts.spargs)
    _configure(settings, opts)
    process = AsyncCrawlerProcess(settings)
    replay = Replay(opts, opts.collection or settings["LARBIN_MONGO_COLLECTION"] or "larbin")
    crawler = process.create_crawler(replay.in_place_of_start(spider_named(process, opts.spider)))
    crawler.signals.connect(NoNetwork.process_request, signals.request_scheduled)
    run_to_end(command, process, crawler, arguments)
    if replay.failed:
        command.exitcode = 1


def _configure(settings: Settings, opts: argparse.Namespace) -> None:
    for name, value in ONLY_IF_ASKED.items():
        if (settings.getpriority(name) or 0) < SETTINGS_PRIORITIES["cmdline"]:
            settings.set(name, value, "cmdline")
    set_feeds(settings, opts.output, opts.overwrite_output)
    settings.setdict(NO_JOB, "cmdline")
    ensure_addon(settings)
    # In the base, which a spider's own list of middlewares does not replace.
    settings["DOWNLOADER_MIDDLEWARES_BASE"][NoNetwork] = -1_000_000


class NoNetwork:
    @staticmethod
    def process_request(request: Request) -> None:
        raise IgnoreRequest("a replay uses no network")


class Replay:
    def __init__(self, opts: argparse.Namespace, collection: str) -> None:
        try:
            self._pattern: re.Pattern[str] | None = pattern()(opts.match)
        except ValueError as error:
            raise JobError(f"--match is wrong: {error}") from None
        self._sources: list[Source] = [each for name in opts.sources for each in sources_in(name, collection)]
        self._callback: str | None = opts.callback
        self._seen: set[int] = set()
        self.failed = False

    def in_place_of_start(self, spider: type[Spider]) -> type[Spider]:
        name = self._callback or "parse"
        if not callable(method := getattr(spider, name, None)) or method is Spider.parse:
            raise JobError(f"the spider {spider.name} has no method {name}: name one with --callback")

        async def start(running: Spider) -> AsyncIterator[Any]:
            await self._play(running)
            return
            yield

        return type(spider.__name__, (spider,), {"start": start, "__module__": spider.__module__})

    def _is_wanted(self, url: str) -> bool:
        return (
            bool(not self._pattern or self._pattern.search(url)) and hash128(url.encode()) not in self._seen
        )

    async def _play(self, spider: Spider) -> None:
        crawler, call = spider.crawler, self._caller(spider)
        for source in self._sources:
            try:
                for stored in source(self._is_wanted):
                    self._seen.add(hash128(stored.response.url.encode()))
                    crawler.stats.inc_value("larbin/replay/pages")
                    await self._scrape(crawler, stored.response, partial(call, stored))
                    await asyncio.sleep(0)  # for Ctrl-C, limits and the commit cycle
            except JobError as error:
                logger.error("Going on, but %s", error)
                self.failed = True
        if not self._seen:
            logger.warning("No stored page matches")

    def _caller(self, spider: Spider) -> Callable[[Stored], Any]:
        if isinstance(spider, LarbinSpider) and self._callback in (None, "parse", "loaded"):
            return _PageLoader(spider).load
        callback = getattr(spider, self._callback or "parse")
        return lambda stored: callback(stored.response)

    async def _scrape(self, crawler: Crawler, response: Response, call: Callable[[], Any]) -> None:
        try:
            async for output in _each(call()):
                if isinstance(output, Request):
                    crawler.stats.inc_value("larbin/replay/requests_ignored")
                elif output is not None:
                    await crawler.engine.scraper.start_itemproc_async(output, response=response)
        except CloseSpider:
            raise
        except Exception:
            logger.exception("The callback failed on %s", response.url)
            crawler.stats.inc_value("larbin/replay/errors")
            self.failed = True


class _PageLoader:
    """Stands in for the larbin spider's ``parse``, which would queue the links."""

    def __init__(self, spider: LarbinSpider) -> None:
        links = project_of(spider.crawler).run.links
        assert links
        self._spider, self._page_of = spider, links.page_of_stored

    async def load(self, stored: Stored) -> Any:
        fetched = fetched_of(stored.response)
        page = await self._page_of(fetched)
        page.digest, page.make_response = hash128(fetched.body), lambda _: stored.response
        facts: dict[str, Any] = {"content_type": page.get("content_type"), "redirects": []} | stored.facts
        page.update({name: facts.get(name) for name in CRAWL_FACTS if name in page})
        output = await _settled(self._spider.loaded(page))
        return page if output is None else output


async def _settled(output: Any) -> Any:
    return await output if inspect.isawaitable(output) else output


async def _each(output: Any) -> AsyncIterator[Any]:
    if isinstance(output := await _settled(output), AsyncIterator):
        async for value in output:
            yield value
    else:
        for value in arg_to_iter(output):
            yield value
