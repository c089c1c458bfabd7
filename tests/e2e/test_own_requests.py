"""A project's own requests in a job: run again, killed, unstorable, lazy, or handled by its components."""

import re
import time
from collections import Counter

import pytest
import scrapy

from tests.support.project import wait_until
from tests.support.web import Reply, free_port, in_turn, moved, page

SPIDERS = """
    import scrapy
    class Plain(scrapy.Spider):
        name = "plain"
        def __init__(self, url):
            self.start_urls = [url]
        def parse(self, response):
            yield {"url": response.url}
            for href in response.css("a::attr(href)").getall():
                yield self.request(response, href)
        def request(self, response, href):
            return response.follow(href)
    class Lambdas(Plain):
        name = "lambdas"
        def request(self, response, href):
            return response.follow(href, lambda response: self.parse(response))
    class Mixed(Plain):
        name = "mixed"
        def request(self, response, href):
            return response.follow(href, meta={"hook": lambda: None} if int(href[1:]) % 3 else {})
    class Lazy(Plain):
        name = "lazy"
        async def start(self):
            for number in range(50_000):
                if self.crawler.engine.needs_backout():
                    await self.crawler.signals.wait_for(scrapy.signals.scheduler_empty)
                self.crawler.stats.inc_value("taken")
                yield scrapy.Request(f"{self.start_urls[0]}?{number}")
    class Old(scrapy.Spider):
        name = "old"
        def start_requests(self):
            yield scrapy.Request(self.url)
        def parse(self, response):
            yield {"url": response.url}
"""


@pytest.fixture(autouse=True)
def spiders(project):
    project.write("project_spiders.py", SPIDERS)


@pytest.fixture
def store(request):
    if request.param == "redis":
        return {"LARBIN_FRONTIER": "redis", "REDIS_URL": request.getfixturevalue("redis_server").url}
    return {"JOBDIR": "job"}


def test_a_finished_job_asks_for_its_start_urls_and_a_killed_one_does_not(project, web):
    web.tree(3)
    project.crawl("plain", url=web.url(), JOBDIR="job").wait()
    web.hits.clear()
    web["site/"], web["/new"] = page("more", "/1", "/new"), in_turn(Reply(wait=60), page("new"))
    run = project.crawl("plain", url=web.url(), JOBDIR="job")
    wait_until(lambda: "/new" in web.asked())
    wait_for_commits()
    run.kill()
    assert web.asked() == ["/", "/new"]
    project.crawl("plain", url=web.url(), JOBDIR="job").wait()
    assert web.asked() == ["/", "/new", "/new"] and web.url("/new") in project.urls()


def wait_for_commits():
    time.sleep(1.5)


@pytest.mark.parametrize(
    ("spider", "store"),
    [("lambdas", "jobdir"), ("mixed", "jobdir"), pytest.param("mixed", "redis", marks=pytest.mark.slow)],
    indirect=["store"],
)
def test_a_kill_loses_no_request_that_cannot_be_stored(project, web, spider, store):
    urls = web.tree(40)
    web["site/25"] = in_turn(Reply(wait=60), page("late"))
    web["site/5"] = in_turn(Reply(status=500), web.routes["site/5"])
    run = project.crawl(spider, url=web.url(), **store)
    wait_until(lambda: "/25" in web.asked())
    wait_for_commits()
    run.kill()
    assert "Keeping such requests in RAM" in run.log and set(project.urls()) < urls
    log = project.crawl(spider, url=web.url(), **store).wait().log
    assert set(project.urls()) == urls and "The crawl is complete" in log
    assert Counter(web.asked())["/20"] == 1, "what was wholly done is not asked for again"
    web.hits.clear()
    project.crawl(spider, url=web.url(), **store).wait()
    assert web.asked() == ["/"]


def test_lazy_start_requests_stay_lazy(project, web):
    web.otherwise = page("any")
    log = project.crawl("lazy", url=web.url(), DOWNLOAD_DELAY=0.02, CLOSESPIDER_ITEMCOUNT=20).wait(None).log
    assert 20 <= int(re.search(r"'taken': (\d+)", log)[1]) < 100


def test_start_requests_is_crawled_or_refused(project, web):
    web.tree(1)
    run = project.crawl("old", url=web.url())
    if hasattr(scrapy.Spider, "start_requests"):
        assert run.wait() and project.urls() == [web.url()]
    else:
        run.refused("Old.start_requests", "async def start")


def test_every_start_url_forbidden(project, web):
    web["/robots.txt"] = "User-agent: *\nDisallow: /"
    assert "'finish_reason': 'robotstxt_denied'" in project.crawl("plain", url=web.url()).wait(None).log
    assert not web.asked()


def test_a_scheduler_subclass_may_replace_and_skip_requests(project, web):
    project.configure(
        """
        from larbinpack import FourQueueScheduler
        class Picky(FourQueueScheduler):
            def next_request(self):
                request = super().next_request()
                if request and request.url.endswith("/2"):
                    return self.next_request()
                return request and request.replace(headers={"X-Copy": "yes"})
        SCHEDULER = Picky
        """
    )
    web.tree(7)
    log = project.crawl("plain", url=web.url(), JOBDIR="job").wait().log
    assert web.asked() == ["/", "/1", "/3", "/4"] and web.hits[-1].headers["X-Copy"] == "yes"
    assert "The crawl is complete" in log


def test_a_downloader_that_is_no_subclass(project, web):
    project.configure(
        """
        from scrapy.http import HtmlResponse
        from twisted.internet.defer import succeed
        class Canned:
            active = ()
            def __init__(self, crawler): ...
            def needs_backout(self): return False
            def close(self): ...
            def fetch(self, request):
                return succeed(HtmlResponse(request.url, body=b"<a href=/1></a>", request=request))
        DOWNLOADER = Canned
        """
    )
    project.crawl("plain", url=web.url()).wait()
    assert project.urls() == [web.url(), web.url("/1")] and not web.hits


def test_a_redirect_takes_the_turn_of_its_new_host(project, web):
    web["site/"] = page("home", web.url("/a", "other"), "/away")
    web["/away"], web["/a"], web["/b"] = moved(web.url("/b", "other")), page("a"), page("b")
    web["other/robots.txt"] = "User-agent: *\nCrawl-delay: 0.5"
    project.crawl("plain", url=web.url()).wait()
    assert sorted(web.asked("other")) == ["/a", "/b"] and min(web.gaps("other")) >= 0.5


SLOT = """
    class OneSlot:
        def process_request(self, request):
            request.meta["download_slot"] = "one"
    DOWNLOADER_MIDDLEWARES = {OneSlot: 500}
"""


def test_autothrottle_paces_a_slot_that_a_middleware_sets(project, web):
    project.configure(SLOT)
    web.tree(6)
    project.crawl("plain", url=web.url(), AUTOTHROTTLE_ENABLED=True, AUTOTHROTTLE_START_DELAY=1).wait()
    assert web.gaps()[0] >= 0.5 and web.gaps()[1] >= 0.25 and web.gaps()[-1] < 0.5


def test_a_long_pause_of_such_a_slot_ends_the_run(project, web):
    project.configure(SLOT)
    web.tree(6)
    web["site/1"] = Reply(status=429, headers={"Retry-After": 600})
    log = project.crawl("plain", url=web.url(), JOBDIR="job").wait(None).log
    assert web.asked() == ["/", "/1"] and "The crawl is not complete" in log


def test_a_robots_txt_that_fails_every_request_grows_no_traceback(project, web):
    project.write(
        "project_spiders.py",
        """
        import scrapy, traceback
        class Many(scrapy.Spider):
            name = "many"
            async def start(self):
                for number in range(40):
                    yield scrapy.Request(f"{self.url}{number}", errback=self.failed)
            def failed(self, failure):
                yield {"frames": len(traceback.extract_tb(failure.value.__traceback__))}
        """,
    )
    project.crawl("many", url=f"http://127.0.0.1:{free_port()}/", RETRY_ENABLED=False).wait(None)
    frames = [item["frames"] for item in project.items()]
    assert len(frames) == 40 and max(frames) < 30
