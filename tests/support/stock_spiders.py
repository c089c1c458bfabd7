"""Spiders that know nothing of larbinpack. test_drop_in.py runs them with and without it."""

import hashlib

import scrapy
from scrapy.http import JsonRequest
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider


class Base(scrapy.Spider):
    def url(self, path, host="site"):
        return f"http://{host}.localhost:{self.port}{path}"

    async def start(self):
        yield scrapy.Request(self.url("/"), dont_filter=True)

    def echo(self, response, **arguments):
        yield {"url": response.url, "text": response.text, "status": response.status, **arguments}


class Tree(Base):
    """Errbacks, cb_kwargs, meta, priorities, dont_filter, redirects, retries and allowed_domains."""

    name = "tree"
    allowed_domains = ["site.localhost"]

    def parse(self, response, trail=()):
        yield {"url": response.url, "trail": trail, "depth": response.meta.get("depth")}
        for link in response.css("a::attr(href)").getall():
            trail_on = {"trail": (*trail, link)}
            yield response.follow(link, errback=self.failed, cb_kwargs=trail_on, priority=len(link) - 3)
        if not trail:
            for _ in range(2):
                yield response.follow("/echo", self.echo, dont_filter=True)
            for path in ("/missing", "/error", "/moved", "/loop", "/reset", self.url("/", "offsite")):
                yield response.follow(path, self.echo, errback=self.failed)

    def failed(self, failure):
        yield {"failed": failure.request.url, "type": failure.type.__name__}


class Rules(CrawlSpider, Base):
    name = "rules"
    rules = [Rule(LinkExtractor(allow=r"/\d+$", deny="/2$"), "found", follow=True)]

    def found(self, response):
        yield {"url": response.url, "text": response.meta["link_text"]}


class Sitemap(SitemapSpider):
    name = "sitemap"

    def __init__(self, port):
        self.sitemap_urls = [f"http://site.localhost:{port}/robots.txt"]
        super().__init__()

    def parse(self, response):
        yield {"url": response.url}


class Login(Base):
    """POST, cookies, and the very objects and lambdas that were put in a request."""

    name = "login"

    def parse(self, response):
        shared = []
        for name in ("ann", "bob"):
            meta = {"cookiejar": name, "shared": shared}
            form = {"Content-Type": "application/x-www-form-urlencoded"}
            yield scrapy.Request(
                self.url("/login"),
                lambda r: {"text": r.text, "same": r.meta["shared"] is shared},
                "POST",
                form,
                f"name={name}",
                meta=meta,
            )
        yield JsonRequest(self.url("/echo"), self.echo, data={"a": "é"})
        yield JsonRequest(self.url("/echo"), self.echo, data={"a": "é"})


class Extras(Base):
    """Awaited requests, meta["delay"], download_slot, a proxy, other schemes and the files pipeline."""

    name = "extras"
    custom_settings = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}

    async def parse(self, response):
        inner = await self.crawler.engine.download_async(scrapy.Request(self.url("/echo?awaited")))
        yield {"awaited": inner.text, "ip": str(inner.ip_address), "type": type(inner).__name__}
        yield response.follow("/echo?late", self.echo, meta={"delay": 1})
        yield response.follow("/echo?slot", self.echo, meta={"download_slot": "own slot"})
        yield scrapy.Request("http://far.invalid/echo", self.echo, meta={"proxy": f"127.0.0.1:{self.port}"})
        yield scrapy.Request("data:,hello", self.echo)
        takes_passwords = "UriUserInfo" in str(self.settings.getdict("DOWNLOADER_MIDDLEWARES_BASE"))
        user = "me:pw@" if takes_passwords else ""
        yield scrapy.Request(self.url("/echo?user").replace("//", f"//{user}"), self.echo)
        yield {"file_urls": [self.url("/1"), self.url("/2")]}


class ByPath:
    def fingerprint(self, request):
        return hashlib.sha1(request.url.partition("?")[0].encode()).digest()[:8]


class Fingerprinted(Base):
    name = "fingerprinted"
    custom_settings = {"REQUEST_FINGERPRINTER_CLASS": ByPath}

    def parse(self, response):
        """
        @url data:text/html,<p>
        @returns requests 3 3
        """
        for path in ("/echo?a", "/echo?b", "/2"):
            yield scrapy.Request(self.url(path) if hasattr(self, "port") else f"data:,{path}", self.path)

    def path(self, response):
        yield {"path": response.url.partition("?")[0]}
