"""An ordinary spider in which each request names its parser: from lists to details, into Elasticsearch.

scrapy crawl catalogue -a url=https://shop.example/ -s LARBIN_ELASTIC_URL=http://localhost:9200/products
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from scrapy import Request, Spider
from scrapy.http import Response


class CatalogueSpider(Spider):
    name = "catalogue"
    custom_settings = {"LARBIN_ITEM_KEY": "url"}  # a second crawl updates each product
    url: str

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url, self.parse_list)

    def parse_list(self, response: Response) -> Iterator[Request]:
        yield from response.follow_all(response.css(".product a::attr(href)").getall(), self.parse_product)
        yield from response.follow_all(response.css("a[rel=next]::attr(href)").getall(), self.parse_list)

    def parse_product(self, response: Response) -> Iterator[dict[str, Any]]:
        price = response.css(".price::text").re_first(r"\d+(?:\.\d+)?")
        yield {"url": response.url, "name": response.css("h1::text").get(), "price": price and float(price)}
