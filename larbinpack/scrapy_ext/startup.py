"""The extension that sets a crawl up, once every add-on has changed the settings."""

from __future__ import annotations

from typing import Self

from scrapy.crawler import Crawler

from larbinpack.errors import JobError
from larbinpack.monitor.install import install_monitor
from larbinpack.outputs import OUTPUTS
from larbinpack.outputs.reports import install_reports
from larbinpack.scrapy_ext import collector, hooks, watchers
from larbinpack.scrapy_ext.feeds import check_feeds
from larbinpack.scrapy_ext.outputs import Outputs
from larbinpack.scrapy_ext.project import project_of
from larbinpack.scrapy_ext.settings import has_our_scheduler
from larbinpack.scrapy_ext.starts import check_start
from larbinpack.stores.base import Outage

# These try out a spider, and must not touch its job or its outputs.
TRIAL_COMMANDS = {"check", "fetch", "parse", "shell", "view"}


class Startup:
    def __init__(self, crawler: Crawler) -> None:
        command, job = hooks.running_command(), project_of(crawler).job
        if command and not watchers.runs_project_code(crawler):
            collector.skip_at_exit()
        try:
            if crawler.spider and command not in TRIAL_COMMANDS:
                check_start(crawler.spider)
            if not has_our_scheduler(crawler.settings):
                asked = [name for name in OUTPUTS if getattr(job.options, name)]
                for name in asked + ["status_port"] * (job.options.status_port is not None):
                    raise JobError(f"LARBIN_{name.upper()} needs larbinpack's scheduler: remove SCHEDULER")
            elif crawler.spider and command not in TRIAL_COMMANDS:
                getattr(crawler.spider, "check_seeds", bool)()
                check_feeds(crawler)
                # Scrapy holds its signal handlers only weakly.
                self._outputs = Outputs(crawler, job)
                install_reports(job, crawler.settings.getdict("FEEDS"))
                self._monitor = install_monitor(
                    crawler, project_of(crawler).run, owns_terminal=command is not None
                )
        except (JobError, Outage) as error:
            job.store.close()
            hooks.refuse_to_start(error)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)
