"""A 429 or 503 that comes through one of several proxies is that proxy's trouble, not the site's."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field

from larbinpack.errors import FetchError, Reason
from larbinpack.frontier.clock import LONGEST_BACK_OFF
from larbinpack.job.in_flight import InFlight, Requeued
from larbinpack.job.timing import now
from larbinpack.run import Run

MOST_HOSTS = 10_000
MOST_MISSES = 30  # in a row; by then, a middleware that has another proxy would have chosen it


@dataclass(slots=True)
class _Host:
    paused: dict[str, float] = field(default_factory=dict)  # by proxy, until when
    misses: int = 0
    has_other: bool = False  # a proxy that is not paused has been chosen since the last pause


class ProxyPauses:
    """Retry-After, kept for each host and proxy."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._hosts: OrderedDict[str, _Host] = OrderedDict()

    def pause(self, host: str, proxy: str, seconds: float) -> None:
        state = self._hosts.setdefault(host, _Host())
        state.paused = {name: until for name, until in state.paused.items() if until > now()}
        state.paused[proxy], state.has_other = now() + seconds, False
        self._hosts.move_to_end(host)
        if len(self._hosts) > MOST_HOSTS:
            self._hosts.popitem(last=False)

    async def wait(self, host: str, proxy: str, flight: InFlight | None) -> None:
        """Wait out a short pause. For a long one, a queued request is withdrawn to get another proxy."""
        if not (state := self._hosts.get(host)):
            return
        if (wait := state.paused.get(proxy, 0.0) - now()) <= 0:
            state.misses, state.has_other = 0, True
            return
        if wait <= LONGEST_BACK_OFF:
            await asyncio.sleep(wait)
            return
        why, state.misses = f"it asked for a pause of {wait:.0f} s", state.misses + 1
        if not flight or (state.misses > MOST_MISSES and state.has_other):
            raise FetchError(Reason.SET_ASIDE, why)  # this request is bound to its proxy
        if state.misses > MOST_MISSES:  # there is no other, so the pause is the host's
            is_too_long = wait > self._run.job.options.max_wait
            self._run.network.politeness.rest(
                flight.host_queue.clock, now() + wait, why if is_too_long else None
            )
        raise Requeued
