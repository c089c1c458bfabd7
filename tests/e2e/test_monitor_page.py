"""The status page, in headless Chromium."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

from tests.e2e.test_monitor_server import COUNTING_SPIDER, TOKEN, Server, is_settled, rough_site
from tests.support.project import ENVIRONMENT, wait_until
from tests.support.servers import require
from tests.support.web import free_port, page

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    "--window-size=1280,1000",
    *["--no-sandbox"] * (os.geteuid() == 0),
]


class Browser:
    """As much of WebDriver as these tests need."""

    def __init__(self, port, program):
        self._port, self._session = port, ""
        wait_until(self._is_ready)
        wanted = {"goog:chromeOptions": {"binary": program, "args": FLAGS}}
        self._session = (
            "/session/" + self.call("/session", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        )

    def _is_ready(self):
        try:
            return self.call("/status", method="GET")["ready"]
        except ConnectionError:
            return False

    def call(self, path, body=None, method="POST"):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request(
                method, self._session + path, json.dumps(body or {}) if method == "POST" else None
            )
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value
        return value

    def run(self, script, *arguments):
        return self.call("/execute/sync", {"script": script, "args": arguments})

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0]).innerText", selector)

    def shows(self, selector, words):
        return wait_until(lambda: words in self.text(selector))

    def act(self, selector, action, **body):
        (element,) = self.call("/element", {"using": "css selector", "value": selector}).values()
        self.call(f"/element/{element}/{action}", body)


@contextmanager
def chromium():
    program, driver = (require(shutil.which(name), name) for name in ("chromium", "chromedriver"))
    port = free_port()
    with subprocess.Popen([driver, f"--port={port}"], env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
        try:
            browser = Browser(port, program)
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            process.kill()


@pytest.fixture
def browser():
    with chromium() as opened:
        yield opened


def test_the_page_shows_the_crawl_and_steers_it(project, web, browser):
    project.write("project_spiders.py", COUNTING_SPIDER)
    server = Server.of(project, "counting", seeds=rough_site(web))
    server.status(is_settled)
    browser.call("/url", {"url": server.url})
    browser.shows("#tiles", "Pages\n3")
    assert "http_error" in browser.text("#failures") and "disk_wait" in browser.text("#queues")
    assert "busy.localhost" in browser.text("#blocked") and "Retry-After" in browser.text("#blocked")
    wait_until(lambda: browser.run("return document.querySelector('#pages-chart path').getBBox().height"))
    browser.act("#step option[value=hour]", "click")
    assert browser.text("#pages-peak").endswith("per hour")

    assert "<img src=x onerror=alert(1)>" in browser.text("#recent") and "<i>text</i>" in browser.text("#own")
    assert browser.run("return document.querySelectorAll('table :is(img, b, i, a)').length") == 0
    loaded = browser.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(url.startswith(server.url) for url in loaded)
    assert browser.call("/se/log", {"type": "browser"}) == []

    web["site/new"] = page("added by hand")
    browser.act("#pause", "click")
    browser.shows("#state", "paused")
    browser.act("#add [name=url]", "value", text=web.url("/new"))
    browser.act("#add button", "click")
    browser.shows("#added", "Queued")
    assert "/new" not in web.asked()
    browser.act("#pause", "click")
    browser.shows("#recent", "added by hand")
    server.run.kill()
    browser.shows("#state", "no answer")


def test_the_page_asks_for_the_token(project, browser):
    browser.call("/url", {"url": Server.of(project, LARBIN_STATUS_TOKEN=TOKEN).url})
    browser.shows("#state", "a token is needed")
    browser.act("#token", "value", text=TOKEN)
    browser.act("#login button", "click")
    browser.shows("#state", "waiting for input")


def test_another_page_in_the_browser_can_do_nothing(project, web, browser):
    server = Server.of(project)
    web["/"] = page("elsewhere")
    browser.call("/url", {"url": f"http://127.0.0.1:{web.port}/"})
    script = """
        const [server, url] = arguments, post = {method: "POST", mode: "no-cors", body: url};
        return Promise.allSettled([
            fetch(server + "status.json"), fetch(server + "urls", post), fetch(server + "pause", post),
        ]).then(results => results[0].status);
    """
    assert browser.run(script, server.url, web.url("/pushed")) == "rejected"
    web["site/own"] = page("own")
    server.ask("/urls", web.url("/own"))
    server.status(lambda status: status["pages"] == 1)
    assert web.asked("site") == ["/own"]
