"""A project's requests through proxies. To a plain HTTP proxy, a request names its whole URL."""

from base64 import b64encode

import pytest

from tests.support.proxies import SITE, Proxies
from tests.support.web import page

SPIDER = """
    import scrapy
    class Proxied(scrapy.Spider):
        name = "proxied"
        proxy = password = None
        async def start(self):
            yield self.request("http://far.invalid/")
        def parse(self, response):
            yield {"url": response.url}
            for href in response.css("a::attr(href)").getall():
                yield self.request(response.urljoin(href))
        def request(self, url):
            headers = {"Proxy-Authorization": self.password} if self.password else {}
            return scrapy.Request(url, headers=headers, meta={"proxy": self.proxy} if self.proxy else {})
"""
PASSWORD = "Basic " + b64encode(b"me:secret").decode()


@pytest.fixture
def proxies(project):
    project.write("project_spiders.py", SPIDER)
    with Proxies(4, pages=20) as started:
        yield started


def rotate(project, urls):
    project.configure(
        f"""
        from itertools import cycle
        class Rotate:
            proxies = cycle({urls})
            def process_request(self, request):
                request.meta["proxy"] = next(self.proxies)
        DOWNLOADER_MIDDLEWARES = {{Rotate: 500}}
        """
    )


@pytest.mark.parametrize("given", ["in its URL", "as a header", "not at all"])
def test_robots_txt_goes_with_the_proxys_password(project, proxies, given):
    proxies.password, proxies.robots = PASSWORD, "User-agent: *\nDisallow: /1"
    url = proxies.urls[0].replace("//", "//me:secret@" if given == "in its URL" else "//")
    password = PASSWORD if given == "as a header" else ""
    project.crawl("proxied", proxy=url, password=password, LARBIN_MAX_WAIT=1).wait(None)
    if given == "not at all":
        assert set(proxies.asked(0)) == {"/robots.txt"}, "a 407 is not a site without rules"
    else:
        assert set(project.urls()) == {SITE + path for path in proxies.paths if not path.startswith("/1")}


def test_a_pause_asked_of_one_proxy_holds_up_no_other(project, proxies):
    proxies.limited = {1, 2}
    rotate(project, proxies.urls)
    project.crawl("proxied").wait()
    assert len(project.urls()) == 21 and len(proxies.asked(1)) == len(proxies.asked(2)) == 1


def test_a_pause_asked_of_the_only_proxy_is_the_sites(project, proxies):
    proxies.limited = {0}
    rotate(project, proxies.urls[:1])
    log = project.crawl("proxied", JOBDIR="job").wait(None).log
    assert proxies.asked(0) == ["/robots.txt", "/"] and "it asked for a pause" in log


def test_all_proxy_and_ranges_in_no_proxy(project, web):
    variables = {"ALL_PROXY": f"127.0.0.1:{web.port}", "no_proxy": "example.test, 127.0.0.0/8"}
    project.configure(f"import os\nos.environ.update({variables})")
    web.otherwise = lambda hit: page(hit.path)
    project.crawl(seeds=f"http://site.test/far,http://127.0.0.1:{web.port}/near").wait()
    assert {"http://site.test/far", "/near"} <= set(web.asked())
