"""pagesift reads the URLs that it is given, so this follows the links, a level at a time."""

import json
from pathlib import Path

import pagesift

seed = Path("seeds.txt").read_text().strip()
level, seen = [seed], {seed}
limits = {"request_interval": 0, "per_host_concurrency": 16}
# The lab's web is on loopback.
with (
    pagesift.Scraper(allow_private_network=True, **limits) as scraper,
    Path("written.jsonl").open("w") as feed,
):
    while level:
        links = set()
        for page in scraper.scrape_iter(level, concurrency=16, formats=["markdown", "links"], engine="http"):
            if page.success and page.status_code == 200 and page.markdown:
                print(json.dumps({"url": page.url, "markdown": page.markdown}), file=feed)
                links.update(link.partition("#")[0] for link in page.links)
        level = [link for link in links - seen if link.startswith(seed)]
        seen.update(level)
