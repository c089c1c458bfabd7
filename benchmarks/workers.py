"""What Redis costs, for one worker and for four: ``python -m benchmarks.workers``."""

import time

import redis
from scrapy.settings import Settings

from benchmarks.lab import Lab, isolate
from larbinpack.stores.redis import RedisStore

PAGES = 24_000
SETTINGS = {"LARBIN_FRONTIER": "redis", "REDIS_URL": "redis://127.0.0.1:6379/0"}


def redis_cpu(client):
    used = client.info("cpu")
    return used["used_cpu_user"] + used["used_cpu_sys"]


isolate()
with Lab() as lab:
    lab.spawn("redis-server", "--bind", "127.0.0.1", "--save", "", "--loglevel", "warning")
    lone = lab.crawl(JOBDIR="job", CLOSESPIDER_ITEMCOUNT=PAGES)
    print(f"lone process: {lone}", flush=True)
    client, one = redis.Redis("127.0.0.1"), None
    for count in (1, 4):
        client.flushall()
        time.sleep(1)
        cpu, memory = redis_cpu(client), client.info("memory")["used_memory"]
        # Each worker does the same work, so that start-up weighs the same.
        workers = [lab.start(CLOSESPIDER_ITEMCOUNT=PAGES, **SETTINGS) for _ in range(count)]
        results = [worker.wait() for worker in workers]
        pages = sum(result.pages for result in results)
        each = 1000 * sum(result.cpu for result in results) / pages
        one = one or each
        redis_each = 1000 * (redis_cpu(client) - cpu) / pages
        queued = sum(RedisStore(Settings(SETTINGS), "larbin", "larbin").lengths())
        whole = client.info("memory")["used_memory"] - memory
        client.unlink(*client.scan_iter("larbin:*notes*:urls"))
        time.sleep(1)
        frontier = client.info("memory")["used_memory"] - memory
        print(
            f"{count} on Redis: {each:.2f} ms a page, {lone.ms_per_page / each:.0%} of the lone rate,"
            f" {each / one - 1:+.0%} on one worker; Redis CPU {redis_each:.3f} ms a page;"
            f" {frontier / queued:.0f} bytes a queued URL ({queued:,} of them),"
            f" and {(whole - frontier) / pages:.0f} bytes of history a fetched page",
            flush=True,
        )
        for feed in lab.folder.glob("pages-*"):
            feed.unlink()
