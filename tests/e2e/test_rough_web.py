"""Servers that misbehave."""

import gzip
import resource
import socket
import ssl
import threading
from contextlib import suppress
from email.utils import formatdate

import pytest
import trustme

from tests.support.web import HANG_UP, Reply, Web, free_port, in_turn, moved, page

FAILURES = {"LARBIN_FAILURES": "failed.jsonl"}
RULES = "User-agent: *\nDisallow: /no\n"


def reasons(project):
    return {failure["url"].rpartition("/")[2]: failure["reason"] for failure in project.items("failed.jsonl")}


def seeds(web, *hosts):
    return ",".join(web.url("/", host) for host in hosts)


def test_delays_count_from_the_answer_and_include_robots_txt(project, web):
    web["slow/robots.txt"] = "User-agent: *\nCrawl-delay: 0.6"
    web["/"] = Reply(page("Home", "/moved", "/flaky"), wait=0.3)
    web["/moved"], web["/flaky"] = moved("/there"), Reply(status=500)
    settings = {"DOWNLOAD_DELAY": 0.2, "DOWNLOAD_DELAY_JITTER": 0.5, "RETRY_TIMES": 1}
    project.crawl(seeds=seeds(web, "site", "slow"), LARBIN_SITEMAPS=False, **settings).wait()
    assert len(web.gaps("site")) == 6 and min(web.gaps("site")) >= 0.2 and web.gaps("site")[1] >= 0.5
    assert min(web.gaps("slow")) >= 0.6


def test_hosts_on_one_address_share_a_delay(project, web):
    web["/"] = page("Home")
    project.crawl(seeds=seeds(web, *"abcde"), LARBIN_IP_DELAY=0.2, LARBIN_SITEMAPS=False).wait()
    assert len(web.hits) == 10 and web.hits[-1].time - web.hits[0].time >= 1.7


def test_the_bandwidth_limit(project, web):
    web.tree(8, text="x" * 50_000)
    project.crawl(seeds=web.url(), LARBIN_BANDWIDTH=200_000).wait()
    assert len(project.items()) == 8 and web.hits[-1].time - web.hits[0].time >= 1.3


def test_robots_txt_as_it_is_served(project, web):
    web["/"], web["/yes"], web["/no"] = page("Home", "/yes", "/no"), page("yes"), page("no")
    web["once/robots.txt"] = in_turn(Reply(status=503), RULES)
    web["error/robots.txt"] = Reply(RULES, 403)
    web["endless/robots.txt"] = Reply(RULES + "#" * 100_000 + "\n", drip=0.001)
    web["far/robots.txt"] = web["too-far/r0"] = moved(web.url("/r1", "else"))
    web["too-far/robots.txt"] = moved("/r0")
    for n in range(1, 5):
        web[f"/r{n}"] = moved(f"/r{n + 1}")
    web["/r5"] = RULES
    hosts = ["once", "error", "endless", "far", "too-far"]
    project.crawl(seeds=seeds(web, *hosts)).wait()
    assert [host for host in hosts if "/no" in web.asked(host)] == ["error", "too-far"]
    assert all("/yes" in web.asked(host) for host in hosts)


def test_a_dead_port_does_not_hold_up_its_host(project, web):
    dead = f"http://site.localhost:{free_port()}/dead"
    web["/"], web["/after"] = page("Home", dead, "/after"), page("After")
    project.crawl(seeds=web.url(), scope="web", RETRY_TIMES=1, **FAILURES).wait()
    assert len(project.items()) == 2 and reasons(project) == {"dead": "no_connection"}


def test_retry_after_pauses_one_host(project, web):
    web["/"], web["/a"], web["/b"] = page("Home", "/a", "/b"), page("a"), page("b")
    web["seconds/a"] = in_turn(Reply(status=429, headers={"Retry-After": 2}), page("a"))
    dated = {"Date": formatdate(1000, usegmt=True), "Retry-After": formatdate(1002, usegmt=True)}
    web["date/a"] = in_turn(Reply(status=503, headers=dated), page("a"))
    project.crawl(seeds=seeds(web, "seconds", "date", "fine")).wait()
    assert len(project.items()) == 9
    assert min(web.gaps("seconds")[2], web.gaps("date")[2]) >= 2
    assert [hit.host for hit in web.hits[-4:]].count("fine") == 0


def test_hosts_that_are_set_aside_end_the_crawl_and_are_taken_up_on_resume(project, web):
    web.tree(3)
    web["hour/robots.txt"] = "User-agent: *\nCrawl-delay: 3600"
    web["later/"] = Reply(status=429, headers={"Retry-After": 3600})
    paths = [f"/p{n}" for n in range(40)]
    web["sick/"] = page("Sick", *paths)
    web.otherwise = lambda hit: Reply(status=503 if hit.path in paths else 404)
    values = {"seeds": seeds(web, "site", "hour", "later", "sick"), "LARBIN_SITEMAPS": False, **FAILURES}
    log = project.crawl(JOBDIR="job", **values).wait(code=3).log
    for words in (
        "WARNING: The crawl is not complete: 42 URLs left on hosts that were set aside",
        "hour.localhost: it asked for a Crawl-delay",
        "later.localhost: it asked for a pause",
        "sick.localhost: it has been failing for 3 s (http_error: status 503)",
    ):
        assert words in log
    assert list(reasons(project).values()) == ["http_error"]

    log = project.crawl(out="unstored.jsonl", **values).wait(code=3).log
    assert [failure["reason"] for failure in project.items("failed.jsonl")].count("set_aside") == 41
    assert "not complete: 42 URLs left after temporary failures. With -s JOBDIR" in log

    web.hits.clear()
    web.otherwise = lambda hit: page(hit.path)
    assert "not complete: 2 URLs left" in project.crawl(JOBDIR="job", **values).wait(code=3).log
    assert len(project.items()) == 44 and {hit.host for hit in web.hits} == {"sick"}


def test_redirects(project, web):
    def behind_cookie(name, way):
        return lambda hit: page(name) if f"{name}=1" in (hit.headers["Cookie"] or "") else way

    waiting = []

    def by_way_of_another(hit):
        waiting.append(hit.path)
        return behind_cookie("pass", moved("/set"))(hit) if not hit.headers["Cookie"] else page(hit.path)

    links = [
        "/self",
        "/p1",
        "/p2",
        "/loop",
        "/ping",
        "/pong",
        "/away",
        "/to-no",
        "/retried",
        "/ftp",
        "/plain",
    ]
    web["/"], web["/robots.txt"] = page("Home", *links), RULES
    web["/self"] = behind_cookie("self", moved("/self", Set_Cookie="self=1; Path=/"))
    web["/p1"] = web["/p2"] = by_way_of_another
    web["/set"] = lambda hit: moved(waiting[-1], Set_Cookie="pass=1")
    web["/loop"], web["/ping"], web["/pong"] = moved("/loop"), moved("/pong"), moved("/ping")
    web["/away"], web["/to-no"], web["/ftp"] = (
        moved(web.url("/", "else")),
        moved("/no"),
        moved("ftp://x/"),
    )
    web["/retried"] = in_turn(Reply(status=500), moved("/"))
    web["/plain"] = lambda hit: page(f"cookie {hit.headers['Cookie']}")
    project.crawl(seeds=web.url(), REDIRECT_MAX_TIMES=5, **FAILURES).wait()
    assert [item["title"] for item in project.items()] == ["Home", "self", "/p1", "/p2", "cookie None"]
    assert reasons(project) == {
        "loop": "bad_redirect",
        "pong": "bad_redirect",
        "ftp": "bad_redirect",
        "away": "out_of_scope",
        "no": "forbidden_robots",
    }
    assert web.asked().count("/") == 1 and not web.asked("else")


def test_stuck_responses_end_within_the_limits(project, web):
    web["/silent"], web["/drip"], web["/flood"] = (
        Reply(wait=60),
        Reply(" ", drip=0.05),
        Reply(" " * 100_000, drip=0),
    )
    web["/bomb"] = Reply(gzip.compress(b" " * 50_000_000, 1), headers={"Content-Encoding": "gzip"})
    web["/declared"] = Reply(headers={"Content-Length": 10**10})
    web["/film"] = Reply(" ", headers={"Content-Type": "video/mp4"}, drip=0.05)
    web["/cut"], web["/reset"] = Reply("<p>half", headers={"Content-Length": 999}), Reply(status=HANG_UP)
    web["/zipped"] = Reply(gzip.compress(page("zipped").encode()), headers={"Content-Encoding": "gzip"})
    web["/untyped"] = Reply(page("untyped"), headers={"Content-Type": None})
    web["/"] = page("Home", *web.routes)
    project.crawl(
        seeds=web.url(), DOWNLOAD_TIMEOUT=0.7, DOWNLOAD_MAXSIZE=1_000_000, RETRY_TIMES=0, **FAILURES
    ).wait()
    assert [item["title"] for item in project.items()] == ["Home", "zipped", "untyped"]
    assert reasons(project) == {
        **dict.fromkeys(["silent", "drip"], "timeout"),
        **dict.fromkeys(["flood", "bomb", "declared"], "too_big"),
        **dict.fromkeys(["cut", "reset"], "early_stop"),
        "film": "bad_type",
    }


def test_a_dropped_kept_alive_connection_is_tried_again_after_the_delay(project, web):
    web["/"], web["/dropped"] = page("Home", "/dropped"), in_turn(Reply(status=HANG_UP), page("Dropped"))
    project.crawl(seeds=web.url(), DOWNLOAD_DELAY=0.3, RETRY_TIMES=0).wait()
    assert len(project.items()) == 2 and min(web.gaps()) >= 0.3


def test_a_low_limit_on_open_files_fails_no_url(project, web):
    web["/"] = Reply(page("Home"), wait=0.05)
    project.write("seeds.txt", "\n".join(web.url("/", f"h{n}") for n in range(300)))
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))}
    log = project.crawl(seeds="seeds.txt", RETRY_TIMES=0, popen=limit).wait().log
    assert len(project.items()) == 300 and "exception_count" not in log


@pytest.fixture
def secure(project, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.localhost").configure_cert(context)
    authority.cert_pem.write_to_path(project.folder / "ca.pem")
    project.configure("import os\nos.environ['SSL_CERT_FILE'] = 'ca.pem'")
    server = Web(context)
    yield server
    server.stop()


def test_https_and_a_bad_certificate(project, secure):
    urls = secure.tree(3)
    project.crawl(seeds=f"site.localhost:{secure.port},{secure.url('/wrong', 'other')}", **FAILURES).wait()
    assert set(project.urls()) == urls and reasons(project) == {"wrong": "bad_certificate"}


def test_https_through_a_proxy(project, secure):
    listener, tunnels = socket.create_server(("127.0.0.1", 0)), []

    def pipe(source, sink):
        with sink, suppress(OSError):  # the other direction may close first
            while data := source.recv(65536):
                sink.sendall(data)

    def serve():
        client, _ = listener.accept()
        tunnels.append(client.recv(65536))
        upstream = socket.create_connection(("127.0.0.1", secure.port))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=pipe, args=(upstream, client.dup()), daemon=True).start()
        pipe(client, upstream)

    threading.Thread(target=serve, daemon=True).start()
    proxy = f"http://me:pw@127.0.0.1:{listener.getsockname()[1]}"
    project.configure(f"import os\nos.environ.update(SSL_CERT_FILE='ca.pem', https_proxy='{proxy}')")
    urls = secure.tree(3)
    with listener:
        project.crawl(seeds=secure.url(), DOWNLOAD_TIMEOUT=5, ROBOTSTXT_OBEY=False).wait()
    assert set(project.urls()) == urls
    assert tunnels[0].startswith(b"CONNECT site.localhost") and b"Basic bWU6cHc=" in tunnels[0]
    assert not any(hit.headers["Proxy-Authorization"] for hit in secure.hits)


def test_a_bare_host_waits_for_a_busy_robots_txt(project, secure):
    secure["/robots.txt"] = in_turn(Reply(status=503), "")
    urls = secure.tree(2)
    project.crawl(seeds=f"site.localhost:{secure.port}").wait()
    assert set(project.urls()) == urls
