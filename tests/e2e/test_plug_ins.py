"""Popular plug-ins give the same items with the add-on as without."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.project import ENVIRONMENT, wait_until
from tests.support.proxies import Proxies
from tests.support.web import Reply, free_port, in_turn, page

pytestmark = pytest.mark.slow


def both_ways(project, settings, *, before=lambda: None, **values):
    results = []
    for addon in (False, True):
        before()
        project.configure(settings, addon=addon)
        project.crawl("own", out=f"{addon}.jsonl", **values).wait()
        results.append(sorted(project.items(f"{addon}.jsonl"), key=str))
    assert results[0] == results[1]
    return results[0]


PLAYWRIGHT_SPIDER = """
    import scrapy
    class Own(scrapy.Spider):
        name = "own"
        async def start(self):
            yield self.request(self.url)
        def request(self, url):
            return scrapy.Request(url, meta={"playwright": True, "playwright_include_page": True})
        async def parse(self, response):
            title = await response.meta["playwright_page"].title()
            await response.meta["playwright_page"].close()
            yield {"url": response.url, "title": title}
            for href in response.css("a::attr(href)").getall():
                yield self.request(response.urljoin(href))
"""
PLAYWRIGHT = f"""
    handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
    DOWNLOAD_HANDLERS = dict(http=handler, https=handler)
    PLAYWRIGHT_LAUNCH_OPTIONS = {{"executable_path": {shutil.which("chromium")!r}}}
    PLAYWRIGHT_LAUNCH_OPTIONS["env"] = dict(TMPDIR={tempfile.gettempdir()!r})  # short enough for a socket
"""


def test_scrapy_playwright(project, web):
    def serve(*second_tries):
        web.hits.clear()
        web.tree(5, text="<script>document.title += ' drawn'</script>")
        web["site/1"] = in_turn(Reply("busy", 500), *second_tries, web.routes["site/1"])

    project.write("project_spiders.py", PLAYWRIGHT_SPIDER)
    items = both_ways(project, PLAYWRIGHT, before=serve, url=web.url())
    assert len(items) == 5 and all(item["title"].endswith("drawn") for item in items)

    # The retry holds the browser's page, so it cannot be stored. The kill comes while it is under way.
    serve(Reply(wait=60))
    run = project.crawl("own", url=web.url(), JOBDIR="job")
    wait_until(lambda: web.asked().count("/1") == 2)
    time.sleep(1.5)
    run.kill()
    assert "Keeping such requests in RAM" in run.log
    project.crawl("own", url=web.url(), JOBDIR="job").wait()
    assert {json.dumps(item) for item in project.items()} == set(map(json.dumps, items))


@pytest.mark.parametrize("jobdir", [False, True])
def test_scrapy_poet(project, web, jobdir):
    project.write(
        "project_spiders.py",
        """
        import scrapy, web_poet
        class Titled(web_poet.WebPage):
            @web_poet.field
            def title(self):
                return self.css("title::text").get()
        class Own(scrapy.Spider):
            name = "own"
            async def start(self):
                yield scrapy.Request(self.url, self.read)
            async def read(self, response, titled: Titled, client: web_poet.HttpClient):
                extra = await client.get(response.urljoin("/extra"))
                yield {**await titled.to_item(), "extra": extra.css("title::text").get()}
                for request in response.follow_all(css="a", callback=self.read):
                    yield request
        """,
    )
    web.tree(7)
    web["/extra"], web["site/6"] = page("extra"), page("last", "/1", "/2", "/3")
    settings = """
        import site, sys
        site.addsitedir(f"{sys.prefix}/poet")  # where `make test-slow` installs it
        ADDONS = {**globals().get("ADDONS", {}), "scrapy_poet.Addon": 300}
    """

    def forget():
        shutil.rmtree(project.folder / "job", ignore_errors=True)

    items = both_ways(project, settings, before=forget, url=web.url(), JOBDIR="job" if jobdir else "")
    assert len(items) == 7 and all(item["extra"] == "extra" for item in items)


def test_scrapy_rotating_proxies(project):
    project.write(
        "project_spiders.py",
        """
        import scrapy
        class Own(scrapy.Spider):
            name, start_urls = "own", ["http://far.invalid/"]
            def parse(self, response):
                yield {"url": response.url}
                yield from response.follow_all(css="a")
        """,
    )
    with Proxies(8, pages=60) as proxies:
        proxies.limited = {2, 5}
        settings = f"""
            ROTATING_PROXY_LIST = {proxies.urls}
            DOWNLOADER_MIDDLEWARES = {{
                "rotating_proxies.middlewares.RotatingProxyMiddleware": 610,
                "rotating_proxies.middlewares.BanDetectionMiddleware": 620,
            }}
        """
        proxies.robots = "User-agent: *"  # it takes an empty answer for a ban
        assert len(both_ways(project, settings)) == 61


def test_scrapyd(project, web):
    project.configure('SPIDER_MODULES += ["larbinpack.scrapy_ext.spider"]')
    project.write("scrapyd.conf", f"[scrapyd]\nhttp_port = {(port := free_port())}\npoll_interval = 0.2\n")
    urls, opener = web.tree(3), build_opener(ProxyHandler({}))

    def ask(path, form=None):
        try:
            return json.load(opener.open(f"http://127.0.0.1:{port}/{path}", form and form.encode(), 30))
        except URLError:
            return None

    with (project.folder / "scrapyd.log").open("w") as log:
        command = [sys.executable, "-m", "scrapyd"]
        server = subprocess.Popen(command, cwd=project.folder, env=ENVIRONMENT, stdout=log, stderr=log)
    try:
        wait_until(lambda: ask("daemonstatus.json"))
        feeds = json.dumps({"pages.jsonl": {"format": "jsonl"}})
        answer = ask(
            "schedule.json", f"project=default&spider=larbin&seeds={web.url()}&setting=FEEDS={feeds}"
        )
        assert answer["status"] == "ok", answer
        wait_until(lambda: ask("listjobs.json?project=default")["finished"])
    finally:
        server.terminate()
        server.wait()
    assert set(project.urls()) == urls
