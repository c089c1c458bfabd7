"""What rendering costs, with the browser's processes counted: ``python -m benchmarks.browser [PART ...]``.

mixed: twenty sites, two of which are a React shop, beside scrapy-playwright on every page.
none: ``render=auto`` on sites that need no browser. ``PAGES=FOLDER`` serves real pages for that.

The first needs npm, and ``pip install scrapy-playwright``.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.lab import TUNED_STOCK, Lab, isolate
from benchmarks.web import Shape, Site
from larbinpack.net.browser.chromium import find_chromium
from tests.support import apps
from tests.support.web import Reply, Web

SITES, PAGES_EACH = 20, int(os.environ.get("PAGES_EACH", "50"))
PEER = """
from scrapy_playwright.page import PageMethod
from spiders import Ordinary, Request

class InBrowser(Ordinary):
    name = "in_browser"

    def request(self, url):
        until_content = PageMethod("wait_for_selector", "p", state="attached")
        return Request(url, meta={"playwright": True, "playwright_page_methods": [until_content]})

    async def start(self):
        async for request in super().start():
            yield self.request(request.url)

    def follow(self, response):
        return (self.request(link.url) for link in self.links.extract_links(response))

def is_needless(request):
    return request.resource_type in ("image", "font", "media")
"""


def serve(web, built):
    """Returns the seeds. Each site has PAGES_EACH pages."""
    sections = Site(Shape()).sections
    web["/robots.txt"] = Reply("User-agent: *\nDisallow: /account/\n", headers={"Content-Type": "text/plain"})
    for number in range(SITES):
        if number % 10:
            web.tree(PAGES_EACH, f"h{number}", "".join(sections[40 * number : 40 * number + 40]))
        else:
            apps.serve_shop(web, built, PAGES_EACH - 1, f"h{number}", batch=PAGES_EACH)
    return [web.url("/", f"h{number}") for number in range(SITES)]


def whole_pages(lab, *arguments, **values):
    """Crawl, and count only the pages that came with their content."""
    result = lab.start(*arguments, **values).wait()
    (feed,) = lab.folder.glob("pages-*")
    with feed.open() as lines:
        pages = [page for page in map(json.loads, lines) if "</p>" in page["html"]]
    feed.unlink()
    result.written = len({page["url"] for page in pages})
    return result


def mixed():
    handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
    peer = TUNED_STOCK | {
        "SPIDER_MODULES": "peer",
        "ROBOTSTXT_OBEY": False,  # Twisted does not resolve *.localhost to loopback
        "DOWNLOAD_HANDLERS": json.dumps({"http": handler}),
        "PLAYWRIGHT_LAUNCH_OPTIONS": json.dumps({"executable_path": find_chromium()}),
        "PLAYWRIGHT_ABORT_REQUEST": "peer.is_needless",
        "PLAYWRIGHT_MAX_PAGES_PER_CONTEXT": 4,
    }
    web = Web()
    with Lab(seeds=1, hosts=1) as lab:
        lab.callback(web.stop)
        lab.callback(shutil.rmtree, os.environ["LAB_BUILT_APPS"])
        (lab.folder / "seeds.txt").write_text("\n".join(serve(web, Path(os.environ["LAB_BUILT_APPS"]))))
        (lab.folder / "peer.py").write_text(PEER)
        ours = whole_pages(lab, scope="site", render="auto", JOBDIR="job")
        print(f"render=auto        {ours}; {ours.stat('larbin/render/pages'):.0f} rendered", flush=True)
        theirs = whole_pages(lab, "in_browser", **peer)
        print(f"scrapy-playwright  {theirs}")
        print(f"{ours.per_cpu_second / theirs.per_cpu_second:.1f} times its pages per CPU second", flush=True)


def none():
    shape = {"samples": os.environ["PAGES"], "scheme": "https", "hosts": 200} if "PAGES" in os.environ else {}
    with Lab(**shape) as lab:
        ratios, values = [], {"scope": "site", "CLOSESPIDER_ITEMCOUNT": 4000}
        for _ in range(5):
            never, auto = (lab.crawl(render=render, **values) for render in ("never", "auto"))
            ratios.append(auto.ms_per_page / never.ms_per_page)
        print(f"render=never       {never}")
        print(f"render=auto        {auto}; {auto.stat('larbin/render/pages'):.0f} rendered")
        print(f"auto costs {statistics.median(ratios) - 1:+.1%}, the median of {len(ratios)} pairs")


if __name__ == "__main__":
    parts = {"mixed": mixed, "none": none}
    chosen = sys.argv[1:] or list(parts)
    if not set(chosen) <= parts.keys():
        sys.exit(__doc__)
    if "mixed" in chosen and "LAB_BUILT_APPS" not in os.environ:  # while there is still a network
        os.environ["LAB_BUILT_APPS"] = str(apps.build(Path(tempfile.mkdtemp(prefix="apps-"))))
    isolate()
    for name in chosen:
        parts[name]()
