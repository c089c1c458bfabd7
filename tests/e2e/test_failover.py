"""Real workers, while Redis fails over, moves its slots, or waits for a busy page."""

import time

import pytest

from tests.e2e.test_workers import HOSTS, check, linked_sites, start_workers
from tests.support.project import wait_until
from tests.support.servers import RedisCluster, Servers, WatchedRedis

pytestmark = pytest.mark.slow

ROSTER = "larbin:{larbin:fleet}:"
BUSY = """
import collections, functools, itertools, operator, time

def hold_the_interpreter(seconds):
    # Iterators written in C never let another thread run.
    is_early = functools.partial(operator.gt, time.monotonic() + seconds)
    collections.deque(itertools.takewhile(is_early, iter(time.monotonic, None)), 0)

class Busy:
    def process_item(self, item):
        if item["url"].endswith("/1") and "//h0." in item["url"]:
            {}
        return item
"""


def crawl_on(web, pages):
    until = len(web.asked()) + pages
    wait_until(lambda: len(web.asked()) >= until, seconds=60)


def check_undisturbed(project, web, urls, workers):
    logs = [worker.wait().log for worker in workers]
    check(project, web, urls)
    assert len(web.asked()) == len(urls) and not any("goes back" in log for log in logs)
    assert all(log.count("is paused") == log.count("is back") > 0 for log in logs)


def test_a_cluster_moves_slots_and_loses_a_primary(project, web, tmp_path):
    urls = linked_sites(web, 50)
    for host in HOSTS:  # so that there is mail until the end
        for number in range(25, 50):
            other, path = HOSTS[number % len(HOSTS)], f"/from-{host}-{number}"
            web[f"{host}/{number}"] = f'<title>{host} {number}</title><a href="{web.url(path, other)}">on</a>'
            web[other + path] = f"<title>{path}</title>"
            urls.add(web.url(path, other))
    with RedisCluster(tmp_path, node_timeout=3000) as cluster:
        workers = start_workers(project, web, cluster, 2, LARBIN_SHARDS=100, LARBIN_IP_DELAY=0.002)
        crawl_on(web, 100)
        queue = next(key for node in cluster.primaries for key in node.client.scan_iter("*}:q:*"))
        for key in (queue.decode(), ROSTER):
            with cluster.moving(key):
                time.sleep(2)
            crawl_on(web, 100)
        cluster.holder(ROSTER).kill()
        check_undisturbed(project, web, urls, workers)


def test_a_cluster_node_that_comes_back_empty_stops_the_crawl(project, web, tmp_path):
    linked_sites(web, 60)
    with RedisCluster(tmp_path, replicas=False) as cluster:
        (worker,) = start_workers(project, web, cluster, 1)
        crawl_on(web, 50)
        node = next(node for node in cluster.primaries if node is not cluster.holder(ROSTER))
        node.kill()
        node.start(*node.options)
        assert "may lack URLs" in worker.wait(code=1).log


@pytest.mark.parametrize("cause", ["planned", "killed"])
def test_sentinels_promote_the_replica(project, web, tmp_path, cause):
    urls = linked_sites(web, 40)
    with WatchedRedis(tmp_path) as watched:
        workers = start_workers(project, web, watched, 2)
        crawl_on(web, 150)
        if cause == "planned":
            watched.sentinels[-1].client.sentinel_failover("crawl")
        else:
            watched.sentinels[0].kill()
            watched.primary.kill()
        check_undisturbed(project, web, urls, workers)
        assert watched.replica.is_primary


@pytest.mark.parametrize(("work", "times"), [("time.sleep(13)", 1), ("hold_the_interpreter(13)", 3)])
def test_a_page_that_outlasts_the_lease(project, web, tmp_path, work, times):
    urls = linked_sites(web, 8)
    project.write("busy.py", BUSY.format(work))
    with Servers(tmp_path) as servers:
        workers = start_workers(project, web, servers.add(), 2, ITEM_PIPELINES='{"busy.Busy": 1}')
        for worker in workers:
            worker.wait()
    assert set(project.urls("w*.jsonl")) == urls and web.asked("h0").count("/1") <= times
