"""A scratch Scrapy project in which tests run real ``scrapy`` processes."""

import csv
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Run:
    def __init__(self, command, folder, log, **options):
        self._log = log
        environment = ENVIRONMENT | {"XDG_STATE_HOME": str(folder), "TMPDIR": str(folder)}
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=file, stderr=file, **options
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait(self, code=0, seconds=90):
        """Wait for the end, and check the exit code."""
        try:
            self.process.wait(seconds)
        finally:
            self.kill()
        assert code is None or self.process.returncode == code, self.log
        return self

    def refused(self, *words):
        """Check that it stopped with one line that holds the words, and no traceback."""
        log = self.wait(code=1).log
        last = log.strip().splitlines()[-1]
        assert last.startswith("larbinpack: ") and "Traceback" not in log, log
        assert all(word in last for word in words), last

    def kill(self):
        self.process.kill()
        self.process.wait()


class Project:
    def __init__(self, folder):
        self.folder, self.runs = folder, []
        self.write("scrapy.cfg", "[settings]\ndefault = project_settings\n")
        self.write("project_spiders.py", "")
        self.configure()

    def configure(self, extra="", addon=True):
        """Write settings.py. There is no delay, and little patience, unless a test asks for more."""
        lines = ['SPIDER_MODULES = ["project_spiders"]', "DOWNLOAD_DELAY = 0", 'LOG_LEVEL = "INFO"']
        lines += ["TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False"]
        # Scrapy's own resolver knows *.localhost only where the system's does.
        lines += ["import socket", "socket.gethostbyname = lambda name: '127.0.0.1'"]
        if addon:
            lines += ['ADDONS = {"larbinpack.Addon": 100}', "LARBIN_MAX_WAIT = 3"]
        self.write("project_settings.py", "\n".join([*lines, textwrap.dedent(extra)]))

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))

    def scrapy(self, *arguments, popen=None, **settings):
        """Start ``scrapy ARGUMENTS -s NAME=VALUE ...``."""
        command = [sys.executable, "-m", "scrapy", *map(str, arguments)]
        command += [word for name, value in settings.items() for word in ("-s", f"{name}={value}")]
        self.runs.append(
            Run(command, self.folder, self.folder / f"run-{len(self.runs)}.log", **(popen or {}))
        )
        return self.runs[-1]

    def crawl(self, spider="larbin", out="pages.jsonl", **values):
        """Start a crawl. Lower-case names are spider arguments, and upper-case ones are settings."""
        arguments = [
            f"-a{name}={values.pop(name)}" for name in list(values) if name.islower() and name != "popen"
        ]
        return self.scrapy("crawl", spider, *(["-o", out] if out else []), *arguments, **values)

    def items(self, pattern="pages.jsonl"):
        """The records of the JSON Lines or CSV files that match."""
        records = []
        for path in sorted(self.folder.glob(pattern)):
            with path.open(newline="", encoding="utf-8-sig") as file:
                records += csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
        return records

    def urls(self, pattern="pages.jsonl"):
        return [item["url"] for item in self.items(pattern)]
