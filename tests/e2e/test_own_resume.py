"""What a project's own spider needs, beyond its queue, to give the same items after a kill."""

import json
import sys

import pytest

from tests.support.project import Run, wait_until
from tests.support.web import Reply, moved, page

SPIDERS = """
    import scrapy

    class Member(scrapy.Spider):
        name = "member"

        async def start(self):
            meta = {"larbin_every_run": True}
            yield scrapy.Request(self.site + "login", self.form, dont_filter=True, meta=meta)

        def form(self, response):
            yield scrapy.FormRequest(self.site + "session", self.index, formdata={"password": "SECRET"})

        def index(self, response):
            yield from response.follow_all(css="a", callback=self.item)

        def item(self, response):
            yield {"url": response.url}

    class Keeper(scrapy.Spider):
        name, notes = "keeper", {}

        async def start(self):
            yield scrapy.Request(self.site, dont_filter=True)

        def parse(self, response):
            self.notes[response.url] = "seen"
            yield {"url": response.url, "file_urls": response.css("img::attr(src)").getall()}
            yield from response.follow_all(css="a")
"""
SLOW_PIPELINE = """
    import asyncio, os

    class Slow:
        async def process_item(self, item):
            await asyncio.sleep(60 * bool(item["files"] and not os.path.exists("hurry")))
            return item
"""


@pytest.fixture(autouse=True)
def spiders(project):
    project.write("project_spiders.py", SPIDERS)


def test_a_login_is_made_again_before_the_queue_and_is_not_stored(project, web):
    paths = [f"/private/{n}" for n in range(20)]
    web["/login"], web["/session"] = page("Form"), moved("/private/", Set_Cookie="sid=good; Path=/")
    web.otherwise = lambda hit: page(hit.path, *paths) if hit.headers["Cookie"] else Reply(status=403)
    web["/robots.txt"], values = "", {"site": web.url(), "JOBDIR": "job", "DOWNLOAD_DELAY": 0.1}
    run = project.crawl("member", **values)
    wait_until(lambda: "/private/9" in web.asked())
    run.kill()
    assert not any(b"SECRET" in file.read_bytes() for file in (project.folder / "job").iterdir())
    web["/login"] = Reply(status=500)
    assert "which every run needs, has failed" in project.crawl("member", **values).wait(code=1).log
    web["/login"] = page("Form")
    web.hits.clear()
    project.crawl("member", **values).wait()
    assert web.asked()[:3] == ["/login", "/session", "/private/"] and "/private/0" not in web.asked()
    assert set(project.urls()) == set(map(web.url, paths))


def test_after_a_kill_files_are_new_a_timed_feed_is_whole_and_lost_attributes_are_named(project, web):
    web["/"], web["/file"] = page("Home", "/a"), "data"
    web["/a"] = page("A") + f'<img src="{web.url("/file")}">'
    project.write("slow.py", SLOW_PIPELINE)
    project.configure("ITEM_PIPELINES = {'scrapy.pipelines.files.FilesPipeline': 1, 'slow.Slow': 2}")
    values = {
        "site": web.url(),
        "JOBDIR": "job",
        "FILES_STORE": "files",
        "DOWNLOAD_DELAY": 0.7,
        "out": "%(time)s.json",
    }
    run = project.crawl("keeper", **values)
    wait_until(lambda: list(project.folder.glob("files/full/*")))
    run.kill()
    project.write("hurry", "")
    assert (
        "may not be complete: the spider's callbacks had changed self.notes"
        in project.crawl("keeper", **values).wait().log
    )
    (feed,) = project.folder.glob("*.json")
    assert [[file["status"] for file in item["files"]] for item in json.loads(feed.read_text())] == [
        [],
        ["downloaded"],
    ]


def test_a_finished_job_does_not_add_its_start_page_to_a_feed_that_it_replaces(project, web):
    urls = web.tree(3)
    for _ in range(2):
        project.scrapy("crawl", "keeper", f"-asite={web.url()}", "-O", "all.json", JOBDIR="job").wait()
    assert sorted(item["url"] for item in json.loads((project.folder / "all.json").read_text())) == sorted(
        urls
    )


def test_a_finished_job_writes_its_start_page_to_a_feed_that_lacks_it(project, web):
    web["/"] = page("Prices")

    def run_into(name):
        project.scrapy("crawl", "keeper", f"-asite={web.url()}", "-O", name, JOBDIR="job").wait()
        return [json.loads(line)["url"] for line in (project.folder / name).read_text().splitlines()]

    assert run_into("monday.jsonl") == [web.url()]
    assert run_into("tuesday.jsonl") == [web.url()]
    (project.folder / "tuesday.jsonl").unlink()
    assert run_into("tuesday.jsonl") == [web.url()]
    assert run_into("tuesday.jsonl") == [web.url()]


def test_crawlers_in_one_process_share_a_hosts_delay(project, web):
    web.otherwise = page("Any")
    script = f"""
        from scrapy.crawler import AsyncCrawlerProcess
        from scrapy.utils.project import get_project_settings
        process = AsyncCrawlerProcess(get_project_settings().copy_to_dict() | {{"DOWNLOAD_DELAY": 0.2}})
        for _ in range(3):
            process.crawl("keeper", site="{web.url()}")
        process.start()
    """
    project.write("three.py", script)
    Run([sys.executable, "three.py"], project.folder, project.folder / "three.log").wait()
    assert len(web.hits) == 3 and min(web.gaps()) > 0.19
