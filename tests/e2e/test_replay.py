"""``scrapy larbin replay`` over what real crawls have stored."""

import sys

import pytest
from fastwarc.warc import ArchiveIterator

from larbinpack import JobError
from larbinpack.outputs.stored import sources_in
from tests.e2e.test_outputs import files_in
from tests.support.databases import PASSWORD
from tests.support.web import Reply, moved, page

pytest_plugins = ["tests.support.databases"]

SPIDERS = """
import scrapy
from larbinpack import LarbinSpider

class Titles(scrapy.Spider):
    name = "titles"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {}, "JOBDIR": "own-job"}

    async def start(self):
        raise AssertionError
        yield

    def parse(self, response):
        yield {"url": response.url, "title": self.prefix + response.css("title::text").get()}
        yield from response.follow_all(css="a")

    async def fetching(self, response):
        self.crawler.engine.crawl(response.follow("/queued"))
        if response.url.endswith("/1"):
            await self.crawler.engine.download_async(response.follow("/awaited"))
        return {"url": response.url}

class Hooked(LarbinSpider):
    name = "hooked"

    def init_output(self):
        self.unit = "bytes"

    async def loaded(self, page):
        yield {"url": page.url, self.unit: len(page.response.body)}
"""


def replay(project, *arguments, **settings):
    return project.scrapy("larbin", "replay", *arguments, "-O", "again.jsonl", **settings)


def by_url(items, without=()):
    assert len(items) == len({item["url"] for item in items})
    return {item["url"]: {k: v for k, v in item.items() if k not in without} for item in items}


@pytest.fixture
def site(project, web):
    project.write("project_spiders.py", SPIDERS)
    web["/"] = page("home", "/1", "/old", "/copy", "/q?a=[b]|c")
    web["/1"] = web["/copy"] = page("one")
    web["/old"], web["/q?a=[b]|c"] = moved("/2"), page("query")
    web["/2"] = Reply(page("绿茶").encode("gbk"), headers={"Content-Type": "text/html; charset=gbk"})
    return web


def test_warc_gives_back_the_same_pages_and_touches_nothing(project, site):
    project.configure('JOBDIR = "job"; LARBIN_WARC_DIR = "warc"; LARBIN_WARC_SIZE = 1500')
    fields = "url,redirects,status,content_type,depth,referrer,seed,tag,title,html,text,links"
    project.crawl(seeds=site.url(), fields=fields).wait()
    before = files_in(project.folder / "job"), files_in(project.folder / "warc"), len(site.hits)
    replay(project, "warc", "warc", f"-afields={fields}").wait()
    assert by_url(project.items("again.jsonl")) == by_url(project.items()) and len(project.items()) == 4
    assert (files_in(project.folder / "job"), files_in(project.folder / "warc"), len(site.hits)) == before


def test_a_projects_spiders_run_over_a_save_folder_with_no_network(project, site):
    project.crawl(seeds=site.url(), LARBIN_SAVE_DIR="save").wait()
    site["/1"] = page("newer")
    project.crawl(seeds=site.url("/1"), scope="seeds", LARBIN_SAVE_DIR="save").wait()
    site.hits.clear()
    project.configure('FEEDS = {"pages.jsonl": {"format": "jsonl", "overwrite": True}}', addon=False)

    replay(project, "save", "--spider", "titles", "--match", "/1?$", "-a", "prefix=the ").wait()
    titles = {item["url"]: item["title"] for item in project.items("again.jsonl")}
    assert titles == {site.url(): "the home", site.url("/1"): "the newer"}

    replay(project, "save", "--spider", "hooked", "--match", "/1").wait()
    assert project.items("again.jsonl") == [{"url": site.url("/1"), "bytes": len(site.routes["/1"])}]

    run = replay(project, "save", "--spider", "titles", "--callback", "fetching").wait(code=1)
    assert "a replay uses no network" in run.log and f"The callback failed on {site.url('/1')}" in run.log
    assert site.url() in project.urls("again.jsonl")
    assert not site.hits and not (project.folder / "own-job").exists() and len(project.items()) == 5


def test_several_mongodbs_into_a_feed_and_an_index(project, site, mongo, opensearch, name):
    for host in ("a", "b"):
        project.crawl(seeds=site.url("/", host), **mongo.settings(name + host)).wait()
    sources = mongo.url(name + "a"), mongo.url(name + "b")
    run = replay(project, *sources, LOG_LEVEL="DEBUG", **opensearch.settings(name)).wait()
    assert by_url(project.items("again.jsonl")) == by_url(project.items()) == opensearch.documents(name)
    assert len(project.items()) == 8 and PASSWORD not in run.log
    replay(project, *sources, "--collection", "other").refused("no page", "larbin")


def test_a_cut_warc_never_gives_part_of_a_page(project, web):
    web.tree(2, text=" ".join(map(str, range(200))))
    project.crawl(seeds=web.url(), LARBIN_WARC_DIR="warc").wait()
    (path,) = (project.folder / "warc").iterdir()
    whole, pages, counts = path.read_bytes(), [web.routes["site/"], web.routes["site/1"]], set()
    for length in range(len(whole), -1, -3):
        (cut := project.folder / "cut.warc.gz.open").write_bytes(whole[:length])
        (source,) = sources_in(str(cut), "")
        texts = [stored.response.text for stored in source(bool)]
        assert texts == pages[: len(texts)], length
        counts.add(len(texts))
    assert counts == {0, 1, 2}

    with path.open("rb") as file:
        last_request = [record.stream_pos for record in ArchiveIterator(file)][-1]
    path.write_bytes(whole[: last_request - 100])
    assert "cannot read all of" in replay(project, "warc").wait(code=1).log
    assert project.urls("again.jsonl") == [web.url()]


@pytest.mark.parametrize("source", ["missing", ".", "scrapy.cfg"])
def test_what_holds_no_pages_is_refused(project, source):
    with pytest.raises(JobError, match="cannot replay"):
        sources_in(str(project.folder / source), "")


def test_reading_an_archive_names_the_extra_that_it_needs(project, monkeypatch):
    project.write("pages.warc", "")
    monkeypatch.setitem(sys.modules, "warcio", None)
    with pytest.raises(JobError, match=r"\[warc\]"):
        sources_in(str(project.folder / "pages.warc"), "")


def test_wrong_arguments_leave_the_feed_alone(project, site):
    project.write("empty.warc", "")
    project.write("again.jsonl", "{}\n")
    cases = {
        "--match=(": "--match",
        "--spider=title": "titles",
        "--callback=prase": "prase",
        "-afeilds=url": "fields",
    }
    for run, word in [(replay(project, "empty.warc", wrong), word) for wrong, word in cases.items()]:
        run.refused(word)
    assert project.items("again.jsonl") == [{}]
