"""Run crawls as a user would, against a local web, and measure all of their processes. Linux only.

isolate()
with Lab(hosts=300) as lab:
    print(lab.crawl(CLOSESPIDER_ITEMCOUNT=4000).per_cpu_second)
"""

import dataclasses
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.web import TLS_DOMAIN, Shape
from larbinpack.job.summing import INCOMPLETE

HERE = Path(__file__).resolve().parent
PYTHON_DOCS = "/usr/share/doc/python3.11/html"  # Debian's python3.11-doc
# Scrapy's advice for broad crawls, with the queues that are fastest on this web.
TUNED_STOCK = {
    "ADDONS": "{}",
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS": 100,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "COOKIES_ENABLED": False,
    "DEPTH_PRIORITY": 1,
    "REACTOR_THREADPOOL_MAXSIZE": 20,
    "RESPONSE_MAX_ACTIVE_SIZE": 50_000_000,
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
}


def isolate():
    """Start this program again where loopback is the only network and the lab's server the only DNS."""
    if os.environ.get("LAB_IS_ISOLATED"):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        return
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    enter = 'ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@"'
    command = ["unshare", "-rnm" if os.geteuid() else "-nm", "sh", "-c", enter, HERE / "resolv.conf"]
    os.execvpe(
        "unshare", [*command, sys.executable, *sys.orig_argv[1:]], environment | {"LAB_IS_ISOLATED": "1"}
    )


@dataclasses.dataclass
class Result:
    cpu: float
    wall: float
    megabytes: float
    log: str
    written: int | None = None  # pages, where the log has no stats

    def stat(self, name):
        found = re.findall(rf"'{re.escape(name)}': ([\d.e+-]+)", self.log)
        return float(found[-1]) if found else 0

    @property
    def pages(self):
        return int(self.stat("item_scraped_count")) if self.written is None else self.written

    @property
    def longest_pause(self):
        return 1000 * self.stat("longest_pause")

    @property
    def per_cpu_second(self):
        return self.pages / self.cpu

    @property
    def ms_per_page(self):
        return 1000 * self.cpu / max(self.pages, 1)

    def __str__(self):
        rates = f"{self.per_cpu_second:.0f} per CPU s, {self.ms_per_page:.2f} ms each"
        return (
            f"{self.pages} pages, {rates} ({self.cpu:.1f} CPU s, {self.wall:.1f} s, {self.megabytes:.0f} MB)"
        )


class Running:
    def __init__(self, command, folder, log, environment):
        self._log, self._began = log, time.monotonic()
        with log.open("w") as file:
            self.process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file, env=environment)
        self._cpu, self._megabytes = {}, 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        """The kernel's own account has the largest process's memory, and no child that was not waited for."""
        while self.process.returncode is None:
            processes, megabytes = [self.process.pid], 0
            for pid in processes:
                with suppress(OSError, IndexError):
                    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                    user, system, resident = (int(stat[index]) for index in (11, 12, 21))
                    self._cpu[pid] = (user + system) / os.sysconf("SC_CLK_TCK")
                    megabytes += resident * resource.getpagesize() / 2**20
                    for thread in Path(f"/proc/{pid}/task").iterdir():
                        processes += map(int, (thread / "children").read_text().split())
            self._megabytes = max(self._megabytes, megabytes)
            time.sleep(0.05)

    def wait(self):
        _, status, used = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        # Among real pages a few are challenges, and those are left for another run.
        if self.process.returncode > 0 and self.process.returncode != INCOMPLETE:
            sys.exit(self._log.read_text()[-3000:])
        wall = time.monotonic() - self._began
        cpu = max(used.ru_utime + used.ru_stime, sum(self._cpu.values()))
        return Result(cpu, wall, max(used.ru_maxrss / 1024, self._megabytes), self._log.read_text())


class Lab(ExitStack):
    """A served web of some Shape, and a scratch project in ``folder`` with ``seeds`` home pages."""

    def __init__(self, seeds=200, **shape):
        super().__init__()
        self.shape, self._runs = Shape(**shape), 0
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))
        self._environment = os.environ | {"XDG_STATE_HOME": str(self.folder), "TMPDIR": str(self.folder)}
        shutil.copy(HERE / "spiders.py", self.folder)
        (self.folder / "scrapy.cfg").write_text("[settings]\ndefault = lab_settings\n")
        (self.folder / "lab_settings.py").write_text(
            'SPIDER_MODULES = ["spiders"]\nLOG_LEVEL = "INFO"\nADDONS = {"larbinpack.Addon": 100}\n'
            'EXTENSIONS = {"spiders.Stopwatch": 0}\n'
            'import sys\nif "ADDONS={}" in sys.argv:\n    ADDONS = {}\n'
        )
        (self.folder / "seeds.txt").write_text("\n".join(self.shape.seeds(seeds)))
        if self.shape.scheme == "https":
            self._certify()
        server = self.spawn(
            sys.executable, "-m", "benchmarks.web", json.dumps(dataclasses.asdict(self.shape))
        )
        if server.stdout.readline() != b"ready\n":
            sys.exit("the web did not start")

    def _certify(self):
        import trustme

        authority, self.shape.certificate = trustme.CA(), str(self.folder / "server.pem")
        leaf = authority.create_child_ca().issue_cert(f"*.{TLS_DOMAIN}")
        leaf.private_key_and_cert_chain_pem.write_to_path(self.shape.certificate)
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        self._environment["SSL_CERT_FILE"] = str(self.folder / "ca.pem")

    def spawn(self, *command):
        """Start a server that ends with the lab."""
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(HERE.parent)},
            stdout=subprocess.PIPE,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def run(self, *command):
        self._runs += 1
        log = self.folder / f"run-{self._runs}.log"
        running = Running(list(map(str, command)), self.folder, log, self._environment)
        self.callback(running.process.kill)
        return running

    def written_by(self, *command):
        """Run a program that writes its pages to written.jsonl, and count the distinct ones that it wrote."""
        result, feed = self.run(*command).wait(), self.folder / "written.jsonl"
        with feed.open("rb") as lines:
            result.written = len({json.loads(line)["url"] for line in lines})
        feed.unlink()
        return result

    def scrapy(self, *arguments, python=(), **settings):
        options = [word for name, value in settings.items() for word in ("-s", f"{name}={value}")]
        return self.run(sys.executable, *python, "-m", "scrapy", *arguments, *options)

    def start(self, spider="larbin", feed="jsonl", python=(), **values):
        """Start a crawl, by default of the whole web with no delay, into a new file of the format ``feed``.

        Lower-case names are spider arguments, upper-case ones are settings, and None leaves one out.
        """
        values = {"seeds": "seeds.txt", "scope": "web", "DOWNLOAD_DELAY": 0} | values
        values = {name: value for name, value in values.items() if value is not None}
        arguments = [f"-a{name}={values.pop(name)}" for name in list(values) if name.islower()]
        output = ["-o", f"pages-{self._runs}.{feed}"] if feed else []
        return self.scrapy("crawl", spider, *output, *arguments, python=python, **values)

    def crawl(self, *arguments, **values):
        result = self.start(*arguments, **values).wait()
        for feed in self.folder.glob("pages-*"):
            feed.unlink()
        return result
