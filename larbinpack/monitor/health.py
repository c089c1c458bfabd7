"""How a crawl is doing. In doubt, the worse word is the right one."""

from collections import deque

from larbinpack.fetch.connectivity import Connectivity
from larbinpack.job.job import Job
from larbinpack.monitor.hosts import Survey
from larbinpack.monitor.status import State, is_mostly_failing
from larbinpack.monitor.wording import duration

LATEST = 50  # outcomes that are judged
QUIET, QUIET_IF_BLOCKED = 10.0, 3.0  # seconds without progress that make a stall


class Health:
    def __init__(self, job: Job, connectivity: Connectivity) -> None:
        self._job, self._connectivity = job, connectivity
        self._outcomes: deque[tuple[int, int]] = deque([(0, 0)])  # running totals, good and bad
        self._progress, self._progressed_at = -1, 0.0

    def count(self, good: int, bad: int, answers: int, at: float) -> None:
        """Give it the run's totals. ``answers`` are the responses that were no errors."""
        if (good, bad) != self._outcomes[-1]:
            self._outcomes.append((good, bad))
        while len(self._outcomes) > 2 and good + bad - sum(self._outcomes[1]) >= LATEST:
            self._outcomes.popleft()
        if good + bad + answers != self._progress:
            self._progress, self._progressed_at = good + bad + answers, at

    def judge(self, hosts: Survey, at: float, *, has_work: bool, is_paused: bool) -> tuple[State, str]:
        job, supervisor = self._job, self._job.supervisor
        if is_paused or not has_work:
            self._progressed_at = at
        if supervisor.outage:
            return "stalled", supervisor.outage
        if supervisor.engine.is_closing():
            return "stopping", ""
        if job.committer.is_stalled:
            return "stalled", "it waits for its store or for an output"
        if is_paused:
            return "paused", ""
        if self._connectivity.is_down:
            return "stalled", "the network is down"
        if why := self._why_quiet(hosts, at - self._progressed_at):
            return "stalled", why
        (good_before, bad_before), (good, bad) = self._outcomes[0], self._outcomes[-1]
        good, bad = good - good_before, bad - bad_before
        if has_work and is_mostly_failing(good, bad):
            return "failing", f"{bad:,} of the last {good + bad:,} tries"
        if has_work and bad and 3 * bad >= good:  # the page is not green while it has a detail to show
            return "running", f"{bad:,} of the last {good + bad:,} tries failed"
        if not has_work and hosts.blocked_hosts:
            return "stalled", "every host that has work is blocked"
        return ("idle", "waiting for input") if job.options.keep_open and not has_work else ("running", "")

    def _why_quiet(self, hosts: Survey, seconds: float) -> str | None:
        if hosts.hosts and hosts.blocked_hosts == hosts.hosts and seconds >= QUIET_IF_BLOCKED:
            return "every host that has work is blocked"
        delay = min((host["delay"] for host in hosts.busiest), default=0.0)
        return f"no page for {duration(seconds)}" if seconds >= QUIET + delay else None
