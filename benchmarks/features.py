"""Each kind of crawl, field and component, one line each: ``python -m benchmarks.features [WORD ...]``."""

import sys

from benchmarks.lab import PYTHON_DOCS, TUNED_STOCK, Lab, isolate

JOB = {"JOBDIR": "job", "CLOSESPIDER_ITEMCOUNT": 6000}
FEW = JOB | {"CLOSESPIDER_ITEMCOUNT": 2500}
ALONE = TUNED_STOCK | {"spider": "ordinary", "CLOSESPIDER_ITEMCOUNT": 800}
ONE_HOST = {"scope": "site", "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
# Each case is the shape of a web, and a crawl of it.
CASES = {
    "start-up, one page": ({"seeds": 1, "latency": 0}, {"scope": "seeds"}),
    "a 20-page site": ({"seeds": 1, "pages": 20}, {"scope": "site"}),
    "the usual web": ({}, JOB),
    "default delays, 1,000 hosts": ({"hosts": 1000, "seeds": 1000}, JOB | {"DOWNLOAD_DELAY": None}),
    "one huge site": ({"seeds": 1, "latency": 0.002}, JOB | ONE_HOST),
    "https with gzip": ({"scheme": "https", "gzip": True}, JOB),
    "2,000 slow connections": (
        {"hosts": 2000, "seeds": 2000, "latency": 3},
        JOB | {"CONCURRENT_REQUESTS": 2000},
    ),
    "real HTML": ({"seeds": 1, "folder": PYTHON_DOCS, "latency": 0}, ONE_HOST),
    "5 MB pages": ({"seeds": 20, "hosts": 20, "kilobytes": 5000}, {"CLOSESPIDER_ITEMCOUNT": 100}),
    "field text": ({}, FEW | {"fields": "url,text"}),
    "field markdown": ({}, FEW | {"fields": "url,markdown"}),
    "fields links, headers": ({}, FEW | {"fields": "url,links,headers"}),
    "a CSV feed": ({}, FEW | {"feed": "csv"}),
    "a JSON feed, spooled": ({}, FEW | {"feed": "json"}),
    "a depth limit": ({}, JOB | {"DEPTH_LIMIT": 10}),
    "max_pages and prefer": ({}, {"JOBDIR": "job", "scope": "site", "max_pages": 20, "prefer": "about"}),
    "an audit": ({"seeds": 10, "pages": 300}, {"JOBDIR": "job", "scope": "site", "audit": "links.csv"}),
    "near-duplicates": ({}, FEW | {"LARBIN_DEDUP": "near"}),
    "classic tables": ({}, FEW | {"LARBIN_SEEN": "classic", "LARBIN_DEDUP": "classic"}),
    "alone: none": ({}, ALONE),
    "alone: scheduler": ({}, ALONE | {"SCHEDULER": "larbinpack.FourQueueScheduler"}),
    "alone: dupefilter": ({}, ALONE | {"DUPEFILTER_CLASS": "larbinpack.BitTableDupeFilter"}),
    "alone: politeness": ({}, ALONE | {"DOWNLOADER_MIDDLEWARES": '{"larbinpack.PolitenessMiddleware": 950}'}),
    "alone: robots": ({}, ALONE | {"DOWNLOADER_MIDDLEWARES": '{"larbinpack.RobotsMiddleware": 99}'}),
    "alone: pipeline": (
        {},
        ALONE | {"ITEM_PIPELINES": '{"larbinpack.HashDupPipeline": 50}', "LARBIN_DEDUP_FIELDS": "html"},
    ),
}

isolate()
for name, (shape, crawl) in CASES.items():
    if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
        with Lab(**shape) as lab:
            result = lab.crawl(**crawl)
            print(f"{name:28} {result}, longest pause {result.longest_pause:.0f} ms", flush=True)
