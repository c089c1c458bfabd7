"""What one Redis, a Cluster and an idle worker cost: ``python -m benchmarks.workers``."""

import os
import sys
import time
from pathlib import Path

from scrapy.settings import Settings

from benchmarks.lab import Lab, isolate
from larbinpack.stores.redis import RedisStore
from tests.support.servers import RedisCluster, Servers

PAGES = int(sys.argv[1]) if sys.argv[1:] else 24_000  # for each worker, so that start-up weighs the same
IDLE_SECONDS = 20


def cpu_of(servers):
    return sum(
        used["used_cpu_user"] + used["used_cpu_sys"] for used in (s.client.info("cpu") for s in servers)
    )


def memory_of(servers):
    time.sleep(1)  # keys are freed in the background
    usage = [server.client.info("memory") for server in servers]
    return sum(used["used_memory"] - used["mem_total_replication_buffers"] for used in usage)


def cpu_of_process(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def crawl(lab, name, count, settings, primaries, replicas=()):
    memory, cpu, replica_cpu = memory_of(primaries), cpu_of(primaries), cpu_of(replicas)
    workers = [lab.start(CLOSESPIDER_ITEMCOUNT=PAGES, **settings) for _ in range(count)]
    results = [worker.wait() for worker in workers]
    pages = sum(result.pages for result in results)
    cpu, replica_cpu = cpu_of(primaries) - cpu, cpu_of(replicas) - replica_cpu
    store = RedisStore(Settings(settings), "larbin", "larbin")
    queued, whole = sum(store.lengths()), memory_of(primaries) - memory
    store.run([("UNLINK", key) for key in store.client.keys("larbin:*notes*:urls")])
    frontier = memory_of(primaries) - memory
    print(
        f"{name}, {count} workers: {1000 * sum(result.cpu for result in results) / pages:.2f} ms a page;"
        f" Redis CPU {1000 * cpu / pages:.3f} ms a page, and {1000 * replica_cpu / pages:.3f} on replicas;"
        f" {frontier / queued:.0f} bytes a queued URL ({queued:,} of them),"
        f" and {(whole - frontier) / pages:.0f} bytes of history a fetched page",
        flush=True,
    )
    store.clear()
    for feed in lab.folder.glob("pages-*"):
        feed.unlink()


def idle(lab, server, shards):
    settings = {"LARBIN_KEEP_OPEN": True, "LARBIN_SHARDS": shards, "LARBIN_JOB": f"idle{shards}"}
    process = lab.start(seeds=None, **server.settings, **settings).process
    time.sleep(IDLE_SECONDS)  # for it to start, and take up its shards
    own, redis = cpu_of_process(process), cpu_of([server])
    time.sleep(IDLE_SECONDS)
    own, redis = cpu_of_process(process) - own, cpu_of([server]) - redis
    process.kill()
    print(
        f"idle, {shards} shards: {own / IDLE_SECONDS:.2%} of a core, and {redis / IDLE_SECONDS:.2%} in Redis",
        flush=True,
    )


isolate()
with Lab() as lab:
    print(f"lone process: {lab.crawl(JOBDIR='job', CLOSESPIDER_ITEMCOUNT=PAGES)}", flush=True)
    with Servers(lab.folder / "lone") as servers:
        lone = servers.add()
        for count in (1, 4):
            crawl(lab, "one Redis", count, lone.settings, [lone])
        for shards in (64, 1024):
            idle(lab, lone, shards)
    with RedisCluster(lab.folder / "cluster", node_timeout=15_000) as cluster:
        for shards in (64, 1024):
            settings = cluster.settings | {"LARBIN_SHARDS": shards}
            crawl(lab, f"Cluster, {shards} shards", 4, settings, cluster.primaries, cluster.replicas.values())
