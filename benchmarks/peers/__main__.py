"""Other Python crawlers on equal work: ``python -m benchmarks.peers [NAME ...]``.

Each crawls the same closed web to its end, with no delay, and writes a line of JSON for each page. Each is
installed from PyPI on the first run, in a venv of its own under .peers/ (or PEERS_DIR).
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.lab import PYTHON_DOCS, Lab, isolate

HERE = Path(__file__).resolve().parent
VENVS = Path(os.environ.get("PEERS_DIR", HERE.parent.parent / ".peers")).resolve()
PACKAGES = {
    "scrapling": ["scrapling[fetchers]==0.5"],
    "crawlee": ["crawlee==1.11.0", "selectolax"],
    "kreuzcrawl": ["kreuzcrawl==0.3.0"],
    "crawl4ai": ["crawl4ai==0.9.5"],
    "pagesift": ["pagesift==0.80.0"],
}
# Each race is a web, our arguments, and the peers. All but crawl4ai obey robots.txt.
RACES = {
    "HTML of the synthetic web": (
        {"seeds": 100, "hosts": 100, "pages": 40},
        {"scope": "web"},
        ["scrapling", "crawlee"],
    ),
    "Markdown of Python's documentation": (
        {"seeds": 1, "folder": PYTHON_DOCS, "latency": 0},
        {"scope": "site", "fields": "url,markdown", "CONCURRENT_REQUESTS_PER_DOMAIN": 16},
        ["pagesift", "kreuzcrawl", "crawl4ai"],
    ),
}


def install(name):
    if not (VENVS / name / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", VENVS / name], check=True)
        subprocess.run([VENVS / name / "bin/pip", "install", "--quiet", *PACKAGES[name]], check=True)
        (VENVS / name / "installed").touch()


def main(names):
    if not set(names) <= PACKAGES.keys():
        sys.exit(f"{__doc__}\nThe names are {', '.join(PACKAGES)}.")
    for name in names:
        install(name)
    isolate()
    for title, (shape, arguments, peers) in RACES.items():
        if chosen := [name for name in peers if name in names]:
            with Lab(**shape) as lab:
                lab.crawl(CLOSESPIDER_ITEMCOUNT=1, **arguments)  # so that nobody pays for compiling
                print(f"{title}\n  {'ours':11} {lab.crawl(JOBDIR='job', **arguments)}", flush=True)
                for name in chosen:
                    result = lab.written_by(VENVS / name / "bin/python", HERE / f"with_{name}.py")
                    print(f"  {name:11} {result}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(PACKAGES))
