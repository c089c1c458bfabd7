"""The crawl beside tuned stock Scrapy, on the same local web: ``python -m benchmarks [PAGES]``."""

import sys

from benchmarks.lab import TUNED_STOCK, Lab, isolate

SAME = {name: TUNED_STOCK[name] for name in ("CONCURRENT_REQUESTS", "COOKIES_ENABLED")}

isolate()
pages = int(sys.argv[1]) if sys.argv[1:] else 8000
with Lab() as lab:
    for spider in ("larbin", "ordinary"):
        lab.crawl(spider, CLOSESPIDER_ITEMCOUNT=1)  # so that nobody pays for compiling
    stock = lab.crawl("ordinary", CLOSESPIDER_ITEMCOUNT=pages, **TUNED_STOCK)
    print(f"{'tuned stock Scrapy':32} 1.0x  {stock}", flush=True)
    for name, spider, settings in [
        ("the same spider with the add-on", "ordinary", SAME),
        ("... and FastLinkExtractor", "fast_extractor", SAME),
        ("... or follow_links", "follow_links", SAME),
        ("the larbin spider, with JOBDIR", "larbin", {"JOBDIR": "job"}),
    ]:
        ours = lab.crawl(spider, CLOSESPIDER_ITEMCOUNT=pages, **settings)
        print(f"{name:31} {ours.per_cpu_second / stock.per_cpu_second:4.1f}x  {ours}", flush=True)
