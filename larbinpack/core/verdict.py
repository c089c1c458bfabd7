"""Whether a crawl is complete; and if not, what is missing and what to do."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from larbinpack.frontier.shard import Queue, home_of
from larbinpack.job.supervisor import Stats
from larbinpack.stores.base import Store

HOSTS_NAMED = 10
KEPT = (Queue.FAILED.name.lower(), Queue.HELD.name.lower())


class Verdict(NamedTuple):
    is_complete: bool
    headline: str
    set_aside: tuple[str, ...] = ()  # some of the hosts, each with its reason


def verdict_on(store: Store, stats: Stats, reason: str, *, is_resumed: bool) -> Verdict:
    """After the last commit. ``reason`` is why the crawl closed."""
    lengths = store.lengths()
    queued, failed = sum(lengths[: Queue.FAILED]), lengths[Queue.FAILED]
    not_kept = stats.get_value("larbin/unfinished", 0)
    missing = []
    if queued:
        where = "on hosts that were set aside" if reason == "finished" else f"as it was stopped ({reason})"
        missing.append(f"{_urls(queued)} left {where}")
    elif reason != "finished":
        missing.append(f"it was stopped ({reason})")
    if failed or not_kept:
        missing.append(f"{_urls(failed + not_kept)} failed for reasons that may pass")
    if not missing:
        if is_resumed and not stats.get_value("downloader/request_count"):
            return Verdict(True, f"The crawl is complete: the job in {store.place} is already finished.")
        return Verdict(True, "The crawl is complete.")
    if not store.durable:
        advice = "With -s JOBDIR=job, a crawl can go on where it left off."
    elif queued or failed or reason != "finished":
        advice = f"To go on with the job in {store.place}, run the same command again."
    else:
        advice = "Their errbacks were called."
    aside = (
        f"{home_of(host_queue)}: {clock.aside}"
        for host_queue, clock in store.host_queues()
        if clock and clock.aside and clock.aside not in KEPT and next(store.entries(host_queue), None)
    )
    hosts = tuple(islice(aside, HOSTS_NAMED)) if queued and reason == "finished" else ()
    return Verdict(False, f"The crawl is not complete: {', and '.join(missing)}. {advice}", hosts)


def _urls(count: int) -> str:
    return f"{count:,} URL{'' if count == 1 else 's'}"
