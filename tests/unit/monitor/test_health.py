"""The word for how a crawl, and a whole job, is doing."""

from types import SimpleNamespace as Parts

from larbinpack.monitor.health import Health
from larbinpack.monitor.hosts import Survey
from larbinpack.monitor.status import combine, with_losses

ONE_HOST = Survey(1, 0, [{"delay": 1.0}], [])


def watched(**troubles):
    run = Parts(
        supervisor=Parts(outage=troubles.get("outage"), engine=Parts(is_closing=bool)),
        committer=Parts(is_stalled=troubles.get("is_stalled")),
        options=Parts(keep_open=False),
    )
    health = Health(run, Parts(is_down=troubles.get("is_down")))

    def sample(at, good, bad, hosts=ONE_HOST, is_paused=False):
        health.count(good, bad, good, at)
        return health.judge(hosts, at, has_work=True, is_paused=is_paused)

    return sample


def test_every_outage_is_a_stall():
    assert watched()(0, 1, 0) == ("running", "")
    assert watched(is_down=True)(0, 1, 0) == ("stalled", "the network is down")
    assert watched(outage="no Redis")(0, 1, 0, is_paused=True) == ("stalled", "no Redis")
    assert watched(is_stalled=True)(0, 1, 0)[0] == "stalled"


def test_silence_is_a_stall_unless_a_delay_or_a_pause_explains_it():
    sample = watched()
    assert [sample(at, 1, 0)[0] for at in (0, 10, 11)] == ["running", "running", "stalled"]
    assert sample(12, 1, 0, Survey(1, 0, [{"delay": 60.0}], []))[0] == "running"
    assert sample(12, 1, 0, Survey(2, 2, [], [])) == ("stalled", "every host that has work is blocked")
    assert [sample(500, 1, 0, is_paused=True)[0], sample(501, 1, 0)[0]] == ["paused", "running"]


def test_a_good_past_does_not_hide_a_failing_present():
    sample = watched()
    assert sample(0, 1, 4)[0] == sample(1, 10_000, 4)[0] == "running"
    assert sample(2, 10_005, 64) == ("failing", "60 of the last 65 tries")
    assert sample(3, 10_100, 64)[0] == "running"


def run_in_format_1(state, pages=0, **more):
    zeros = dict.fromkeys(
        ["started", "at", "items", "bytes", "duplicates", "hosts", "blocked_hosts", "rate"], 0
    )
    empty = {
        name: {} for name in ("failures", "skipped", "queues", "tables", "busiest", "blocked", "outputs")
    }
    return zeros | empty | {"state": state, "detail": "", "pages": pages} | more


def test_the_worst_worker_speaks_for_the_job():
    runs = {"a": run_in_format_1("running", 5), "b": run_in_format_1("stalled", 2)}
    assert combine(with_losses(runs, ["a", "b"]))["state"] == "stalled"
    assert combine(with_losses(runs, ["a"]))["state"] == "running"


def test_failures_of_earlier_runs_count_until_they_are_retried():
    runs = {
        "old": run_in_format_1("ended", 2, failures={"timeout": 182}),
        "new": run_in_format_1("running", 1),
    }
    assert combine(with_losses(runs, ["new"]))["detail"] == "182 of 185 URLs"
    runs["new"]["retried"] = {"timeout": 180}
    whole = combine(with_losses(runs, ["new"]))
    assert (whole["state"], whole["pages"], whole["failures"]) == ("running", 3, {"timeout": 2})
