"""Several real workers on a real Redis."""

import json
import re
import signal
import threading
import time

import pytest

from tests.support.project import wait_until
from tests.support.web import free_port, page

HOSTS = [f"h{n}" for n in range(12)]
DELAY = 0.25
SPIDERS = """
import scrapy
from scrapy_redis.spiders import RedisSpider

class Own(scrapy.Spider):
    name = "own"

    async def start(self):
        yield scrapy.Request(self.seeds, dont_filter=True)

    def parse(self, response, trail=()):
        yield {"url": response.url, "trail": trail}
        yield from response.follow_all(css="a", cb_kwargs={"trail": (*trail, 1)})

class Awaits(Own):
    name = "awaits"

    async def parse(self, response, trail=()):
        if "h0." not in response.url:
            await self.crawler.engine.download_async(scrapy.Request(self.picture))
        for output in super().parse(response):
            yield output

class Habit(RedisSpider):
    name, max_idle_time = "habit", 4

    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""


def linked_sites(web, size):
    """A hub that links to every host, so that links cross shards."""
    web["hub/"] = page("hub", *(web.url("/", host) for host in HOSTS))
    return {web.url("/", "hub")} | {url for host in HOSTS for url in web.tree(size, host)}


def start_workers(project, web, server, count, spider="larbin", first=0, **settings):
    values = {"seeds": web.url("/", "hub"), "scope": "web", "DOWNLOAD_DELAY": DELAY, "LARBIN_IP_DELAY": 0}
    values |= server.settings | settings
    return [project.crawl(spider, out=f"w{first + n}.jsonl", **values) for n in range(count)]


def check(project, web, urls):
    assert set(project.urls("w*.jsonl")) == urls
    assert min(gap for host in HOSTS for gap in web.gaps(host)) >= DELAY


@pytest.mark.parametrize("spider", ["larbin", pytest.param("own", marks=pytest.mark.slow)])
def test_workers_join_leave_and_end_together(project, web, redis_server, spider):
    project.write("project_spiders.py", SPIDERS)
    urls = linked_sites(web, 25)
    has_joined = threading.Event()  # or a slow machine ends the crawl before the third worker is up
    for route in (f"{host}/7" for host in HOSTS):
        web[route] = lambda hit, html=web.routes[route]: has_joined.wait(40) and html
    workers = start_workers(project, web, redis_server, 2, spider)
    wait_until(lambda: len(web.hits) > 60)
    workers += start_workers(project, web, redis_server, 1, spider, first=2)
    wait_until(lambda: "this one's share" in workers[2].log)
    has_joined.set()
    workers[0].process.send_signal(signal.SIGINT)
    workers[0].wait(code=None)
    for worker in workers[1:]:
        worker.wait()
    check(project, web, urls)
    assert len(web.asked()) == len(urls)
    # By chance, none of the hosts may be in its share.
    assert re.search(r"share is [1-9]\d* shards", workers[2].log) and len(project.items("w0.jsonl")) < len(
        urls
    )
    start_workers(project, web, redis_server, 1, spider)[0].wait()
    # A finished job is asked again only for the start requests that skip the dupefilter.
    assert web.asked()[len(urls) :] == (["/"] if spider == "own" else [])


@pytest.mark.slow
def test_a_killed_worker_and_a_frozen_one(project, web, redis_server):
    urls = linked_sites(web, 30)
    killed, frozen, healthy = start_workers(project, web, redis_server, 3)
    wait_until(lambda: len(web.hits) > 100)
    killed.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "1 workers" in healthy.log.partition("3 workers")[2], seconds=20)
    time.sleep(2)
    frozen.process.send_signal(signal.SIGCONT)
    healthy.wait()
    assert "goes back to the last commit" in frozen.wait().log
    start_workers(project, web, redis_server, 1)[0].wait()  # mends the killed worker's file
    check(project, web, urls)


@pytest.mark.slow
@pytest.mark.parametrize("restored", ["an older dump", "nothing"])
def test_redis_restarts_with_less_than_it_had(project, web, redis_server, restored):
    urls = linked_sites(web, 12)
    workers = start_workers(project, web, redis_server, 2)
    wait_until(lambda: len(web.hits) > 30)
    if restored != "nothing":
        redis_server.client.save()
    wait_until(lambda: len(web.hits) > 90)
    redis_server.kill()
    wait_until(lambda: all("The crawl is paused" in worker.log for worker in workers))
    redis_server.start()
    assert all("goes back to the last commit" in worker.wait().log for worker in workers)
    check(project, web, urls)


def test_addresses_budgets_and_content_hold_across_workers(project, web, redis_server):
    linked_sites(web, 1)
    for host in HOSTS[:6]:
        web[f"{host}/"] = page("parked")
    settings = {"LARBIN_IP_DELAY": 0.15, "LARBIN_DEDUP_ACROSS_SITES": True, "max_pages": 11}
    for worker in start_workers(project, web, redis_server, 2, **settings):
        worker.wait()
    assert len(web.asked()) == 11
    assert [item["title"] for item in project.items("w*.jsonl")].count("parked") == 1
    assert all(later.time - hit.time > 0.6 for hit, later in zip(web.hits, web.hits[5:], strict=False))


@pytest.mark.slow
def test_a_host_is_not_hurried_by_workers_that_do_not_own_it(project, web, redis_server):
    project.write("project_spiders.py", SPIDERS)
    urls = linked_sites(web, 1) | web.tree(12, "h0")
    values = {"picture": web.url("/picture", "h0"), "DOWNLOAD_DELAY": 3 * DELAY}
    for worker in start_workers(project, web, redis_server, 3, "awaits", **values):
        worker.wait()
    assert set(project.urls("w*.jsonl")) == urls
    # Workers space their sending, which reaches the server with some jitter.
    gaps = web.gaps("h0")
    assert sum(gap < 2 * DELAY for gap in gaps) <= 1 < len(gaps)


def test_another_crawl_does_not_join_by_accident(project, web, redis_server):
    web.tree(2)
    project.write("seeds.txt", web.url())
    project.write("copy.txt", web.url())
    values = {"out": None, "LARBIN_KEEP_OPEN": True, **redis_server.settings}
    first = project.crawl(seeds="seeds.txt", **values)
    wait_until(web.asked)
    project.crawl(seeds=web.url("/", "other"), deny="x", **values).refused(
        "other seeds and rules", "LARBIN_JOB"
    )
    project.crawl(seeds="copy.txt", **values)
    project.crawl(**values)
    wait_until(lambda: "3 workers" in first.log)
    assert not web.asked("other")


def test_start_urls_plain_json_and_bad(project, web, redis_server):
    urls = web.tree(3, "a") | web.tree(3, "b")
    worker = project.crawl(LARBIN_KEEP_OPEN=True, **redis_server.settings)
    tagged = json.dumps({"url": web.url("/", "b"), "meta": {"tag": "007"}})
    redis_server.client.lpush(
        "larbin:start_urls", web.url("/", "a"), "{broken", b"\xff", '{"url": 5}', tagged
    )
    wait_until(lambda: len(web.asked()) == 6 and not redis_server.client.llen("larbin:start_urls"))
    worker.process.terminate()
    assert worker.wait().log.count("Skipping a line of input") == 3
    assert {(item["url"], item["tag"]) for item in project.items()} == {
        (u, "007" if "//b" in u else None) for u in urls
    }


def test_redis_spider_and_pipeline(project, web, redis_server):
    project.write("project_spiders.py", SPIDERS)
    urls = web.tree(7)
    redis_server.client.lpush("habit:start_urls", json.dumps({"url": web.url()}))
    pipeline = '{"scrapy_redis.pipelines.RedisPipeline": 300}'
    project.crawl("habit", out=None, ITEM_PIPELINES=pipeline, **redis_server.settings).wait()
    assert {json.loads(item)["url"] for item in redis_server.client.lrange("habit:items", 0, -1)} == urls


@pytest.mark.slow
def test_a_redis_that_is_unfit(project, web, redis_server):
    urls, client = web.tree(60), redis_server.client
    values = {"seeds": web.url(), "DOWNLOAD_DELAY": 0.03, **redis_server.settings}
    nobody = project.crawl(**values | {"REDIS_URL": f"redis://:hunter2@127.0.0.1:{free_port()}"})
    nobody.refused("cannot reach Redis at 127.0.0.1")
    assert "hunter2" not in nobody.log
    project.crawl(out="pages.json", **values).refused("would lose the feed")
    client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    project.crawl(**values).refused("evicts keys")
    client.config_set("maxmemory-policy", "noeviction")
    worker = project.crawl(**values)
    wait_until(lambda: len(web.hits) > 5)
    client.config_set("maxmemory", 1)
    assert "is out of memory" in worker.wait(code=1).log
    client.config_set("maxmemory", 0)
    project.crawl(**values).wait()
    assert set(project.urls()) == urls
