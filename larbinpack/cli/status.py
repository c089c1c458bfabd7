"""``scrapy larbin status``"""

from __future__ import annotations

import argparse
import time

import orjson
from scrapy.commands import ScrapyCommand

from larbinpack.cli.jobs import add_job_arguments, open_job, runs_of, settings_of
from larbinpack.errors import JobError
from larbinpack.frontier.shard import Queue
from larbinpack.job.summing import by_kind, notes_on
from larbinpack.monitor import wording
from larbinpack.monitor.hosts import all_blocked
from larbinpack.monitor.listing import denials
from larbinpack.monitor.status import HOSTS_SHOWN, Status, combine, is_live, queued
from larbinpack.monitor.steps import finish
from larbinpack.stores.base import Store
from larbinpack.stores.tables import IS_PAUSED
from larbinpack.summary import Summary

INPUT_COUNTED = 10_000
STALE = 10.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser, "Pages and failures are summed over all runs and workers of the job.")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    with open_job(settings_of(command, opts), opts.spider) as store:
        if opts.json:
            whole, runs = read(store)
            print(orjson.dumps({**whole, "runs": runs}, option=orjson.OPT_INDENT_2).decode())
        else:
            print(describe(store))


def read(store: Store) -> tuple[Status, list[Status]]:
    if not (runs := runs_of(store)):
        raise JobError(f"the job in {store.place} has stored no status yet")
    whole = combine(runs)
    whole["queues"] = {
        queue.name.lower(): length for queue, length in zip(Queue, store.lengths(), strict=True)
    }
    # A blocked host may have left RAM, or the crawl may have ended.
    whole["blocked"] = finish(all_blocked(store, time.time(), whole["blocked"]))
    whole["blocked_hosts"] = max(whole["blocked_hosts"], len(whole["blocked"]))
    whole["is_paused"] = bool(store.value(IS_PAUSED))
    return whole, runs


def describe(store: Store) -> str:
    (whole, runs), at = read(store), time.time()
    summary = Summary(False, "", 0, *by_kind(whole, queued(whole)))
    live, rows = list(filter(is_live, runs)), wording.results(whole, summary, is_stored=True)
    rows += [("Note", note) for note in notes_on(whole)]
    if live:
        headline = (
            f"is {wording.state(whole)}: {wording.rate(whole)}, {wording.counted(whole['hosts'], 'host')}"
        )
        if whole["seconds_left"] is not None:
            headline += f", {wording.duration(whole['seconds_left'])} left"
        if at - whole["at"] > STALE:
            headline = f"is stalled: it has stored nothing for {wording.duration(at - whole['at'])}"
    else:
        how = whole["detail"] if whole["state"] == "lost" else f"its last run ended ({whole['detail']})"
        headline = f"is not running: {how} {wording.duration(at - whole['at'])} ago"
    if waiting := len(store.read_input(INPUT_COUNTED)):
        rows.append(
            ("Input", f"{waiting:,}{' or more' * (waiting == INPUT_COUNTED)} added, and not yet queued")
        )
    if whole["is_paused"]:
        rows.append(("Paused", "until it is resumed, also in a later run"))
    rows += [("Denied", pattern.pattern) for pattern in denials(store)]
    for host in whole["blocked"][:HOSTS_SHOWN]:
        due = f"; next try in {wording.duration(host['due'] - at)}" if host["due"] > at else ""
        rows.append(("Blocked", f"{host['host']}: {host['reason']}{due}"))
    if (more := whole["blocked_hosts"] - HOSTS_SHOWN) > 0:
        rows.append(("Blocked", f"and {more:,} more; --json lists them"))
    if store.has_workers:
        rows += [("Worker", f"{run['worker']}: {', '.join(wording.progress(run))}") for run in live]
    return wording.report(f"The {whole['spider']} job in {store.place} {headline}.", rows)
