"""The lab's project: ordinary Scrapy spiders to compare with, and a stopwatch."""

import asyncio
from pathlib import Path

from scrapy import Request, Spider, signals
from scrapy.http import TextResponse
from scrapy.linkextractors import LinkExtractor

from larbinpack import FastLinkExtractor, follow_links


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
            yield from self.follow(response)

    def follow(self, response):
        return (Request(link.url) for link in self.links.extract_links(response))


class WithFastExtractor(Ordinary):
    name = "fast_extractor"
    links = FastLinkExtractor()


class WithFollowLinks(Ordinary):
    name = "follow_links"

    def follow(self, response):
        return follow_links(response)


class OneSiteEach(Ordinary):
    """Builds no Request for a link that leaves the site."""

    name = "one_site_each"

    def follow(self, response):
        home = response.urljoin("/")
        return (Request(link.url) for link in self.links.extract_links(response) if link.url.startswith(home))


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
