"""Real pages over TLS and gzip: ``python -m benchmarks.real FOLDER [PART ...]``.

FOLDER holds .html files from many sites. Certificates have an intermediate, and we verify them.
The parts are sites, markdown and broad; and, only when they are named, corpus and hosts.
"""

import shutil
import sys
from pathlib import Path

from benchmarks.lab import TUNED_STOCK, Lab, isolate

# Stock Scrapy takes the hosts in turn, as we do, so that both meet the same pages.
STOCK = TUNED_STOCK | {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue"}


def web(folder, hosts):
    return Lab(seeds=hosts, hosts=hosts, samples=folder, scheme="https", children=6)


def report(lab, name, pages=None, **values):
    result = lab.crawl(**{"scope": "site", "JOBDIR": "job", "CLOSESPIDER_ITEMCOUNT": pages} | values)
    shutil.rmtree(lab.folder / "job", ignore_errors=True)
    rate = result.pages / result.wall
    print(f"{name:32} {result}, {rate:.0f} a second, longest pause {result.longest_pause:.0f} ms", flush=True)
    return result


def sites(folder):
    with web(folder, 200) as lab:
        ours = report(lab, "200 sites", 6000)
        stock = report(lab, "... tuned stock Scrapy", 2000, spider="one_site_each", JOBDIR=None, **STOCK)
        print(f"{ours.per_cpu_second / stock.per_cpu_second:.1f} times stock", flush=True)


def markdown(folder):
    # A host's pages all have the same main content, so they must not be dropped as duplicates.
    values = {"fields": "url,title,markdown", "LARBIN_DEDUP": "off"}
    with web(folder, 200) as lab:
        report(lab, "Markdown, with the reader pool", 3000, **values)
        report(lab, "... without", 3000, LARBIN_READERS=0, **values)


def corpus(folder):
    """What each of these adds to a page's Markdown."""
    values = {"fields": "url,title,markdown", "LARBIN_DEDUP": "off", "LARBIN_READERS": 0, "feed": None}
    cases = {
        "no output": {},
        "a folder of Markdown": {"LARBIN_CORPUS_DIR": "out"},
        "Parquet": {"LARBIN_PARQUET_DIR": "out"},
        "gzip": {"LARBIN_PACKED_FEEDS": "out/pages.jsonl.gz"},
        "Zstandard": {"LARBIN_PACKED_FEEDS": "out/pages.jsonl.zst"},
        "chunks": {"fields": "url,title,chunks"},
    }
    with web(folder, 200) as lab:
        for pages in (20, 1500):
            for name, settings in cases.items():
                (lab.folder / "out").mkdir()
                report(lab, name, pages, **values | settings)
                shutil.rmtree(lab.folder / "out")


def broad(folder):
    with web(folder, 3000) as lab:
        report(lab, "3,000 hosts", 6000)


def hosts(folder):
    """Memory must be level."""
    for count in (3000, 30_000):
        with web(folder, count) as lab:
            report(lab, f"{count:,} hosts, a page each", max_pages=1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sites, markdown, corpus, broad, hosts)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= parts.keys():
        sys.exit(__doc__)
    isolate()
    for name in sys.argv[2:] or ["sites", "markdown", "broad"]:
        parts[name](str(Path(sys.argv[1]).resolve()))
