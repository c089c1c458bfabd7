"""The larbin spider's links go straight to our client, or through Scrapy if the project must see them."""

import gzip
import re
from collections import Counter

import pytest

from tests.support.web import Reply, in_turn, moved, page

IDLE_COMPONENTS = """
    from scrapy import signals
    def note(what, url):
        with open("seen.txt", "a") as file:
            print(what, url, file=file)
    class Downloads:
        def process_request(self, request):
            note("process_request", request.url)
    class Responses:
        def process_spider_input(self, response):
            note("process_spider_input", response.url)
    class Listener:
        @classmethod
        def from_crawler(cls, crawler):
            listener = cls()
            listener.handlers = {
                name: lambda request, name=name: note(name, request.url)
                for name in ("request_scheduled", "headers_received", "bytes_received", "response_received")
            }
            for name, handler in listener.handlers.items():
                crawler.signals.connect(handler, getattr(signals, name))
            return listener
"""
ALL_OF_THEM = """
    DOWNLOADER_MIDDLEWARES, SPIDER_MIDDLEWARES, EXTENSIONS = {Downloads: 500}, {Responses: 500}, {Listener: 0}
"""
# Scrapy counts the bytes of heads too, and some stats only where its own middlewares do the work.
COMPARED = (
    "downloader/re(?:quest|sponse)_(?:method_|status_)?count|response_received|item_|robotstxt/|larbin/error"
    "|scheduler/(?:en|de)queued|dupefilter/table_keys"
)


def serve(web):
    web.hits.clear()
    web["/robots.txt"] = Reply("User-agent: *\nDisallow: /private", headers={"Content-Type": "text/plain"})
    web["/"] = page(
        "home", "/moved", "/flaky", "/packed", "/private", "/missing", "/broken", "/copy", "/data"
    )
    web["/moved"], web["/new"], web["/copy"] = moved("/new", 301), page("new", "/"), page("new", "/")
    web["/flaky"], web["/broken"] = in_turn(Reply(status=500), page("flaky")), Reply(status=500)
    web["/packed"] = Reply(gzip.compress(page("gepäckt").encode()), headers={"Content-Encoding": "gzip"})
    web["/data"] = Reply("{}", headers={"Content-Type": "application/json"})


def crawl(project, web, out):
    serve(web)
    log = project.crawl(seeds=web.url(), out=out).wait(None).log
    requests = [(hit.method, hit.path, sorted(hit.headers.items())) for hit in web.hits]
    items = [{name: item[name] for name in item.keys() - {"fetched_at"}} for item in project.items(out)]
    return requests, items, dict(re.findall(rf"'((?:{COMPARED})[^']*)': (\d+)", log))


def test_both_ways_give_the_same_requests_items_and_stats(project, web):
    project.configure(IDLE_COMPONENTS)
    requests, items, stats = crawl(project, web, "direct.jsonl")
    assert len(items) == 4 and stats["downloader/request_count"] == str(len(requests))
    assert [path for _, path, _ in requests].count("/robots.txt") == 1
    assert not (project.folder / "seen.txt").exists()
    project.configure(IDLE_COMPONENTS + ALL_OF_THEM)
    assert crawl(project, web, "watched.jsonl") == (requests, items, stats)
    seen = Counter(line.split()[0] for line in (project.folder / "seen.txt").read_text().splitlines())
    assert seen["process_request"] == len(requests) and seen["process_spider_input"] == 5


def test_signal_handlers_alone_see_links(project, web):
    project.configure(IDLE_COMPONENTS + "\n    EXTENSIONS = {Listener: 0}")
    urls = web.tree(3)
    project.crawl(seeds=web.url()).wait()
    seen = set((project.folder / "seen.txt").read_text().splitlines())
    names = ("request_scheduled", "headers_received", "bytes_received", "response_received")
    assert seen >= {f"{name} {url}" for name in names for url in urls}


READERS_OF_HTML = """
    from scrapy import signals
    from scrapy.extensions.feedexport import ItemFilter
    def note(page):
        with open("seen.txt", "a") as file:
            print(type(page["html"]).__name__, file=file)
        return page
    class Pipeline:
        def process_item(self, item):
            return note(item)
    class Filter(ItemFilter):
        def accepts(self, item):
            return note(item)
    class Listener:
        def __init__(self, crawler):
            crawler.signals.connect(self.scraped, signals.item_scraped)
        from_crawler = classmethod(lambda cls, crawler: cls(crawler))
        def scraped(self, item):
            note(item)
    """


@pytest.mark.parametrize(
    "reader",
    [
        "",
        "FEED_EXPORT_ENCODING = None",
        "FEED_EXPORT_FIELDS = ['url', 'html']",
        "ITEM_PIPELINES = {Pipeline: 1}",
        "EXTENSIONS = {Listener: 0}",
        "FEEDS = {'filtered.jsonl': {'format': 'jsonl', 'item_filter': Filter}}",
    ],
)
def test_html_is_the_same_text_whoever_sees_it(project, web, reader):
    text = page('Grüße "\\\x01\t\u2028 😀', "/broken", "/marked", "/legacy")
    bodies = {
        "/": (text.encode(), "utf-8", text),
        "/broken": (b"<p>\xff\xc3\xa9", "utf-8", "<p>\ufffdé"),
        "/marked": ("<p>é".encode("utf-8-sig"), "utf-8", "<p>é"),
        "/legacy": (b"<p>\xc3\xa9", "windows-1252", "<p>Ã©"),
    }
    for path, (body, charset, _) in bodies.items():
        web[path] = Reply(body, headers={"Content-Type": f"text/html; charset={charset}"})
    project.configure(READERS_OF_HTML + reader)
    is_filtered = "FEEDS" in reader
    project.crawl(seeds=web.url(), out=None if is_filtered else "pages.jsonl").wait()
    items = project.items("filtered.jsonl" if is_filtered else "pages.jsonl")
    assert {item["url"]: item["html"] for item in items} == {
        web.url(at): each[2] for at, each in bodies.items()
    }
    if "{" in reader:
        assert (project.folder / "seen.txt").read_text().split() == ["str"] * 4
