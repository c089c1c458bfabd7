"""An existing project adds one line and gets the same items."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import scrapy

from tests.support.project import ENVIRONMENT, ROOT
from tests.support.web import HANG_UP, Reply, moved, page

WITH_AIOHTTP = pytest.mark.skipif(
    scrapy.version_info < (2, 19),
    reason="without a reactor, it downloads with httpx, which knows no *.localhost",
)


def echo(hit):
    headers = {
        name: hit.headers[name] for name in ("Cookie", "Authorization", "Content-Type", "Referer", "Accept")
    }
    return f"{hit.method} {hit.body} {headers}"


@pytest.fixture(autouse=True)
def site(project, web):
    project.write("project_spiders.py", (ROOT / "tests" / "support" / "stock_spiders.py").read_text())
    web.tree(15)
    web.otherwise = lambda hit: echo(hit) if "/echo" in hit.path else Reply(status=404)
    web["/error"], web["/reset"] = Reply(status=500), Reply(status=HANG_UP)
    web["/moved"], web["/loop"] = moved("/echo?moved"), lambda hit: moved("/loop?1")
    web["/login"] = lambda hit: moved(f"/echo?{hit.body.decode()}", 303, Set_Cookie=hit.body.decode())
    web["/robots.txt"] = f"Sitemap: {web.url('/map.xml')}"
    web["/map.xml"] = f"<?xml version='1.0'?><urlset><url><loc>{web.url('/7')}</loc></url></urlset>"


def items_of(project, web, spider, *, addon, **settings):
    project.configure(addon=addon)
    out = f"{len(project.runs)}.jsonl"
    log = project.crawl(spider, out=out, port=web.port, **settings).wait().log
    shutil.rmtree(project.folder / "files", ignore_errors=True)
    assert "Traceback" not in log or not addon, log
    return sorted(json.dumps(item, sort_keys=True) for item in project.items(out))


@pytest.mark.parametrize(
    ("spider", "count", "settings"),
    [
        ("tree", 22, {}),
        ("tree", 22, {"JOBDIR": "job"}),
        ("tree", 22, {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.1}),
        pytest.param("tree", 22, {"TWISTED_REACTOR_ENABLED": False}, marks=WITH_AIOHTTP),
        ("rules", 7, {}),
        ("sitemap", 1, {}),
        ("login", 3, {}),
        ("extras", 7, {}),
        ("fingerprinted", 2, {}),
    ],
)
def test_the_same_items_as_without(project, web, spider, count, settings):
    stock = items_of(project, web, spider, addon=False)
    assert items_of(project, web, spider, addon=True, **settings) == stock and len(stock) == count


@pytest.mark.parametrize(
    "settings",
    [
        {"SCHEDULER": "larbinpack.FourQueueScheduler"},
        {"DUPEFILTER_CLASS": "larbinpack.BitTableDupeFilter", "JOBDIR": "job"},
        {"DOWNLOADER_MIDDLEWARES": '{"larbinpack.PolitenessMiddleware": 950}'},
        {"DOWNLOADER_MIDDLEWARES": '{"larbinpack.RobotsMiddleware": 99}', "ROBOTSTXT_OBEY": True},
        {"ITEM_PIPELINES": '{"larbinpack.HashDupPipeline": 50}'},
    ],
    ids=["scheduler", "dupefilter", "politeness", "robots", "pipeline"],
)
def test_each_component_alone(project, web, settings):
    stock, name = items_of(project, web, "rules", addon=False), str(settings)
    web.hits.clear()
    assert items_of(project, web, "rules", addon=False, DOWNLOAD_DELAY=0.1, **settings) == stock
    if "Politeness" in name:
        assert min(web.gaps()) >= 0.1
    if "DupeFilter" in name:
        assert not items_of(project, web, "rules", addon=False, **settings), "it remembers"
    if "Robots" in name:
        web["/robots.txt"] = "User-agent: *\nDisallow: /3\nCrawl-delay: 0.01"
        assert len(items_of(project, web, "rules", addon=False, **settings)) == 4
    if "HashDup" in name:
        assert len(items_of(project, web, "rules", addon=False, LARBIN_DEDUP_FIELDS="text", **settings)) == 1


def test_autothrottle_sets_the_pace(project, web):
    items_of(project, web, "rules", addon=True, AUTOTHROTTLE_ENABLED=True, AUTOTHROTTLE_START_DELAY=1)
    assert web.gaps()[0] >= 0.5 and web.gaps()[1] >= 0.25 and web.gaps()[-1] < web.gaps()[0]


def test_a_cached_response_uses_no_turn(project, web):
    first = items_of(project, web, "rules", addon=True, HTTPCACHE_ENABLED=True)
    web.hits.clear()
    assert items_of(project, web, "rules", addon=True, HTTPCACHE_ENABLED=True, DOWNLOAD_DELAY=200) == first
    assert not web.hits


def test_a_delayed_request_holds_up_no_other(project, web):
    items_of(project, web, "extras", addon=True)
    assert web.asked()[-1] == "/echo?late" and web.hits[-1].time - web.hits[1].time >= 1


def test_a_middleware_may_await_a_request_to_the_same_host(project, web):
    project.configure(
        """
        import scrapy
        class Token:
            async def process_request(self, request):
                if request.url.endswith("/1"):
                    await scrapy.Request(request.url + "/echo")
        DOWNLOADER_MIDDLEWARES = {Token: 500}
        """
    )
    project.crawl("rules", port=web.port).wait()
    assert web.asked()[:3] == ["/", "/1/echo", "/1"]


def test_a_projects_own_components_are_kept(project, web):
    project.configure(
        """
        from scrapy.core.scheduler import Scheduler
        from scrapy.dupefilters import RFPDupeFilter
        from scrapy.http import HtmlResponse
        class OwnScheduler(Scheduler):
            def enqueue_request(self, request):
                return not request.url.endswith("/2") and super().enqueue_request(request)
        class OwnFilter(RFPDupeFilter):
            def request_seen(self, request):
                return request.url.endswith("/2") or super().request_seen(request)
        class OwnHandler:
            lazy = False
            async def download_request(self, request):
                return HtmlResponse(request.url, body=b"<a href=/1></a><a href=/2></a>")
        DOWNLOAD_HANDLERS = {"http": OwnHandler}
        """
    )
    for out, setting, name in (
        ("a.jsonl", "SCHEDULER", "OwnScheduler"),
        ("b.jsonl", "DUPEFILTER_CLASS", "OwnFilter"),
    ):
        log = (
            project.crawl("fingerprinted", out=out, port=web.port, **{setting: f"project_settings.{name}"})
            .wait()
            .log
        )
        assert (
            project.items(out) == [{"path": web.url("/echo")}] and f"Keeping the project's {setting}" in log
        )
    assert not web.hits


def test_shell_parse_and_check_leave_the_job_alone(project, web):
    project.configure("JOBDIR = 'job'")
    assert (
        "site 0" in project.scrapy("shell", web.url(), "-c", "response.css('title::text').get()").wait().log
    )
    parse = ["parse", web.url(), "--spider=tree", "-c", "parse", f"-aport={web.port}"]
    assert "'depth': " in project.scrapy(*parse).wait().log
    assert "OK" in project.scrapy("check", "fingerprinted").wait().log
    assert not (project.folder / "job").exists()


@pytest.mark.parametrize("runner", ["AsyncCrawlerProcess", "CrawlerProcess"])
def test_several_crawlers_in_one_process(project, web, runner):
    script = f"""
        from scrapy.crawler import {runner}
        from scrapy.utils.project import get_project_settings
        settings = get_project_settings()
        settings["FEEDS"] = {{"%(name)s.jsonl": {{"format": "jsonl"}}}}
        process = {runner}(settings)
        process.crawl("rules", port={web.port})
        process.crawl("larbin", seeds="{web.url()}", deny="map")
        process.start()
    """
    project.write("both.py", script)
    subprocess.run([sys.executable, "both.py"], cwd=project.folder, env=ENVIRONMENT, check=True, timeout=60)
    assert (len(project.items("rules.jsonl")), len(project.items("larbin.jsonl"))) == (7, 15)


def test_the_fast_link_path(project, web):
    fast = """
        from larbinpack import FastLinkExtractor, follow_links
        class FastRules(Rules):
            name = "fast_rules"
            rules = [Rule(FastLinkExtractor(allow=r"/\\d+$", deny="/2$"), "found", follow=True)]
        class Following(Base):
            name = "following"
            def parse(self, response):
                yield {"url": response.url}
                yield from follow_links(response)
    """
    with (project.folder / "project_spiders.py").open("a") as spiders:
        spiders.write(fast.replace("\n        ", "\n"))
    web["site/7"] = page("back", "/1", "/3#again", "../4", "/film.mp4")
    assert items_of(project, web, "fast_rules", addon=True) == items_of(project, web, "rules", addon=False)
    assert "dupefilter/filtered" not in project.runs[0].log and "dupefilter/filtered" in project.runs[1].log
    assert len(items_of(project, web, "following", addon=True)) == 15


def test_seen_requests_are_dropped_early_only_where_nobody_could_tell(project, web):
    web["site/7"] = page("back", "/1", "/3", "/4", "/1")
    stats = []
    for addon in (False, True):
        items_of(project, web, "rules", addon=addon)
        stats.append(re.findall(r"'(?:dupefilter/filtered|request_depth_max)': \d+", project.runs[-1].log))
    assert stats[0] == stats[1] and len(stats[0]) == 2
    project.configure(
        """
        from scrapy import signals
        class Listener:
            @classmethod
            def from_crawler(cls, crawler):
                crawler.signals.connect(cls.dropped, signals.request_dropped)
                return cls()
            @staticmethod
            def dropped(request):
                print("Heard of", request.url)
        EXTENSIONS = {Listener: 0}
        """
    )
    assert project.crawl("rules", port=web.port).wait().log.count("Heard of") == 3
