"""Crawlee's quickest parts: impit, lexbor, and storage in memory."""

import asyncio
import json
from pathlib import Path
from urllib.parse import urljoin

from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import MemoryStorageClient
from selectolax.lexbor import LexborHTMLParser

seeds = Path("seeds.txt").read_text().split()
seen = set(seeds)  # quicker than leaving it to the queue


async def handle(context):
    url, html = context.request.url, (await context.http_response.read()).decode()
    tree = LexborHTMLParser(html)
    print(json.dumps({"url": url, "title": tree.css_first("title").text(), "html": html}), file=feed)
    links = {urljoin(url, anchor.attributes["href"]).partition("#")[0] for anchor in tree.css("a[href]")}
    new = [link for link in links - seen if link.startswith("http")]
    seen.update(new)
    await context.add_requests(new)


async def main():
    crawler = HttpCrawler(
        request_handler=handle,
        http_client=ImpitHttpClient(),
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(100, 100, desired_concurrency=100),
        respect_robots_txt_file=True,
        use_session_pool=False,
        configure_logging=False,
    )
    await crawler.run(seeds)


with Path("written.jsonl").open("w") as feed:
    asyncio.run(main())
