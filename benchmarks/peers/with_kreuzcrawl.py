import asyncio
import json
from pathlib import Path

import kreuzcrawl


async def main():
    config = kreuzcrawl.CrawlConfig(
        max_depth=100,
        max_pages=10_000,
        max_concurrent=16,
        rate_limit_ms=0,
        respect_robots_txt=True,
        stay_on_domain=True,
        download_documents=False,
        ssrf=kreuzcrawl.SsrfPolicy(deny_private=False),  # the lab's web is on loopback
    )
    result = await kreuzcrawl.crawl(kreuzcrawl.create_engine(config), Path("seeds.txt").read_text().strip())
    with Path("written.jsonl").open("w") as feed:
        for page in result.pages:
            if page.status_code == 200 and page.markdown:
                print(json.dumps({"url": page.url, "markdown": page.markdown.content}), file=feed)


asyncio.run(main())
