"""Tell Scrapy's and our own receivers of a page in its task, one after the other.

Scrapy gives each receiver a task, which costs more than writing the page does. It also only logs what
one raises; here that fails the page, which may not have been written.
"""

from inspect import iscoroutine
from typing import Any

from pydispatch.robustapply import robustApply
from scrapy.crawler import Crawler
from scrapy.signalmanager import SignalManager

from larbinpack.scrapy_ext.settings import is_the_projects
from larbinpack.scrapy_ext.watchers import receivers


class SignalsInTurn(SignalManager):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._crawler = crawler

    async def send_catch_log_async(self, signal: Any, **told: Any) -> list[tuple[Any, Any]]:
        listening = list(receivers(self._crawler, signal))
        if any(map(is_the_projects, listening)):  # these may count on running side by side
            return await super().send_catch_log_async(signal, **told)
        for receiver in listening:
            if iscoroutine(result := robustApply(receiver, **told)):
                await result
        return []
