"""crawl4ai's quickest way: plain HTTP, with no browser and no cache."""

import asyncio
import json
from pathlib import Path

from crawl4ai import AsyncWebCrawler, CacheMode, CrawlerRunConfig
from crawl4ai.async_crawler_strategy import AsyncHTTPCrawlerStrategy
from crawl4ai.deep_crawling import BFSDeepCrawlStrategy


async def main():
    strategy = BFSDeepCrawlStrategy(max_depth=100)
    config = CrawlerRunConfig(
        deep_crawl_strategy=strategy,
        cache_mode=CacheMode.DISABLED,
        stream=True,
        verbose=False,
        mean_delay=0,
        max_range=0,
        semaphore_count=16,
    )
    async with AsyncWebCrawler(crawler_strategy=AsyncHTTPCrawlerStrategy(), base_directory=".") as crawler:
        with Path("written.jsonl").open("w") as feed:
            async for page in await crawler.arun(Path("seeds.txt").read_text().strip(), config=config):
                if page.success:
                    print(json.dumps({"url": page.url, "markdown": str(page.markdown)}), file=feed)


asyncio.run(main())
