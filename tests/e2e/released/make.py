"""Have a release write the jobs of its format. With c8f4bc6 (format 1) or 4b94777 (format 2) installed:

python -m tests.e2e.released.make ITS_PYTHON FORMAT
"""

import json
import sqlite3
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import closing
from pathlib import Path

from tests.support import project as projects
from tests.support.servers import RedisServer
from tests.support.web import Reply, Web, moved, page

HERE = Path(__file__).parent
SITE = "http://site.test"
PAGES = {f"{SITE}{path}" for path in ("/", "/1", "/busy", "/2", "/gate?in", "/3")}
FEEDS = {
    **{f"all.{kind}": {"format": kind} for kind in ("jsonl", "csv", "json", "xml", "pickle")},
    "all.jl.gz": {"format": "jsonl", "postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]},
}
SPIDER = """
import scrapy
class Own(scrapy.Spider):
    name, start_urls = "own", ["http://site.test/"]
    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""


def serve_the_site(web, project):
    """Through a proxy, so that the stored URLs hold no port."""
    proxy = f"import os\nos.environ['http_proxy'] = 'http://127.0.0.1:{web.port}'"
    project.configure(f"{proxy}\nsocket.gethostname = lambda: 'machine'")
    project.write("project_spiders.py", SPIDER)
    web[f"{SITE}/"] = page("Home", "/1", "/busy", "/2", "/gate")
    web[f"{SITE}/gate"], web[f"{SITE}/2"] = moved("/gate?in"), page("2", "/3")
    for path in ("/1", "/busy", "/gate?in", "/3"):
        web[SITE + path] = page(path)


def stop_at_a_retry(web, project, spider, **settings):
    web.hits.clear()
    values = {"seeds": SITE, "fields": "url,text"} if spider == "larbin" else {}
    run = project.crawl(spider, out=None, **values, **settings)
    projects.wait_until(lambda: f"{SITE}/busy" in web.asked())
    time.sleep(2)
    run.kill()


def dump_of(job, version):
    with closing(sqlite3.connect(job / "larbin.sqlite")) as db:
        dump = "\n".join(db.iterdump()).replace(",Inf,", ",9e999,")  # as SQL spells infinity
    folder = str(job.parent).encode().hex().upper()  # a job knows its feeds by their whole paths
    return f"{dump.replace(folder, '{FOLDER}')}\nPRAGMA user_version = {version};\n"


def main(python, version):
    to = HERE / f"format{version}"
    sys.executable = python
    web, project = Web(), projects.Project(Path(tempfile.mkdtemp()))
    serve_the_site(web, project)
    web[f"{SITE}/busy"] = Reply(status=503, headers={"Retry-After": 10})
    for spider in ("larbin", "own"):
        stop_at_a_retry(web, project, spider, JOBDIR=spider)
        (to / f"{spider}.sql").write_text(dump_of(project.folder / spider, version))
    stop_at_a_retry(web, project, "larbin", JOBDIR="feeds", FEEDS=json.dumps(FEEDS))
    (to / "feeds.sql").write_text(dump_of(project.folder / "feeds", version))
    files = {name: project.folder / name for name in FEEDS} | {
        "job/feed-items.pickle": project.folder / "feeds/feed-items.pickle"
    }
    encoded = {name: b64encode(path.read_bytes()).decode() for name, path in files.items()}
    (to / "feeds.json").write_text(json.dumps(encoded, indent=0) + "\n")
    (server := RedisServer(project.folder)).start()
    stop_at_a_retry(web, project, "larbin", **server.settings)
    keys = sorted(key for key in server.client.scan_iter() if server.client.ttl(key) == -1)
    dumps = {key.decode(): b64encode(server.client.dump(key)).decode() for key in keys}
    (to / "redis.json").write_text(json.dumps(dumps, indent=0) + "\n")
    server.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
