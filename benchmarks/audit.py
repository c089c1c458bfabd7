"""The audit beside lychee and LinkChecker, on Python's tutorial with planted faults.

Run ``python -m benchmarks.audit``, with python3.11-doc installed and ``lychee`` and ``linkchecker`` on PATH.
A fault counts as found if a tool's report of problems names it. Other sites are out of reach, and ignored.
"""

import csv
import json
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.lab import PYTHON_DOCS, isolate

SITE = "http://127.0.0.1:8000"
OTHER_SITES = r"^https?://([^1]|1[^2])"
FAULTS = {
    "page": "<a href=@.html>x</a>",
    "file": "<a href=@.zip>x</a>",
    "own-anchor": "<a href=#@>x</a>",
    "other-anchor": "<a href=errors.html#@>x</a>",
    "scheme": "<a href=htp://127.0.0.1/@>x</a>",
    "address": '<a href="http://127.0.0.1:80o0/@">x</a>',
    "email": "<a href=mailto:@.example.org>x</a>",
    "moved-to-404": "<a href=@.html>x</a>",
    "loop": "<a href=@.html>x</a>",
    "soft-404": "<a href=@.html>x</a>",
    "image": "<img src=@.png>",
    "image-is-page": "<img src=@.png>",
    "srcset": '<img src=../_static/py.png srcset="@.png 2x">',
    "picture": "<picture><source srcset=@.webp></picture>",
    "lazy": "<img data-src=@.png>",
    "video": "<video><source src=@.mp4></video>",
    "poster": "<video poster=@.jpg></video>",
    "object": "<object data=@.svg></object>",
    "frame": "<iframe src=@.html></iframe>",
    "script": "<script src=@.js></script>",
    "stylesheet": "<link rel=stylesheet href=@.css>",
    "icon": "<link rel=icon href=@.ico>",
    "preload": "<link rel=preload as=font href=@.woff2>",
    "style-attribute": '<p style="background: url(@.png)">',
    "style-element": "<style>p { background: url(@.png) }</style>",
    "css-import": "<link rel=stylesheet href=more.css>",
    "css-font": "",
}
NAMES = {name: f"fault-{number:02}" for number, name in enumerate(FAULTS)}
MORE_CSS = f"@import '{NAMES['css-import']}.css'; @font-face {{ src: url({NAMES['css-font']}.woff) }}"


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        name = Path(self.path).stem
        if self.path == "/tutorial/index.html":
            planted = "".join(markup.replace("@", NAMES[fault]) for fault, markup in FAULTS.items())
            page = Path(PYTHON_DOCS + self.path).read_text()
            return self.answer(200, page.replace("</body>", planted + "</body>"))
        if name == "more":
            return self.answer(200, MORE_CSS, kind="text/css")
        if name in (NAMES["soft-404"], NAMES["image-is-page"]):
            return self.answer(
                200, f"<title>{'Not found' if name == NAMES['soft-404'] else 'Photos'}</title>"
            )
        if name in (NAMES["moved-to-404"], NAMES["loop"]):
            return self.answer(302, "", location=self.path if name == NAMES["loop"] else f"{name}-gone.html")
        return super().send_head()

    def answer(self, status, text, kind="text/html; charset=utf-8", location=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if location:
            self.send_header("Location", location)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def ours(folder):
    arguments = [f"seeds={SITE}/tutorial/index.html", "audit=links.csv", f"ignore={OTHER_SITES}"]
    command = [sys.executable, "-m", "scrapy", "crawl", "larbin", *(f"-a{each}" for each in arguments)]
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = audit_settings\n")
    (folder / "audit_settings.py").write_text('ADDONS = {"larbinpack.Addon": 100}\nDOWNLOAD_DELAY = 0\n')
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    with (folder / "links.csv").open() as file:
        return [row["target"] for row in csv.DictReader(file) if row["verdict"] in ("broken", "suspect")]


def lychee(folder):
    """It does not crawl, so it is given the pages and the stylesheet."""
    pages = [f"{SITE}/tutorial/{path.name}" for path in Path(PYTHON_DOCS, "tutorial").glob("*.html")]
    command = [
        "lychee",
        "--include-fragments",
        "--include-mail",
        "--include-verbatim",
        "--exclude",
        OTHER_SITES,
        "--format",
        "json",
    ]
    done = subprocess.run([*command, *pages, f"{SITE}/tutorial/more.css"], cwd=folder, capture_output=True)
    failures = [each for page in json.loads(done.stdout)["error_map"].values() for each in page]
    return [each["url"] if "://" in each["url"] else str(each) for each in failures]


def linkchecker(folder):
    (folder / "rc").write_text("[checking]\nmaxrequestspersecond=1000\n[AnchorCheck]\n")
    command = ["linkchecker", "-f", "rc", "--no-status", "--check-extern", "--ignore-url", OTHER_SITES]
    done = subprocess.run(
        [*command, "-o", "csv", f"{SITE}/tutorial/index.html"], cwd=folder, capture_output=True
    )
    lines = [line for line in done.stdout.decode().splitlines() if not line.startswith("#") or ";" in line]
    rows = csv.DictReader(lines, delimiter=";")
    return [row["urlname"] for row in rows if row["valid"] == "False" or "Anchor" in row["warningstring"]]


if __name__ == "__main__":
    isolate()
    server = ThreadingHTTPServer(("127.0.0.1", 8000), partial(Handler, directory=PYTHON_DOCS))
    server.handle_error = lambda *_: None  # checkers hang up
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for tool in (ours, lychee, linkchecker):
        with tempfile.TemporaryDirectory() as folder:
            reported = set(tool(Path(folder)))
        missed = [fault for fault, name in NAMES.items() if not any(name in target for target in reported)]
        others = sorted(target for target in reported if "fault-" not in target)
        print(f"{tool.__name__}: {len(FAULTS) - len(missed)} of {len(FAULTS)} found")
        print(f"  missed: {', '.join(missed) or 'none'}")
        print(f"  other targets reported: {len(others)}, such as {others[:2]}", flush=True)
