"""The status server, over real HTTP."""

import json
import re
import signal
import socket
from http.client import HTTPConnection

import pytest

from tests.support.project import wait_until
from tests.support.web import Reply, page

TOKEN = "a-token-for-the-tests"
GUARDED = dict.fromkeys(["/status.json", "/metrics", "/failures", "/blocked", "/why?url=site.localhost"])
GUARDED |= {"/pause": "", "/retry": "", "/deny": '{"pattern": "a"}'}
OWN_SPIDER = """
    import scrapy

    class Own(scrapy.Spider):
        name = "own"

        async def start(self):
            yield scrapy.Request(self.url)

        def parse(self, response):
            print("printed by the spider")
            yield {"url": response.url}
            yield {"again": response.url}
            yield from response.follow_all(css="a")
"""
COUNTING_SPIDER = r"""
    from larbinpack import LarbinSpider

    class Counting(LarbinSpider):
        name = "counting"

        def output_stats(self):
            return {'say "hi" \\ \n': 7, "<b>note</b>": "<i>text</i>"}
"""


class Server:
    """The status server of a crawl that is kept open."""

    def __init__(self, run, token=None):
        self.run, self._token = run, token
        self.port = int(wait_until(lambda: re.search(r"Status page: http://\S+:(\d+)/", run.log))[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    @classmethod
    def of(cls, project, spider="larbin", **values):
        run = project.crawl(spider, LARBIN_STATUS_PORT=0, LARBIN_KEEP_OPEN=True, **values)
        return cls(run, values.get("LARBIN_STATUS_TOKEN"))

    def ask(self, path, body=None, headers=None):
        own = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=40)
        try:
            connection.request(
                "GET" if body is None else "POST", path, body, own if headers is None else headers
            )
            response = connection.getresponse()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, (json.loads if is_json else bytes.decode)(response.read())
        finally:
            connection.close()

    def status(self, when=bool):
        return wait_until(lambda: status if when(status := self.ask("/status.json")[1]) else None)


def rough_site(web):
    """Three pages, a duplicate, a failure, a link out of scope, and a host that asks for a pause."""
    web["site/"] = page("home", "/a", "/copy", "/b", "/missing", web.url(host="other"))
    web["site/a"] = web["site/copy"] = page("a", text="x" * 5000)
    web["site/b"] = page("<img src=x onerror=alert(1)> \x1b[31m".replace("<", "&lt;"))
    web["busy/"] = Reply(status=429, headers={"Retry-After": 200})
    return f"{web.url()},{web.url(host='busy')}"


def is_settled(status):
    return status["pages"] == 3 and status["failures"] and status["duplicates"] and status["blocked"]


def test_the_figures_as_json_and_as_metrics(project, web):
    project.write("project_spiders.py", COUNTING_SPIDER)
    server = Server.of(project, "counting", seeds=rough_site(web), CLOSESPIDER_ITEMCOUNT=6)
    status = server.status(lambda s: is_settled(s) and round(sum(s["series"]["second"]["pages"])) == 3)
    assert (status["failures"], status["skipped"]) == ({"http_error": 1}, {"out_of_scope": 1})
    assert list(status["queues"]) == ["priority", "priority_wait", "disk", "disk_wait", "failed", "held"]
    assert sum(status["queues"].values()) == 1 and status["done"] == 0.5
    assert status["tables"]["urls"]["keys"] >= 6 and status["tables"]["content"]["keys"] == 3
    (blocked,) = status["blocked"]
    assert blocked["host"] == "busy.localhost" and "asked for a pause" in blocked["reason"]
    assert 100 < blocked["due"] - status["now"] <= 200
    assert status["sizes"]["counts"][:3] == [2, 0, 1]
    assert [round(sum(status["series"][step]["pages"])) for step in ("minute", "hour")] == [3, 3]
    assert {(r["url"], r["outcome"]) for r in status["recent"]} >= {
        (web.url(), 200),
        (web.url("/missing"), "http_error"),
    }

    lines = server.ask("/metrics")[1].splitlines()
    sample = r'larbin_\w+(\{\w+="([^"\\]|\\[\\"n])*"\})? [\d.e+-]+'
    assert [line for line in lines if not re.fullmatch(rf"# (HELP|TYPE) larbin_\w+ .+|{sample}", line)] == []
    assert {
        "larbin_pages_total 3",
        'larbin_failures_total{reason="http_error"} 1',
        'larbin_page_size_bytes_bucket{le="+Inf"} 3',
        r'larbin_output{name="say \"hi\" \\ \\n"} 7',
    } <= set(lines)


def test_live_input(project, web):
    web.otherwise = lambda hit: page(hit.path)
    server = Server.of(project, JOBDIR="job")
    assert server.status()["state"] == "idle"
    lines = f"{web.url('/1')}\r\n\n" + json.dumps({"url": web.url("/2"), "tag": "own", "depth": 4})
    assert server.ask("/urls?tag=all", lines) == (200, {"queued": 2, "seen": 0})
    server.status(lambda status: status["pages"] == 2)
    assert server.ask("/urls", json.dumps([web.url("/1")])) == (200, {"queued": 0, "seen": 1})
    assert server.ask("/urls?force=true", web.url("/1")) == (200, {"queued": 1, "seen": 0})
    server.status(lambda status: status["duplicates"] == 1)

    good = web.url("/never")
    for path, body, code, words in [
        ("/urls", f"{good}\nftp://user:hush@site.localhost/", 400, "entry 2"),
        ("/urls", json.dumps({"url": good, "priority": "high"}), 400, "priority"),
        ("/urls", f'{good}\n{{"url": ', 400, "entry 2"),
        ("/urls", "[null]", 400, "entry 1"),
        ("/urls", "[" * 1000 + "]" * 1000, 400, "entry 1"),
        ("/retry", "[" * 1000 + "]" * 1000, 400, "JSON object"),
        ("/retry", '{"reasons": "timeout"}', 400, "reason or status"),
        ("/deny", "{}", 400, "every URL"),
        ("/why?url=ftp://site.localhost/", None, 400, "not an http(s) URL"),
        ("/failures?limit=0", None, 400, "limit"),
        ("/urls", b"\xff\xfe", 400, "entry 1"),
        ("/urls", "", 400, "no URL"),
        ("/urls", good + "x" * 9000, 400, "entry 1"),
        ("/urls?prioity=1", good, 400, "priority="),
        ("/urls", f"{good}\n" * 10_001, 413, "10,000 URLs"),
        ("/urls", good + " " * (1 << 20), 413, "bytes"),
    ]:
        status, answer = server.ask(path, body)
        assert status == code and words in answer["error"] and "hush" not in answer["error"], answer

    # What was answered is stored, with its priority, though a pause keeps it from being fetched.
    server.ask("/pause", "")
    assert server.status()["state"] == "paused"
    server.ask("/urls", web.url("/late"))
    server.ask("/urls?priority=1", web.url("/urgent"))
    server.run.kill()
    assert web.asked() == ["/1", "/2", "/1"] and "Traceback" not in server.run.log
    project.scrapy("larbin", "resume", JOBDIR="job").wait()
    project.crawl(JOBDIR="job").wait()
    assert web.asked()[3:] == ["/urgent", "/late"]
    assert [(item["tag"], item["depth"]) for item in project.items()[:2]] == [("all", 0), ("own", 4)]


def test_other_sites_can_neither_read_nor_steer(project, web):
    server = Server.of(project)
    for headers in [
        {"Host": f"rebound.example:{server.port}"},
        {"Host": "127.0.0.1.example"},
        {"Host": "[broken"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        for path, body in [*GUARDED.items(), ("/urls", web.url())]:
            assert server.ask(path, body, headers)[0] == 403, (path, headers)
    assert server.ask("/pause")[0] == 405
    own = {"Host": f"localhost:{server.port}", "Origin": f"http://localhost:{server.port}"}
    code, status = server.ask("/status.json", headers=own)
    assert (code, status["state"], web.hits) == (200, "idle", [])


def test_a_token_is_asked_for_and_never_logged(project, web):
    server = Server.of(project, LARBIN_STATUS_TOKEN=TOKEN, LOG_LEVEL="DEBUG")
    for given in ["", f"Bearer {TOKEN}x", "Bearer é", f"Basic {TOKEN}"]:
        for path, body in [*GUARDED.items(), ("/urls", web.url())]:
            assert server.ask(path, body, {"Authorization": given})[0] == 401
    assert (
        server.ask("/status.json", headers={"Authorization": f"Bearer {TOKEN}", "Host": "crawler"})[0] == 200
    )
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert server.ask("/pause", "")[0] == 200
    server.run.process.send_signal(signal.SIGINT)
    assert TOKEN not in server.run.wait().log and "nanobind" not in server.run.log


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"LARBIN_STATUS_HOST": "0.0.0.0"}, "needs a LARBIN_STATUS_TOKEN"),
        ({"LARBIN_STATUS_TOKEN": "short"}, "16 or more"),
        ({}, "already in use"),
    ],
)
def test_a_server_that_cannot_be_had_stops_the_start(project, web, settings, words):
    project.crawl(seeds=web.url(), LARBIN_STATUS_PORT=web.port, **settings).refused(words)
    assert not web.hits


@pytest.mark.parametrize("process", [{"FORCE_CRAWLER_PROCESS": True}, {"TWISTED_REACTOR_ENABLED": False}])
def test_a_projects_own_spider_is_shown_but_takes_no_urls(project, web, process):
    project.write("project_spiders.py", OWN_SPIDER)
    urls = web.tree(3)
    server = Server.of(project, "own", url=web.url(), **process)
    status = server.status(lambda status: status["items"] == 6)
    assert status["pages"] == 3 and {row["url"] for row in status["recent"]} == urls
    code, answer = server.ask("/urls", web.url("/x"))
    assert code == 409 and "only the larbin spider" in answer["error"]


def test_one_page_shows_and_pauses_every_worker(project, web, redis_server):
    web.otherwise = lambda hit: page(hit.host)
    server = Server.of(project, out="1.jsonl", **redis_server.settings)
    other = project.crawl(out="2.jsonl", LARBIN_KEEP_OPEN=True, **redis_server.settings)

    def states(status):
        return [worker["state"] for worker in status["workers"]]

    server.status(lambda status: states(status) == ["idle", "idle"])
    server.ask("/pause", "")
    server.status(lambda status: states(status) == ["paused", "paused"])
    server.ask("/urls", "\n".join(web.url(host=f"h{n}") for n in range(40)))
    server.status(lambda status: sum(status["queues"].values()) == 40)
    assert not web.hits
    server.ask("/resume", "")
    status = server.status(lambda status: status["pages"] == 40)
    assert all(worker["pages"] for worker in status["workers"])

    other.process.send_signal(signal.SIGINT)
    assert server.status(lambda status: "ended" in states(status))["pages"] == 40
    redis_server.kill()
    assert "cannot reach Redis" in server.status(lambda status: status["state"] == "stalled")["detail"]
