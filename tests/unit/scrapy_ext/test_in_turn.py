import asyncio

import pytest
from scrapy import Spider, signals
from scrapy.crawler import Crawler

from larbinpack.scrapy_ext.in_turn import SignalsInTurn
from tests.unit.net.support import on_loop


def as_ours(receiver):
    receiver.__module__ = "larbinpack.example"
    return receiver


async def tell(*receivers):
    crawler = Crawler(Spider)
    for receiver in receivers:
        crawler.signals.connect(receiver, signals.item_scraped)
    sending = SignalsInTurn(crawler).send_catch_log_async(signals.item_scraped, item="page", response=None)
    await asyncio.wait_for(sending, 10)


@on_loop
async def test_each_of_ours_ends_before_the_next_begins():
    told = []

    async def slow(item):
        await asyncio.sleep(0)
        told.append(item)

    await tell(as_ours(slow), as_ours(lambda response: told.append(response)))
    assert told == ["page", None]


@on_loop
async def test_what_one_of_ours_raises_reaches_the_sender():
    with pytest.raises(ZeroDivisionError):
        await tell(as_ours(lambda: 1 / 0))


@on_loop
async def test_a_projects_receivers_run_side_by_side_and_cannot_fail_the_page(caplog):
    second_has_run, told = asyncio.Event(), []

    async def first(item):
        await second_has_run.wait()
        told.append(item)

    await tell(first, lambda: second_has_run.set(), lambda: 1 / 0)
    assert told == ["page"] and "ZeroDivisionError" in caplog.text
