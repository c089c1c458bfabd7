"""Which of the hosts in RAM are the busiest, and which are blocked."""

from __future__ import annotations

import heapq
from operator import attrgetter
from typing import NamedTuple

from larbinpack.frontier.queues import Frontier, Lane
from larbinpack.frontier.shard import home_of
from larbinpack.monitor.status import HOSTS_SHOWN, BlockedHost, BusyHost


class Survey(NamedTuple):
    hosts: int  # that have work
    blocked_hosts: int
    busiest: list[BusyHost]
    blocked: list[BlockedHost]


def survey(frontier: Frontier, at: float) -> Survey:
    working: list[Lane] = []
    blocked: dict[str, Lane] = {}
    for lane in frontier.lanes.values():
        if lane.window or lane.more or lane.taken:
            clock = lane.clock
            if "\t" in lane.name and "://" not in lane.name:  # these do not wait at the host's wish
                continue
            if clock.aside or clock.paused > at or clock.rest > at:
                blocked[home_of(lane.name)] = lane
            elif "\t" not in lane.name:
                working.append(lane)
    busiest = heapq.nlargest(HOSTS_SHOWN, working, key=attrgetter("served"))
    longest = heapq.nlargest(HOSTS_SHOWN, blocked.values(), key=attrgetter("clock.next_turn"))
    return Survey(
        len(blocked) + sum(lane.name not in blocked for lane in working),
        len(blocked),
        [
            BusyHost(host=lane.name, requests=lane.served, delay=lane.clock.delay, due=lane.clock.next_turn)
            for lane in busiest
        ],
        [
            BlockedHost(host=home_of(lane.name), reason=_why_blocked(lane, at), due=lane.clock.next_turn)
            for lane in longest
        ],
    )


def _why_blocked(lane: Lane, at: float) -> str:
    clock = lane.clock
    if clock.aside:
        return f"set aside: {clock.aside}"
    if clock.paused > at:
        return "backing off after failures" if clock.back_offs else "it asked for a pause (Retry-After)"
    return "robots.txt cannot be had"
