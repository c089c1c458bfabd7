import json
import logging
from pathlib import Path

from scrapling.fetchers import FetcherSession
from scrapling.spiders import Spider


class Peer(Spider):
    name = "peer"
    start_urls = Path("seeds.txt").read_text().split()
    robots_txt_obey = True
    concurrent_requests = 100
    logging_level = logging.WARNING
    seen = set(start_urls)  # quicker than leaving it to the scheduler

    def configure_sessions(self, manager):
        manager.add("default", FetcherSession(stealthy_headers=False))

    async def parse(self, response):
        page = {"url": response.url, "title": response.css("title::text").get()}
        print(json.dumps(page | {"html": response.body.decode()}), file=feed)
        for href in response.xpath("//a/@href").getall():
            url = response.urljoin(href).partition("#")[0]
            if url.startswith("http") and url not in self.seen:
                self.seen.add(url)
                yield response.follow(url)


with Path("written.jsonl").open("w") as feed:
    Peer().start()
