"""Run the core with no crawler: this stands in for Scrapy's engine and for the project."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

from larbinpack.build import build
from larbinpack.frontier.clock import Pace
from larbinpack.job.supervisor import Supervisor
from larbinpack.net.client import Client, ClientSettings
from larbinpack.net.dns import Resolver
from larbinpack.options import ARGUMENTS, Options, ScrapyOptions
from larbinpack.outputs.reports import install_reports
from larbinpack.stores.opening import open_earlier
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.urls.parse import split

SCRAPYS = {field.name for field in fields(ScrapyOptions)}


class Stats(Counter):
    get_value, set_value = Counter.get, Counter.__setitem__

    def inc_value(self, key, count=1):
        self[key] += count


class Crawl:
    """Settings are named as in ``Options``, or in ``ScrapyOptions``."""

    key_of_url, watches_downloads, reads_robots, reads_html = None, False, False, True

    def __init__(self, seeds, *, jobdir="", timeout=5, stop_after=None, **settings):
        theirs = {name: settings.pop(name) for name in list(settings) if name in SCRAPYS}
        ours = {ARGUMENTS.get(name, f"LARBIN_{name.upper()}"): value for name, value in settings.items()}
        defaults = {
            "LARBIN_SEEDS": seeds,
            "LARBIN_MAX_WAIT": 2,
            "LARBIN_READERS": 0,
            "LARBIN_SITEMAPS": False,
        }
        self.options = Options.from_settings(defaults | ours, ScrapyOptions(jobdir=str(jobdir), **theirs))
        self.pages, self.failures, self.stats, self.reason = [], [], Stats(), None
        self._timeout, self._is_held, self._stop_after = timeout, False, stop_after
        self.on_page = lambda page: None

    def __call__(self):
        with ThreadPoolExecutor() as thread:  # the main one runs Twisted's loop
            thread.submit(asyncio.run, asyncio.wait_for(self._run(), 60)).result()
        return self

    @property
    def urls(self):
        return [page.link.url for page in self.pages]

    @property
    def changes(self):
        return {split(page.link.url)[1]: page["change"] for page in self.pages}

    async def _run(self):
        self._woken, resolver = asyncio.Event(), Resolver()
        store = SqliteStore.for_crawl(self.options.scrapy.jobdir)
        client = Client(ClientSettings(timeout=self._timeout), resolver)
        earlier, supervisor = open_earlier(self.options, None), Supervisor(self, self.stats)
        self.run = run = build(self.options, self, supervisor, store, resolver, client, earlier=earlier)
        install_reports(job := run.job, ())
        self.job = job
        job.gaps.on_failure.append(self.failures.append)
        run.begin()
        await run.links.queue_seeds()
        while self._is_held or not self.reason:
            self._woken.clear()
            if not self.reason:
                run.next_request()
                if not run.has_work() and run.may_end():
                    self.stop("finished")
            await self._woken.wait()
        await run.end(self.reason)
        await run.close()

    # The engine

    def is_closing(self):
        return bool(self.reason)

    def is_interrupted(self):
        return False

    def wake(self):
        self._woken.set()

    def hold_open(self, is_held):
        self._is_held = is_held
        self.wake()

    def stop(self, reason):
        self.reason = self.reason or reason
        self.wake()

    # The project

    def pace_of(self, slot):
        return Pace(0, 1)

    async def robots_read(self, fetched, target):
        pass

    async def deliver(self, flight, page):
        self.pages.append(page)
        self.on_page(page)
        if len(self.pages) == self._stop_after:
            self.stop("shutdown")
