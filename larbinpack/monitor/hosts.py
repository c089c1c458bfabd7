"""Which hosts are the busiest, and which are blocked."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from larbinpack.frontier.clock import LONGEST_BACK_OFF, ClockState
from larbinpack.frontier.queues import Frontier, Lane
from larbinpack.frontier.shard import home_of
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
        len(blocked) + sum(lane.name not in blocked for lane in working),
        len(blocked),
        [
            BusyHost(host=lane.name, requests=lane.served, delay=lane.clock.delay, due=lane.clock.next_turn)
            for lane in busiest
        ],
        [_blocked(lane.name, lane.clock.state(), at) for lane in longest],
    )


def blocked_in_ram(frontier: Frontier, at: float) -> list[BlockedHost]:
    return [_blocked(lane.name, lane.clock.state(), at) for lane in _sort_out(frontier, at)[1].values()]


def all_blocked(store: Store, at: float, in_ram: Iterable[BlockedHost]) -> Steps[list[BlockedHost]]:
    """Also those that have left RAM, or are another worker's."""
    hosts = {host["host"]: host for host in in_ram}
    for lane, clock in store.lanes():
        yield
        is_blocked = (
            clock and _waits_for_its_host(lane) and (clock.aside or max(clock.paused, clock.rest) > at)
        )
        if clock and is_blocked and home_of(lane) not in hosts and next(store.entries(lane), None):
            hosts[home_of(lane)] = _blocked(lane, clock, at)
    return list(hosts.values())


def _sort_out(frontier: Frontier, at: float) -> tuple[list[Lane], dict[str, Lane]]:
    working: list[Lane] = []
    blocked: dict[str, Lane] = {}
    for lane in frontier.lanes.values():
        if (lane.window or lane.more or lane.taken) and _waits_for_its_host(lane.name):
            clock = lane.clock
            if clock.aside or clock.paused > at or clock.rest > at:
                blocked[home_of(lane.name)] = lane
            elif "\t" not in lane.name:
                working.append(lane)
    return working, blocked


def _waits_for_its_host(lane: str) -> bool:
    """Of the side lanes, only that of an origin without robots.txt does."""
    return "\t" not in lane or "://" in lane


def _blocked(lane: str, clock: ClockState, at: float) -> BlockedHost:
    if clock.aside:
        reason = f"set aside: {printable(clock.aside)}"
    elif clock.failing_since and at < clock.paused <= at + LONGEST_BACK_OFF:
        reason = "backing off after failures"
    elif clock.paused > at:
        reason = "it asked for a pause (Retry-After)"
    else:
        reason = "robots.txt cannot be had"
    due = max(clock.paused, clock.rest)
    return BlockedHost(host=home_of(lane), reason=reason, due=due, is_aside=bool(clock.aside))
