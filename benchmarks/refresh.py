"""A refresh of a huge job, and our schedule beside others: ``python -m benchmarks.refresh [PAGES]``."""

import math
import os
import random
import sys
import time
from collections import Counter

import orjson

from benchmarks.lab import Lab, isolate
from larbinpack.features.refresh.rates import PROBES, SOLID, Rate, interval, next_look
from larbinpack.stores.base import Batch
from larbinpack.stores.sqlite import SqliteStore
from larbinpack.stores.tables import DUE, PAGE_CHECKS, TRACKED

HOSTS, DUE_PAGES, DAY = 100, 1000, 86400
SIZE, DAYS, AGE = 2000, 90, 30  # of the simulation, whose unit is the day


def fill(job, pages):
    """Add pages that were checked a moment ago, and make the first thousand real ones due."""
    store = SqliteStore.for_crawl(str(job))
    real = [(key, row) for key, row in store.rows(TRACKED) if "page" in row and key.count("/") > 3]
    model, at = real[0][1], time.time()
    for first in range(0, pages - len(real), 50_000):
        keys = [
            f"http://h{n % HOSTS}.test/old/{n}" for n in range(first, min(first + 50_000, pages - len(real)))
        ]
        rows = {
            key: orjson.dumps(model | {"link": model["link"].partition("\n")[0] + f"\n{key}"}) for key in keys
        }
        times = {
            PAGE_CHECKS.name: dict.fromkeys(keys, b"%d" % at),
            DUE.name: dict.fromkeys(keys, b"%d" % (at + DAY)),
        }
        store.commit(Batch(rows={TRACKED.name: rows, **times}))
    old, due = at - 31 * DAY, dict(real[:DUE_PAGES])
    rows = {key: orjson.dumps(row | {"checked": old}) for key, row in due.items()}
    store.commit(Batch(rows={TRACKED.name: rows, PAGE_CHECKS.name: dict.fromkeys(due, b"%d" % old)}))
    store.close()


def huge_job(pages):
    with Lab(hosts=HOSTS, seeds=HOSTS, pages=12) as lab:
        job = {"scope": "site", "refresh": "30d", "JOBDIR": "job"}
        lab.crawl(**job)
        if not (child := os.fork()):  # a crawl would inherit this process's peak memory
            fill(lab.folder / "job", pages)
            os._exit(0)
        os.waitpid(child, 0)
        first = lab.crawl(CLOSESPIDER_PAGECOUNT=1, **job)
        print(f"{pages:,} pages: started, fetched and stopped in {first.wall:.1f} s")
        run = lab.crawl(**job)
        checked, left = run.stat("larbin/refresh/unchanged"), run.stat("larbin/refresh/not_checked")
        print(f"{checked:,.0f} checked and {left:,.0f} not, in {run.wall:.1f} s and {run.megabytes:.0f} MB")


class Ours:
    def __init__(self):
        self.patterns, self.rates = [Rate() for _ in range(10)], [Rate() for _ in range(SIZE)]
        self.checked, self.looks = [0] * SIZE, [0.0] * SIZE

    def due(self, day):
        probes = Counter()
        for page in sorted(range(SIZE), key=self.looks.__getitem__):
            pattern, checked = self.patterns[page % 10], self.checked[page]
            if self.looks[page] <= day or day - checked > AGE - 1.1:
                due = checked + interval(self.rates[page], pattern, AGE)
                self.looks[page] = next_look(due, checked, day, pattern, AGE)
                probes[page % 10] += due > day
                if (
                    due <= day
                    or day - checked > AGE - 1.1
                    or (pattern.checks < SOLID and probes[page % 10] <= PROBES)
                ):
                    yield page

    def note(self, page, day, has_changed):
        pattern = self.patterns[page % 10]
        for rate in (self.rates[page], pattern):
            rate.add(day - self.checked[page], has_changed)
        self.checked[page] = day
        self.looks[page] = next_look(day + interval(self.rates[page], pattern, AGE), day, day, pattern, AGE)


class Nutch:
    """Its adaptive schedule: the interval shrinks by a fifth after a change, and else grows by two fifths."""

    def __init__(self):
        self.intervals, self.times = [AGE / 4] * SIZE, [AGE / 4 * n / SIZE for n in range(SIZE)]

    def due(self, day):
        return [page for page in range(SIZE) if self.times[page] <= day]

    def note(self, page, day, has_changed):
        self.intervals[page] = min(max(self.intervals[page] * (0.8 if has_changed else 1.4), 1), AGE)
        self.times[page] = day + self.intervals[page]


class InTurn:
    def __init__(self, daily):
        self.daily = daily

    def due(self, day):
        return [n % SIZE for n in range(day * self.daily, (day + 1) * self.daily)]

    def note(self, page, day, has_changed):
        pass


def simulate(schedule, edits):
    """The requests, and the days that pages spent out of date."""
    stale, requests, stale_days = set(), 0, 0
    for day, edited in enumerate(edits, 1):
        stale |= edited
        for page in list(schedule.due(day)):
            schedule.note(page, day, page in stale)
            stale.discard(page)
            requests += 1
        stale_days += len(stale)
    return requests, stale_days


def schedules():
    """Most pages hardly change, and nine in ten are like the others in their folder."""
    rng, usual = random.Random(1), [0.002] * 6 + [0.01] * 2 + [0.1, 0.5]
    rates = [usual[n % 10] if rng.random() < 0.9 else rng.choice(usual) for n in range(SIZE)]
    edits = [{n for n in range(SIZE) if rng.random() > math.exp(-rates[n])} for _ in range(DAYS)]
    in_turn = [simulate(InTurn(daily), edits) for daily in range(20, SIZE + 1, 20)]
    for name, schedule in (("ours", Ours()), ("Nutch's rule", Nutch())):
        requests, stale_days = simulate(schedule, edits)
        needed = next(count for count, days in in_turn if days <= stale_days)
        shares = (
            f"{requests / SIZE / DAYS:.1%} of the pages a day, {stale_days / SIZE / DAYS:.1%} out of date"
        )
        print(f"{name:13} {shares}; visiting in turn needs {needed / requests:.2f} times as many", flush=True)


if __name__ == "__main__":
    isolate()
    schedules()
    huge_job(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
