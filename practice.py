"""Serve a small practice site on loopback, and crawl it. Arguments are passed on to ``scrapy crawl``."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANIMALS = ["badger", "heron", "lynx", "newt", "otter", "owl", "stoat", "toad"]
MENU = "".join(f'<a href="{path}">{path}</a> ' for path in ("/", "/private/", "/missing", "/animals/"))
PAGES = {
    "/robots.txt": "User-agent: *\nDisallow: /private/\n",
    "/": f"<title>A practice site</title>{MENU}",
    "/animals/": "<title>Animals</title>" + "".join(f'<a href="{name}">{name}</a> ' for name in ANIMALS),
    **{
        f"/animals/{name}": f"<title>The {name}</title><p>All about the {name}.</p>{MENU}" for name in ANIMALS
    },
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path in PAGES else 404)
        self.send_header("Content-Type", "text/plain" if self.path.endswith(".txt") else "text/html")
        self.end_headers()
        self.wfile.write(PAGES.get(self.path, "").encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    crawl = [
        sys.executable,
        "-m",
        "scrapy",
        "crawl",
        "larbin",
        f"-aseeds=http://127.0.0.1:{server.server_port}/",
    ]
    sys.exit(subprocess.call([*crawl, "-sDOWNLOAD_DELAY=0.2", "-sHTTPPROXY_ENABLED=False", *sys.argv[1:]]))
