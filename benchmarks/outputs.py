"""What each output or option adds to a page's CPU time: ``python -m benchmarks.outputs [PAGES [WORD ...]]``.

Only the crawler's process is counted. The databases need .ci/servers, and OpenSearch needs root here.
"""

import shutil
import sys
from functools import partial

from benchmarks.lab import Lab, isolate
from larbinpack.features.signing import keys
from tests.support.databases import SERVERS, Mongo, OpenSearch

FILES = {
    "simple save": {"LARBIN_SAVE_DIR": "out"},
    "mirror": {"LARBIN_MIRROR_DIR": "out"},
    # This web has only HTML, which is saved from RAM where other types are streamed.
    "specific search": {"LARBIN_SPECIFIC": '{"text/html": ".html"}', "LARBIN_SPECIFIC_DIR": "out"},
    "size statistics": {"LARBIN_SIZE_STATS": True},
    "WARC": {"LARBIN_WARC_DIR": "out"},
    "near-duplicates": {"LARBIN_DEDUP": "near"},
    "JSON Lines feed": {"feed": "jsonl"},
    "a purpose": {"purpose": "ai-train"},
    "signing": {"LARBIN_SIGNING_KEY": "bot.pem", "LARBIN_SIGNATURE_AGENT": "https://bot.example"},
}


def ms_per_page(lab, pages, **settings):
    """The cost of one more page: that of a crawl of one, which is mostly imports, is taken off."""
    results = []
    for count in (1, pages):
        results.append(
            lab.crawl(**{"feed": None, "JOBDIR": "job", "CLOSESPIDER_ITEMCOUNT": count} | settings)
        )
        for folder in ("job", "out"):
            shutil.rmtree(lab.folder / folder, ignore_errors=True)
    short, long = results
    return 1000 * (long.cpu - short.cpu) / (long.pages - short.pages)


def is_chosen(name):
    return not sys.argv[2:] or any(word in name for word in sys.argv[2:])


def main():
    isolate()
    with Lab() as lab:
        pages = int(sys.argv[1]) if sys.argv[1:] else 8000
        measure = partial(ms_per_page, lab, pages)
        lab.crawl(CLOSESPIDER_ITEMCOUNT=1)  # so that nobody pays for compiling
        keys.create(lab.folder / "bot.pem")
        bare = measure()
        print(f"{'no output':18} {bare:5.2f} CPU ms a page", flush=True)

        def report(name, settings):
            cost = measure(**settings)
            print(f"{name:18} {cost:5.2f} ({cost - bare:+.2f})", flush=True)

        for name, settings in FILES.items():
            if is_chosen(name):
                report(name, settings)
        for kind in (kind for kind in (Mongo, OpenSearch) if is_chosen(kind.name)):
            if not (SERVERS / "installed").exists():
                print(f"{kind.name:18} is not installed: run .ci/servers")
                continue
            with kind() as server:
                report(kind.name, server.settings("pages"))


if __name__ == "__main__":
    main()
