"""Tell our own network outage from the hosts' troubles, and pause the crawl for it.

When several addresses that had answered fall silent and none answers meanwhile, the crawl pauses and
asks a host that answered lately for its robots.txt. If that answers, it was a false alarm.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from itertools import cycle
from typing import Any

from larbinpack.errors import FetchError, Reason
from larbinpack.job.in_flight import Target
from larbinpack.job.supervisor import Supervisor
from larbinpack.job.timing import now
from larbinpack.options import Options

logger = logging.getLogger("larbinpack")

SILENT_ADDRESSES = 5
PROBE_HOSTS = 8
BETWEEN_PROBES = 1.0
SILENCE = (Reason.NO_DNS, Reason.NO_CONNECTION, Reason.TIMEOUT)


class Connectivity:
    def __init__(
        self, options: Options, supervisor: Supervisor, probe: Callable[[Target], Coroutine[Any, Any, None]]
    ) -> None:
        self._options, self._supervisor, self._probe = options, supervisor, probe
        self._probe_hosts: dict[str, Target] = {}  # by address, the latest last
        self._silent: set[str] = set()
        self._watch: asyncio.Task[None] | None = None
        self._next_probe = 0.0
        self.is_paused = False  # a failure now costs its request nothing
        self.is_down = False  # and it is no false alarm
        self.back_at = 0.0  # what failed before this was not the hosts' fault

    def answered(self, address: str, target: Target) -> None:
        if target.url and address not in self._probe_hosts:
            if len(self._probe_hosts) >= PROBE_HOSTS:
                del self._probe_hosts[next(iter(self._probe_hosts))]
            self._probe_hosts[address] = target
        if self._silent:
            if self.is_down:
                logger.warning("The network is back, and the crawl goes on.")
                self.back_at = now()
            self._silent.clear()
            self.is_paused = self.is_down = False
            self._supervisor.engine.wake()

    def failed(self, address: str, error: FetchError) -> None:
        """For an address that has answered before."""
        if error.reason in SILENCE and not self.is_paused:
            self._silent.add(address)
            if len(self._silent) >= SILENT_ADDRESSES:
                self.is_paused = True
                if self._watch:
                    self._watch.cancel()
                self._watch = self._supervisor.spawn(self._wait_for_the_network())

    def lets_one_pass(self, at: float) -> bool:
        """While paused, a queued URL now and then is a probe too."""
        if is_due := self.is_down and at >= self._next_probe:
            self._next_probe = at + BETWEEN_PROBES
        return is_due

    async def _wait_for_the_network(self) -> None:
        supervisor, began = self._supervisor, now()
        # Answers from an HTTP cache leave no host to probe.
        for probe_host in cycle(list(self._probe_hosts.values())[::-1] or [None]):
            if probe_host:  # one that hangs must not hold up the next
                await asyncio.wait([supervisor.spawn(self._probe(probe_host))], timeout=2 * BETWEEN_PROBES)
            if not self.is_paused or supervisor.engine.is_closing():
                return
            if not self.is_down:
                self.is_down = True
                logger.warning(
                    "The crawl is paused: no host answers, so our network is down. Nothing is lost."
                )
            if now() > began + self._options.max_wait and not self._options.keep_open:
                supervisor.stop("network_down")
                return
            supervisor.engine.wake()
            await asyncio.sleep(BETWEEN_PROBES)
