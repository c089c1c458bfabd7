"""An ordinary Scrapy spider that does the larbin spider's job, for comparison."""

from pathlib import Path

from scrapy import Request, Spider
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
