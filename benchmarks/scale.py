"""What must not grow with a crawl: ``python -m benchmarks.scale [hosts] [seeds] [queue[=MILLIONS,...]]``."""

import os
import sys
import time

from benchmarks.lab import Lab, isolate
from larbinpack.frontier.clock import Clocks, Pace
from larbinpack.frontier.queues import Frontier
from larbinpack.frontier.shard import Offer, Shard
from larbinpack.job.link import PRIVATE, Link
from larbinpack.seen.table import BitTable
from larbinpack.stores.base import Batch
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.urls.key import hash128


def many_hosts():
    for count in (10_000, 40_000):
        with Lab(hosts=count, seeds=count, pages=1, kilobytes=0, latency=0.01) as lab:
            result = lab.crawl(scope="site", JOBDIR="job")
            print(f"{count:,} tiny hosts: {result}, longest pause {result.longest_pause:.0f} ms", flush=True)


def many_seeds():
    with Lab(hosts=5_000_000, seeds=0, pages=1, kilobytes=0) as lab:
        with (lab.folder / "seeds.txt").open("w") as seeds:
            seeds.writelines(f"{n + 1},http://h{n}.test/\n" for n in range(5_000_000))
        result = lab.crawl(scope="site", JOBDIR="job", CLOSESPIDER_PAGECOUNT=1)
        print(f"5 million seeds: started, fetched and stopped in {result.wall:.1f} s", flush=True)


def fill(job, start, stop, hosts):
    """Queue URLs through the frontier's own code, which is quicker than crawling them."""
    store = SqliteStore.for_crawl(str(job))
    frontier = Frontier(Clocks(lambda name: Pace(0, 1), 0, 300), 100_000)
    shard = frontier.shards[0] = Shard(0, store.load(0), BitTable, time.time())
    for first in range(start, stop, 100_000):
        for host in (f"h{n}.test" for n in range(hosts)):
            head = Link(
                "", 3, 3, f"http://{host}/topics/1/article-1.html", f"http://{host}/", flags=PRIVATE
            ).record()
            for n in range(first // hosts, (first + 100_000) // hosts):
                url = f"http://{host}/topics/{n % 9}/article-{n + 1000}.html".encode()
                frontier.add(shard, host, shard.admit(Offer(host, hash128(url), head + url)))
        store.commit(Batch(frontier.take_changes(time.time())))
    store.close()


def long_queue(millions="5"):
    with Lab(hosts=500, seeds=500, pages=1 << 40) as lab:
        queued, job = 0, lab.folder / "job"
        for count in (round(float(part) * 10) * 100_000 for part in millions.split(",")):
            if not (child := os.fork()):  # a crawl would inherit this process's peak memory
                fill(job, queued + count, 2 * count, 500)
                os._exit(0)
            os.waitpid(child, 0)
            queued, disk = count, (job / "larbin.sqlite").stat().st_size / count
            first = lab.crawl(JOBDIR="job", CLOSESPIDER_PAGECOUNT=1)
            more = lab.crawl(JOBDIR="job", CLOSESPIDER_ITEMCOUNT=20_000)
            each = 1000 * (more.cpu - first.cpu) / (more.pages - first.pages)
            print(
                f"{count:,} queued, {disk:.0f} bytes each on disk: resumed in {first.wall:.1f} s, then"
                f" {each:.2f} ms a page, {more.megabytes:.0f} MB, longest pause {more.longest_pause:.0f} ms",
                flush=True,
            )
            export = lab.run(
                sys.executable, "-m", "larbinpack", "export", "--job=job", "--state=queued", "-Oq.csv"
            ).wait()
            print(f"... exported in {export.wall:.1f} s, with {export.megabytes:.0f} MB", flush=True)


isolate()
for part in sys.argv[1:] or ["hosts", "seeds", "queue"]:
    name, *arguments = part.split("=")
    {"hosts": many_hosts, "seeds": many_seeds, "queue": long_queue}[name](*arguments)
