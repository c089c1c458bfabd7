"""The status page, in headless Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

from tests.e2e.test_monitor_server import COUNTING_SPIDER, TOKEN, Server, is_settled, rough_site
from tests.support.project import ENVIRONMENT, ROOT, wait_until
from tests.support.servers import require
from tests.support.web import Reply, free_port, page

ADDRESS = os.environ.get("STATUS_TEST_ADDRESS", "127.0.0.1")
FLAGS = f"""
    --headless --disable-gpu --disable-quic --no-first-run --disable-sync --disable-background-networking
    --disable-component-update --disable-dev-shm-usage --no-proxy-server --window-size=1280,1000
    {"--no-sandbox" if os.geteuid() == 0 else ""}
""".split()
FLAGS.append(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE {ADDRESS}")
TAB, ENTER = "\ue004", "\ue007"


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

    def press(self, keys):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": presses}]})

    def tab_to(self, selector):
        for _ in range(60):
            self.press(TAB)
            if self.run("return document.activeElement.matches(arguments[0])", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    def double_click(self, selector):
        """Slowly enough for the page to be redrawn in between."""
        element = self.call("/element", {"using": "css selector", "value": selector})
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        moves = [
            {"type": "pointerMove", "origin": element, "x": 0, "y": 0},
            *click,
            {"type": "pause", "duration": 250},
        ]
        self.call("/actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": moves + click}]})

    def narrow_to(self, width):
        screen = {"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": True}
        self.call("/goog/cdp/execute", {"cmd": "Emulation.setDeviceMetricsOverride", "params": screen})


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


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.mark.slow
def test_the_page_shows_the_crawl_and_steers_it(project, web, browser):
    project.write("project_spiders.py", COUNTING_SPIDER)
    server = Server.of(project, "counting", seeds=rough_site(web))
    server.status(is_settled)
    browser.call("/url", {"url": server.url})
    browser.shows("#tiles", "Pages\n3")
    assert "http_error" in browser.text("#failures") and "disk_wait" in browser.text("#queues")
    assert "busy.localhost" in browser.text("#blocked") and "asked for a pause" in browser.text("#blocked")
    wait_until(lambda: browser.run("return document.querySelector('#pages-chart path').getBBox().height"))
    browser.act("#step option[value=hour]", "click")
    assert browser.text("#pages-peak").endswith("per hour")

    assert "<img src=x onerror=alert(1)>" in browser.text("#recent") and "<i>text</i>" in browser.text("#own")
    assert browser.run("return document.querySelectorAll('table :is(img, b, i, a)').length") == 0
    loaded = browser.run("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(url.startswith(server.url) for url in loaded)
    assert browser.call("/se/log", {"type": "browser"}) == []

    web["site/new"] = page("added by hand")
    browser.double_click("#pause")
    browser.shows("#state", "paused")
    browser.act("#add [name=url]", "value", text=web.url("/new"))
    browser.double_click("#add button")
    browser.shows("#add output", "Queued")
    assert "/new" not in web.asked()
    browser.act("#pause", "click")
    browser.shows("#recent", "added by hand")

    browser.run("getSelection().selectAllChildren(document.querySelector('#recent'))")
    server.run.process.send_signal(signal.SIGSTOP)
    browser.shows("#state", "stalled: no answer")
    assert re.fullmatch(r"last heard [3-9]s ago", browser.text("#heard"))
    server.run.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "no answer" not in browser.text("#state"))
    assert "added by hand" in browser.run("return String(getSelection())")
    server.run.process.send_signal(signal.SIGINT)
    browser.shows("#state", "ended, not complete")
    assert "1 URL left" in browser.text("#detail")


def test_a_failing_crawl_is_mended_on_a_phone_with_the_keyboard(project, web, browser):
    missing = [f"/a-rather-long-name-for-a-page-that-is-missing/number-{n}" for n in range(25)]
    web["site/"] = page("home \U0001f469\u200d\U0001f4bb", *missing)
    for n in range(12):
        web[f"busy{n}/"] = Reply(status=429, headers={"Retry-After": 500 + n})
    server = Server.of(project, seeds=web.url())
    browser.narrow_to(390)
    browser.call("/url", {"url": server.url})
    browser.shows("#state", "mostly failing")
    browser.shows("#tiles", "Failures\n25")

    browser.tab_to("summary")
    browser.press(ENTER)
    browser.shows("details", "The first 20")
    browser.tab_to(".more")
    browser.press(ENTER)
    wait_until(lambda: browser.text("details table").count("is-missing") == 25)
    assert re.search(rf"{web.url(missing[0])}\s+404\s+{web.url()}\s", browser.text("details table"))
    assert browser.run("return [innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    is_cut = "return [...document.querySelectorAll('td')].some(td => td.scrollWidth > td.clientWidth + 1)"
    assert not browser.run(is_cut)

    browser.tab_to("#why-url")
    browser.press(web.url(missing[3]) + ENTER)
    browser.shows("#why output", f"failed: http_error: status 404\nfound on {web.url()}")
    web.otherwise = lambda hit: page(hit.path + " \U0001f469\u200d\U0001f4bb")
    browser.tab_to("details form button")
    browser.press(ENTER)
    browser.shows("details output", "Queued 25 URLs again")
    browser.shows("#tiles", "Pages\n26")
    assert "Failures\n0" in browser.text("#tiles") and "\u200d" in browser.text("#recent")
    assert browser.run("return document.activeElement.textContent") == "Retry these"
    browser.shows("#state", "idle")

    server.ask("/urls", "\n".join(web.url(host=f"busy{n}") for n in range(12)))
    browser.shows("#detail", "every host that has work is blocked")
    assert browser.text("#state") == "stalled" and "busy0." not in browser.text("#blocked")
    browser.shows("#more-blocked", "and 2 more")
    browser.tab_to("#find input")
    browser.press("busy0" + ENTER)
    browser.shows("#found", "busy0.localhost")
    browser.tab_to("#deny-pattern")
    browser.press("//busy(" + ENTER)
    browser.shows("#deny output", "not a regular expression")
    browser.press("1)" + ENTER)
    browser.shows("#deny output", "matches 3 of 12 queued URLs, and a seed")
    browser.press(ENTER)
    browser.shows("#deny output", "Dropped 3 queued URLs")
    browser.narrow_to(0)


def test_errors_behind_a_long_queue_show_at_once_and_a_denial_can_be_undone(project, web, browser):
    paths = [f"/sick/{n}" for n in range(400)]
    web["/"], web["/robots.txt"] = page("Home", *paths), "User-agent: *\nDisallow: /private"
    web.otherwise = Reply(status=500)
    server = Server.of(project, seeds=web.url(), DOWNLOAD_DELAY=0.2, JOBDIR="job")
    browser.call("/url", {"url": server.url})
    browser.shows("#tries", "status 500")
    assert browser.run("return document.querySelector('#state').className") != "good"
    browser.shows("#recent", "it will be tried again")
    browser.shows("#state", "mostly failing")
    browser.act("#why-url", "value", text=web.url(paths[0]) + ENTER)
    browser.shows("#why output", "its last try failed: http_error: status 500")
    browser.act("#add-url", "value", text=web.url("/private") + ENTER)
    browser.shows("#add output", "It will not be fetched")

    browser.act("#deny-pattern", "value", text="/" + ENTER)
    browser.shows("#deny output", "Press Deny again")
    assert not server.status()["denied"]
    browser.press(ENTER)
    browser.shows("#denied", "Undo")
    server.status(lambda status: status["queues"]["held"] >= 399)
    web.otherwise, asked = (lambda hit: page(hit.path)), len(web.hits)
    browser.act("#denied button", "click")
    wait_until(lambda: len(web.hits) > asked + 2 and browser.run("return denied.hidden"))


def test_a_host_that_answers_only_429_stays_among_the_blocked(project, web, browser):
    web["/"] = Reply(status=429, headers={"Retry-After": 2})
    server = Server.of(project, seeds=web.url())
    browser.call("/url", {"url": server.url})
    browser.shows("#blocked", "it asked for a pause")
    assert browser.run("return document.querySelector('#state').className") != "good"
    browser.shows("#blocked", "given up for now: http_error 429")
    assert re.search(r"in \d+s", browser.text("#blocked")) and browser.text("#state") == "stalled"
    browser.act("#find input", "value", text=f"site.localhost:{web.port}" + ENTER)
    browser.shows("#found", "site.localhost")
    server.run.process.send_signal(signal.SIGINT)
    browser.shows("#state", "ended")
    browser.act("summary", "click")
    browser.shows("details table", web.url())


@pytest.mark.slow
def test_the_page_follows_a_job_across_a_restart_to_its_end(project, web, browser):
    web.tree(12)
    job = {"JOBDIR": "job", "LARBIN_STATUS_PORT": free_port(), "seeds": web.url()}
    server = Server(project.crawl(DOWNLOAD_DELAY=1, **job))
    browser.call("/url", {"url": server.url})
    server.status(lambda status: status["pages"])
    browser.shows("#state", "running")
    browser.act("#pause", "click")
    browser.shows("#state", "paused")
    server.run.process.send_signal(signal.SIGINT)
    browser.shows("#state", "ended")
    server.run.wait(code=3)
    asked, second = web.asked(), project.crawl(**job)
    browser.shows("#state", "paused")
    assert web.asked() == asked and f"Pages\n{len(project.items())}" in browser.text("#tiles")
    browser.act("#pause", "click")
    second.wait()
    assert browser.text("#state") == "finished" and "Pages\n12" in browser.text("#tiles")


def test_the_page_asks_for_the_token(project, web, browser):
    web["site/"] = page("home", "/missing")
    server = Server.of(project, seeds=web.url(), LARBIN_STATUS_TOKEN=TOKEN, LARBIN_STATUS_HOST=ADDRESS)
    browser.call("/url", {"url": f"http://{ADDRESS}:{server.port}/"})
    browser.shows("#state", "a token is needed")
    for given, answer in [(f"\u201c{TOKEN}\u201d", "curly quotes"), ("wrong", "not the token"), (TOKEN, "")]:
        browser.act("#token", "clear")
        browser.act("#token", "value", text=given + ENTER)
        browser.shows("#login output", answer)
    browser.shows("#detail", "waiting for input")
    browser.shows("#failures", "http_error")
    browser.act("summary", "click")
    browser.shows("details table", web.url("/missing"))
    browser.act("details form button", "click")
    wait_until(lambda: web.asked().count("/missing") == 2)
    browser.act("#why-url", "value", text=web.url() + ENTER)
    browser.shows("#why output", "fetched")
    browser.act("#deny-pattern", "value", text="/trap/" + ENTER)
    browser.shows("#deny output", "Dropped 0")


@pytest.mark.slow
def test_the_token_works_off_loopback(tmp_path):
    """To a browser, any other address is an insecure origin, where it withholds features and headers."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-ec"]
    setup = "ip link set lo up; ip address add 10.77.0.1/32 dev lo"
    if not shutil.which("unshare") or subprocess.run([*isolated, setup], capture_output=True).returncode:
        pytest.skip("this machine gives no network namespace")
    test = [
        sys.executable,
        "-m",
        "pytest",
        f"--basetemp={tmp_path}/inner",
        f"{__file__}::test_the_page_asks_for_the_token",
    ]
    environment = ENVIRONMENT | {"STATUS_TEST_ADDRESS": "10.77.0.1"}
    done = subprocess.run(
        [*isolated, f'{setup}; exec "$@"', "sh", *test],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "1 passed" in done.stdout, done.stdout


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
