"""Each private name of Scrapy that larbinpack uses must exist, with the shape that it counts on."""

import ast
import inspect

import pytest
import pytest_twisted
from scrapy import Spider, signals
from scrapy.crawler import CrawlerRunner
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.extensions.feedexport import FeedExporter
from scrapy.spidermiddlewares.depth import DepthMiddleware

from larbinpack.components.private.command import running_command
from tests.project import ROOT

# An expression on a running crawler, and for a method its parameters.
NAMES = {
    "engine._slot.inprogress": None,
    "engine._slot.nextcall.schedule": ["delay"],
    "engine._slot.add_request": ["request"],
    "engine._slot.remove_request": ["request"],
    "engine._start_scheduled_request": [],
    "engine._fast_stop_downloader": [],
    "engine._download": ["request", "unscheduled"],
    "engine.downloader._accepting_requests": None,
    "engine.downloader._delay": None,
    "engine.downloader._delay_request": ["request"],
    "engine.downloader.middleware._count_response_size": ["response", "request"],
    "engine.downloader.middleware._process_exception": ["exception", "request", "index"],
    "engine.downloader.middleware._process_response": ["response", "request", "index"],
    "engine.scraper._scrape": ["result", "request"],
    "engine.scraper._handle_spider_error": ["exc", "request", "response"],
    "depth._init_depth": ["response"],
    "compression._decode": ["body", "encoding", "max_size"],
    "feeds._start_new_batch": ["batch_id", "uri", "feed_options", "spider", "uri_template"],
    "feeds._export_item": ["item", "spider"],
    "feeds._get_uri_params": ["spider", "uri_params_function", "slot"],
    "feed_slot._skipped": None,
}


@pytest_twisted.ensureDeferred
async def test_the_names_are_as_we_expect(tmp_path):
    found = {}

    def look():
        crawler.feeds = crawler.get_extension(FeedExporter)
        crawler.depth = crawler.get_spider_middleware(DepthMiddleware)
        crawler.compression = crawler.get_downloader_middleware(HttpCompressionMiddleware)
        crawler.feed_slot = crawler.feeds.slots[0]
        for path in NAMES:
            value = crawler
            for name in path.split("."):
                value = getattr(value, name)
            found[path] = list(inspect.signature(value).parameters) if callable(value) else None

    settings = {"FEEDS": {str(tmp_path / "a.jsonl"): {"mode": "append"}}}
    settings |= {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    crawler = CrawlerRunner(settings).create_crawler(type("Idle", (Spider,), {"name": "idle"}))
    crawler.signals.connect(look, signals.engine_started)
    await crawler.crawl()
    assert found == NAMES


@pytest.mark.parametrize(
    "path", sorted((ROOT / "larbinpack/components/private").glob("*.py")), ids=lambda p: p.name
)
def test_no_private_attribute_is_left_out_above(path):
    """Private imports need no list: importing larbinpack tries them all."""
    used = {
        node.attr
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "os", "sys")
        if node.attr.startswith("_") and not node.attr.endswith("__")
    }
    assert used <= {name for dotted in NAMES for name in dotted.split(".")}


def test_no_command_is_running_here():
    """test_start.py and test_drop_in.py show that it is found under the scrapy command."""
    assert running_command() is None
