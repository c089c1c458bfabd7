"""``scrapy larbin workers``: start several Redis workers, and see them to their end.

Each worker is this same command with ``--worker NUMBER``, which renames its files and runs the spider.
"""

from __future__ import annotations

import argparse
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from scrapy.addons import AddonManager
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.exceptions import UsageError
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader

from larbinpack.api.shorthand import REDIS_SCHEMES
from larbinpack.cli import status
from larbinpack.cli.command import Command
from larbinpack.cli.jobs import redis_store, settings_of
from larbinpack.cli.running import run_to_end, set_feeds, spider_named
from larbinpack.errors import JobError
from larbinpack.job.summing import INCOMPLETE
from larbinpack.options import Options
from larbinpack.outputs.reports import AUDIT_FAILED
from larbinpack.scrapy_ext.arguments import gather
from larbinpack.scrapy_ext.spider import LarbinSpider

MOST_WORKERS = 64  # there are no more shards
ENDINGS = frozenset({0, AUDIT_FAILED, INCOMPLETE})  # exit codes that are no crash
OWN_PATHS = ("LOG_FILE", "LARBIN_FAILURES")  # besides the feeds; the output folders can be shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"Example: {parser.prog} 4 -a seeds=top.csv -o pages.jsonl --job redis://host"
        " writes pages-1.jsonl to pages-4.jsonl. Ctrl-C stops all workers, and the same command resumes."
        " The exit code is 1 if any worker failed, and otherwise as for one crawl."
    )
    parser.add_argument("count", type=int, metavar="N", help="how many workers; one for each core is best")
    parser.add_argument("spider", nargs="?", default="larbin", help="the spider's name (default: larbin)")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("-a", dest="arguments", metavar="NAME=VALUE", help="a spider argument", **repeated)
    parser.add_argument(
        "-o", dest="outputs", metavar="FILE", help="a .jsonl or .csv file to add to", **repeated
    )
    parser.add_argument("--job", metavar="URL", help="the Redis that holds the job, as redis://host")
    parser.add_argument("--worker", type=int, help=argparse.SUPPRESS)


def run(command: Command, opts: argparse.Namespace) -> None:
    if not 1 <= opts.count <= MOST_WORKERS:
        raise JobError(f"the number of workers must be from 1 to {MOST_WORKERS}")
    if opts.job and not opts.job.startswith(REDIS_SCHEMES):
        raise JobError("workers share a job through Redis: give --job redis://host")
    settings_of(command, opts).set("LARBIN_FRONTIER", "redis", "cmdline")
    settings = _as_the_spider_has_them(settings_of(command, opts), opts)
    if opts.worker:
        _be_worker(command, settings, opts)
        return
    if "seeds=-" in opts.arguments or "-" in Options.from_settings(settings).seeds:
        raise JobError("workers cannot share stdin: put the seeds in a file")
    with closing(redis_store(settings, opts.spider)) as store, ExitStack() as cleanup:
        for feed in settings.getdict("FEEDS"):
            _lock(feed, numbered(feed, 1), cleanup)
        codes = _supervise(_command_line(command, opts), opts.count)
        if not ENDINGS.isdisjoint(codes):
            with suppress(JobError):  # they may have been stopped before there was anything to tell
                print(f"\n{status.describe(store)}", file=sys.stderr)
    failed = [
        f"worker {number} " + (f"was killed by signal {-code}" if code < 0 else f"ended with code {code}")
        for number, code in enumerate(codes, 1)
        if code not in ENDINGS
    ]
    # The job as a whole counts: the others may have finished what one worker left.
    command.exitcode = AUDIT_FAILED if AUDIT_FAILED in codes else 0 if 0 in codes else INCOMPLETE
    if failed:
        raise JobError(f"{', '.join(failed)}; see the log")


def _as_the_spider_has_them(project_settings: Settings, opts: argparse.Namespace) -> Settings:
    settings = project_settings.copy()
    AddonManager.load_pre_crawler_settings(settings)
    if LarbinSpider.__module__ not in settings.getlist("SPIDER_MODULES"):
        raise JobError('workers need a Scrapy project with ADDONS = {"larbinpack.Addon": 100}')
    try:
        set_feeds(settings, opts.outputs)
        get_spider_loader(settings).load(opts.spider).update_settings(settings)
    except KeyError:
        raise JobError(f"there is no spider named {opts.spider!r}") from None
    except UsageError as error:
        raise JobError(str(error)) from None
    if any(str(feed).startswith("stdout:") for feed in settings.getdict("FEEDS")):
        raise JobError("workers cannot share stdout: name a file with -o")
    return settings


def numbered(path: object, number: int) -> str:
    """``out/pages.jsonl`` becomes ``out/pages-2.jsonl``."""
    folder, slash, name = str(path).rpartition("/")
    dot = name.find(".", 1) if "." in name[1:] else len(name)
    return f"{folder}{slash}{name[:dot]}-{number}{name[dot:]}"


def _be_worker(command: Command, effective: Settings, opts: argparse.Namespace) -> None:
    own: dict[str, Any] = {
        name: numbered(effective[name], opts.worker) for name in OWN_PATHS if effective[name]
    }
    own["FEEDS"] = {numbered(uri, opts.worker): feed for uri, feed in effective.getdict("FEEDS").items()}
    if opts.worker > 1:
        own["LARBIN_STATUS_PORT"] = None  # the first one's page shows them all
    (settings := settings_of(command, opts)).setdict(own, "cmdline")
    with ExitStack() as cleanup:
        for feed in own["FEEDS"]:  # a worker outlives a supervisor that is killed
            _lock(feed, feed, cleanup)
        process = AsyncCrawlerProcess(settings)
        crawler = process.create_crawler(spider_named(process, opts.spider))
        run_to_end(command, process, crawler, gather(opts.arguments))


def _lock(feed: str, written: str, cleanup: ExitStack) -> None:
    """The same command, given twice at once, would have two workers write each file."""
    path = Path(feed).with_name(f".{Path(feed).name}.workers")
    if not path.parent.is_dir():
        return  # the workers will say what is wrong with the feed, if anything is
    try:
        cleanup.enter_context(FileLock(path, blocking=False))
    except Timeout:
        raise JobError(f"other workers are writing {written}: name another file with -o") from None
    except OSError:
        return
    cleanup.callback(path.unlink, missing_ok=True)


def _command_line(command: Command, opts: argparse.Namespace) -> list[str]:
    repeated = {"-a": opts.arguments, "-o": opts.outputs, "-s": opts.set}
    single = {"--loglevel": opts.loglevel, "--logfile": opts.logfile, "--job": opts.job}
    return [
        sys.executable,
        "-m",
        *command.python_module,
        "workers",
        str(opts.count),
        opts.spider,
        *(word for option, values in repeated.items() for value in values for word in (option, value)),
        *(f"{option}={value}" for option, value in single.items() if value),
        *(["--nolog"] if opts.nolog else []),
    ]


def _supervise(command_line: list[str], count: int) -> list[int]:
    workers: list[subprocess.Popen[bytes]] = []
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        for worker in workers:
            # SIGTERM means the same to Scrapy, and ends a worker that is still starting without a traceback.
            worker.terminate()

    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none
    for number in filter(None, (signal.SIGINT, signal.SIGTERM, hang_up)):
        if number != hang_up or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, pass_on)
    while len(workers) < count and not received:
        # In a group of its own, or it would get each Ctrl-C twice, and the second one means "hurry".
        worker = subprocess.Popen(
            [*command_line, f"--worker={len(workers) + 1}"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            process_group=0,
        )
        workers.append(worker)
        if received:  # it came while this one was being started
            worker.terminate()
    relays = [threading.Thread(target=_relay, args=pair) for pair in enumerate(workers, 1)]
    for relay in relays:
        relay.start()
    codes = [worker.wait() for worker in workers]
    for relay in relays:
        relay.join()
    return [INCOMPLETE if received and code == -signal.SIGTERM else code for code in codes]


def _relay(number: int, worker: subprocess.Popen[bytes]) -> None:
    for line in worker.stderr or ():
        with suppress(OSError):  # go on reading, or the worker would block
            sys.stderr.buffer.write(b"[%d] %s" % (number, line))
            sys.stderr.buffer.flush()
