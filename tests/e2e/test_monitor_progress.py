"""Progress and the closing summary, in a real pseudo-terminal and in a log."""

import os
import re
import signal
import subprocess
import sys
import termios
import threading
from contextlib import suppress

import pytest

from larbinpack.monitor.activity import Series
from larbinpack.monitor.wording import duration, printable, size
from tests.e2e.test_monitor_server import OWN_SPIDER, rough_site
from tests.support.project import ENVIRONMENT, wait_until
from tests.support.web import page

PROGRESS = re.compile(r"\d+ pages?  .*\d+ queued  \d+ hosts?  \d+ errors?")


class Terminal:
    def __init__(self, project, *arguments, columns=100):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, columns))
        self.process = subprocess.Popen(
            [sys.executable, "-m", "scrapy", *arguments],
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
            cwd=project.folder,
            env=ENVIRONMENT | {"TERM": "xterm", "TMPDIR": str(project.folder), "PYTHONUTF8": "1"},
        )
        os.close(slave)
        project.runs.append(self)
        self.raw = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._master, 1 << 16):
                self.raw += data
        os.close(self._master)

    @property
    def drawn(self):
        """For each line of the screen, all that has stood on it in turn."""
        text = re.sub(r"\x1b\[[\d;]*m", "", self.raw.decode(errors="replace"))
        return [line.split("\r\x1b[2K") for line in text.split("\r\n")]

    @property
    def screen(self):
        return [versions[-1] for versions in self.drawn]

    def wait(self):
        assert self.process.wait(60) == 0
        self._reader.join()
        return self.screen

    def kill(self):
        self.process.kill()
        self.process.wait()


def test_one_live_line_stays_below_the_log_and_gives_way_to_the_summary(project, web):
    project.write(
        "project_spiders.py", OWN_SPIDER.replace('print("', 'self.logger.info("\\x1b]0;x\\a"); print("')
    )
    web.tree(500)
    settings = ["-sDOWNLOAD_DELAY=0.1", "-sCLOSESPIDER_PAGECOUNT=500", "-LDEBUG"]
    terminal = Terminal(project, "crawl", "own", f"-aurl={web.url()}", "-oout.jsonl", *settings)
    wait_until(lambda: re.search(r"\d\d pages .* left .*━*─+ \d+%", terminal.screen[-1]))
    terminal.process.send_signal(signal.SIGINT)
    screen = terminal.wait()
    assert not any(map(PROGRESS.search, screen)) and "printed by the spider" in screen
    assert all(len(line) < 100 for versions in terminal.drawn for line in versions if PROGRESS.search(line))
    assert all(line[:4].isdigit() for line in screen if "DEBUG:" in line)
    assert b"\x1b]" not in terminal.raw and any(line.endswith(r"\x1b]0;x\x07") for line in screen)
    summary = "\n".join(screen[-9:])
    assert re.match(r"The crawl is not complete: \d+ URLs left as it was stopped \(shutdown\)", summary)
    assert summary.endswith("Output        out.jsonl\n")
    assert re.search(rf"Items +{len(project.items('out.jsonl'))}\n", summary)


def test_the_line_fits_a_narrow_terminal_and_needs_no_log(project):
    terminal = Terminal(project, "crawl", "larbin", "-sLARBIN_KEEP_OPEN=1", "--nolog", columns=40)
    (line,) = wait_until(lambda: terminal.raw and terminal.screen)
    assert line.startswith("idle (waiting for input)  0 pages") and len(line) < 40


@pytest.mark.parametrize("arguments", [["-sLARBIN_PROGRESS=0"], ["-o", "-:jsonl"]])
def test_no_live_line_when_it_is_off_or_in_a_feeds_way(project, web, arguments):
    web.tree(3)
    terminal = Terminal(project, "crawl", "larbin", f"-aseeds={web.url()}", *arguments)
    assert any("The crawl is complete" in line for line in terminal.wait()) and b"\x1b[2K" not in terminal.raw


def test_a_log_gets_plain_lines_and_ends_with_the_summary(project, web):
    settings = {"LOGSTATS_INTERVAL": 1, "JOBDIR": "job", "LARBIN_FAILURES": "failed.jsonl"}
    run = project.crawl(seeds=rough_site(web), out="%(name)s.jsonl", LARBIN_MAX_WAIT=300, **settings)
    wait_until(lambda: re.search(r"Progress: .*3 pages, [\d.]+/s, 1 queued, 1 host, 1 error\n", run.log))
    run.process.send_signal(signal.SIGINT)
    rows = dict(re.split("  +", line.strip()) for line in run.wait(code=3).log.splitlines()[-6:])
    assert rows.pop("Pages").startswith("3 (") and rows.pop("Left").startswith("1 (1 queued")
    assert rows == {
        "Duplicates": "1",
        "Failures": "1 (1 http_error)",
        "Not followed": "1 (1 out_of_scope)",
        "Output": "larbin.jsonl, failed.jsonl",
    }
    assert "\x1b" not in run.log and "\r" not in run.log


def test_the_summary_holds_no_password_and_nothing_unused_is_imported(project, web):
    project.write(
        "storage.py",
        """
        import atexit, io, sys

        atexit.register(lambda: print("imported:", {"rich", "larbinpack.monitor.server"} & set(sys.modules)))

        class Storage:
            def __init__(self, uri, feed_options=None): ...
            def open(self, spider): return io.BytesIO()
            def store(self, file): ...
        """,
    )
    project.configure('FEED_STORAGES = {"vault": "storage.Storage"}')
    web["/"] = page("home")
    log = project.crawl(seeds=web.url(), out="vault://me:hu/sh@host/out?key=hush:jsonl").wait().log
    assert log.endswith("Output        vault://host/out\nimported: set()\n")


def test_the_summary_does_not_hide_that_every_seed_failed(project, web):
    log = project.crawl(seeds=web.url(), LOG_LEVEL="WARNING").wait(code=1).log
    assert "WARNING: The crawl has failed" in log and "is complete" not in log


def test_the_summary_is_not_lost_in_a_quiet_log(project, web):
    web.tree(3)
    log = project.crawl(seeds=web.url(), LOG_LEVEL="WARNING").wait().log
    assert log.count("The crawl is complete.") == 1 and re.search(r"Pages +3 ", log)
    assert "The crawl" not in project.crawl(seeds=web.url(), LOG_LEVEL="ERROR").wait().log


def test_trying_a_spider_out_shows_nothing(project, web):
    project.write("project_spiders.py", OWN_SPIDER)
    web["/"] = page("home")
    log = project.scrapy("parse", "--spider=own", web.url(), LARBIN_STATUS_PORT=web.port).wait().log
    assert "printed by the spider" in log and "The crawl is" not in log


def test_counts_are_spread_over_their_time():
    series = Series(60)
    series.add(30, 150, pages=120, size=1200)
    assert series.until(179)["pages"][-4:] == [0, 30, 60, 30]
    series.add(150, 1e9, pages=0, size=0)
    assert series.until(1e9) == {"pages": [0] * 120, "bytes": [0] * 120}


def test_wording():
    assert list(map(duration, [0.2, 61, 3700, 200_000])) == ["0s", "1m 01s", "1h 01m", "2d 7h"]
    assert list(map(size, [1500, 2.5e9, 3e15])) == ["1.5 kB", "2.5 GB", "3,000.0 TB"]
    assert printable("é http://me:hush@host/\x1b[2J\n\u202e") == r"é http://host/\x1b[2J\n\u202e"
