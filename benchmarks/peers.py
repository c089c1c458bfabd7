"""The lab's project: ordinary Scrapy spiders to compare with, and a stopwatch."""

import asyncio
from pathlib import Path

from scrapy import Request, Spider, signals
from scrapy.http import TextResponse
from scrapy.linkextractors import LinkExtractor


class Ordinary(Spider):
    name = "ordinary"
    links = LinkExtractor()

    async def start(self):
        for url in Path(self.seeds).read_text().split():
            yield Request(url)

    def parse(self, response):
        if isinstance(response, TextResponse):
            title = response.xpath("//title/text()").get()
            yield {"url": response.url, "status": response.status, "title": title, "html": response.text}
            for link in self.links.extract_links(response):
                yield Request(link.url)


class WithFastLinks(Ordinary):
    name = "fast_links"

    def __init__(self, **arguments):
        from larbinpack import FastLinkExtractor

        super().__init__(**arguments)
        self.links = FastLinkExtractor()


class Downloader(Ordinary):
    name = "downloader"

    def parse(self, response):
        yield Request(response.url, dont_filter=True)


class Stopwatch:
    """Records the event loop's longest pause as a stat."""

    TICK = 0.02

    def __init__(self, crawler):
        self.stats = crawler.stats
        crawler.signals.connect(self.tick, signals.engine_started)

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def tick(self, expected=None):
        loop = asyncio.get_running_loop()
        self.stats.max_value("longest_pause", loop.time() - (expected or loop.time()))
        loop.call_later(self.TICK, self.tick, loop.time() + self.TICK)
