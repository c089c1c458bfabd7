"""Which hosts are the busiest, and which are blocked."""

import heapq
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from larbinpack.crawling.retries import Trouble, trouble_of
from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.host_queue import HostQueue
from larbinpack.frontier.queues import Frontier
from larbinpack.frontier.shard import Queue, home_of
from larbinpack.job.side_queues import kept_for
from larbinpack.monitor.status import HOSTS_SHOWN, BlockedHost, BusyHost
from larbinpack.monitor.steps import Steps
from larbinpack.monitor.wording import printable
from larbinpack.stores.base import Store


class Survey(NamedTuple):
    hosts: int  # that have work
    blocked_hosts: int
    busiest: list[BusyHost]
    blocked: list[BlockedHost]


def survey(frontier: Frontier, at: float) -> Survey:
    working, blocked = _sort_out(frontier, at)
    busiest = heapq.nlargest(HOSTS_SHOWN, working, key=attrgetter("served"))
    longest = heapq.nlargest(HOSTS_SHOWN, blocked.values(), key=attrgetter("clock.next_turn"))
    return Survey(
        len(blocked) + sum(host_queue.name not in blocked for host_queue in working),
        len(blocked),
        [
            BusyHost(
                host=host_queue.name,
                requests=host_queue.served,
                delay=host_queue.clock.delay,
                due=host_queue.clock.next_turn,
            )
            for host_queue in busiest
        ],
        [_blocked(host_queue.name, host_queue.clock.state(), at) for host_queue in longest],
    )


def blocked_in_ram(frontier: Frontier, at: float) -> list[BlockedHost]:
    return [
        _blocked(host_queue.name, host_queue.clock.state(), at)
        for host_queue in _sort_out(frontier, at)[1].values()
    ]


def all_blocked(store: Store, at: float, in_ram: Iterable[BlockedHost]) -> Steps[list[BlockedHost]]:
    """Also those that have left RAM, or are another worker's."""
    hosts = {host["host"]: host for host in in_ram}
    for host_queue, clock in store.host_queues():
        yield
        is_blocked = (
            clock and _waits_for_its_host(host_queue) and (clock.aside or max(clock.paused, clock.rest) > at)
        )
        if (
            clock
            and is_blocked
            and home_of(host_queue) not in hosts
            and next(store.entries(host_queue), None)
        ):
            hosts[home_of(host_queue)] = _blocked(host_queue, clock, at)
    return list(hosts.values())


def _sort_out(frontier: Frontier, at: float) -> tuple[list[HostQueue], dict[str, HostQueue]]:
    working: list[HostQueue] = []
    blocked: dict[str, HostQueue] = {}
    for host_queue in frontier.host_queues.values():
        if (host_queue.window or host_queue.more or host_queue.taken) and _waits_for_its_host(
            host_queue.name
        ):
            clock = host_queue.clock
            if clock.aside or clock.paused > at or clock.rest > at:
                blocked[home_of(host_queue.name)] = host_queue
            elif "\t" not in host_queue.name:
                working.append(host_queue)
    for host_queue in working:  # it is back, though some of its URLs wait for another round
        if host_queue.name in blocked and kept_for(blocked[host_queue.name].name):
            del blocked[host_queue.name]
    return working, blocked


def _waits_for_its_host(host_queue: str) -> bool:
    """Of the side queues, that of an origin without robots.txt does, and those of a host given up."""
    if (kept := kept_for(host_queue)) and kept.queue is Queue.FAILED:
        error = FetchError(Reason(kept.reason), status=kept.status)
        return trouble_of(error) is Trouble.HOST or error.reason is Reason.SET_ASIDE
    return "\t" not in host_queue or "://" in host_queue


def _blocked(host_queue: str, clock: ClockState, at: float) -> BlockedHost:
    if kept := kept_for(host_queue):
        reason = f"given up for now: {kept.reason}" + (f" {kept.status}" if kept.status else "")
    elif clock.aside:
        reason = f"set aside: {printable(clock.aside)}"
    elif clock.asked_until > at:
        reason = "it asked for a pause (Retry-After)"
    elif clock.paused > at:
        reason = "backing off after failures"
    else:
        reason = "robots.txt cannot be had"
    due = max(clock.paused, clock.rest)
    return BlockedHost(host=home_of(host_queue), reason=reason, due=due, is_aside=bool(clock.aside))
