"""A crawl that says it is finished has every page."""

import random
import time

import pytest

from tests.support.project import wait_until
from tests.support.web import Reply, Web, moved, page

HOOKS = """
from larbinpack import LarbinSpider

class Shop(LarbinSpider):
    name, fields = "shop", "url,title"
    def loaded(self, page):
        if page.title.startswith("Product"):
            return {"title": page.title, "price": page.response.css("b::text").get()}

class Broken(LarbinSpider):
    name = "broken"
    def loaded(self, page):
        return 1 / int(self.divisor) and None
"""


@pytest.mark.parametrize("store", ["sqlite", pytest.param("redis", marks=pytest.mark.slow)])
def test_kills_outages_and_restarts_in_any_order(project, request, store):
    rng, webs = random.Random(store), [Web(address=f"127.0.0.{n}") for n in range(20, 27)]
    job = request.getfixturevalue("redis_server").settings if store == "redis" else {"JOBDIR": "job"}
    for web in webs:
        web.tree(30, host=web.address)
    origins = [f"http://{web.address}:{web.port}" for web in webs]
    values = {
        "seeds": ",".join(origins),
        "fields": "url",
        "DOWNLOAD_DELAY": 0.2,
        "LARBIN_MAX_WAIT": 60,
        **job,
    }
    run = project.crawl(**values)
    for mishap in rng.sample(["kill", "outage", "restart", "restart", "kill during an outage"], 5):
        until = sum(len(web.hits) for web in webs) + rng.randint(10, 25)
        wait_until(lambda until=until: sum(len(web.hits) for web in webs) >= until)
        down = webs if "outage" in mishap else rng.sample(webs, 2 if mishap == "restart" else 0)
        for web in down:
            web.go_down()
        time.sleep(rng.uniform(1, 2) if down else 0)
        if "kill" in mishap:
            run.kill()
            run = project.crawl(**values)
        for web in down:
            web.come_up()
    assert "The crawl is complete" in run.wait(seconds=120).log
    assert set(project.urls()) == {f"{origin}/{n or ''}" for origin in origins for n in range(30)}
    assert min(gap for web in webs for gap in web.gaps()) >= 0.19
    for web in webs:
        web.stop()


def test_a_feed_after_a_power_cut(project, web):
    urls, values = web.tree(60), {"seeds": web.url(), "JOBDIR": "job", "DOWNLOAD_DELAY": 0.03}
    run, feed = project.crawl(**values), project.folder / "pages.jsonl"
    wait_until(lambda: len(web.hits) > 40)
    run.kill()
    whole = feed.read_bytes()
    for damaged in (whole[:200], whole[:200].ljust(len(whole), b"\0")):
        feed.write_bytes(damaged)
        project.crawl(**values).refused("pages.jsonl has 200 of the")
    feed.write_bytes(whole + bytes(5000) + b'"half"}\n')
    project.crawl(**values).wait()
    assert sorted(project.urls()) == sorted(urls)


def test_outputs_are_synced_before_each_commit(project, web):
    project.configure(
        """
        import os
        from larbinpack.stores.sqlite import SqliteStore
        fsync, commit, synced = os.fsync, SqliteStore.commit, []
        os.fsync = lambda fd: (synced.append(os.fstat(fd).st_ino), fsync(fd))
        def checking(store, batch):
            if any(changes.removed for changes in batch.shards.values()):
                print("synced first:", os.stat("pages.jsonl").st_ino in synced, flush=True)
                synced.clear()
            commit(store, batch)
        SqliteStore.commit = checking
        """
    )
    web.tree(20)
    log = project.crawl(seeds=web.url(), JOBDIR="job", DOWNLOAD_DELAY=0.08, LARBIN_SITEMAPS=False).wait().log
    assert log.count("synced first: True") >= 2 and "synced first: False" not in log


def test_a_hook_that_fails_on_every_page_exits_with_1_and_loses_nothing(project, web):
    project.write("project_spiders.py", HOOKS)
    urls, values = web.tree(3), {"seeds": web.url(), "JOBDIR": "job"}
    assert "failed on every page" in project.crawl("broken", divisor=0, **values).wait(code=1).log
    project.crawl("broken", divisor=1, **values).wait()
    assert set(project.urls()) == urls


def test_a_hooks_items_keep_their_columns_and_get_the_duplicate_test_and_change(project, web):
    project.write("project_spiders.py", HOOKS)
    web["/"] = page("Home", "/a", "/a?from=top", "/b")
    web["/a"] = web["/a?from=top"] = page("Product a", text="<b>9.99</b>")
    web["/b"] = page("Product b", text="<b>5</b>")
    project.crawl("shop", seeds=web.url(), out="shop.csv", JOBDIR="one").wait()
    assert project.items("shop.csv") == [
        {"url": web.url(), "title": "Home", "price": ""},
        {"url": "", "title": "Product a", "price": "9.99"},
        {"url": "", "title": "Product b", "price": "5"},
    ]
    web["/b"] = page("Product b", text="<b>6</b>")
    project.crawl("shop", seeds=web.url(), since="one", JOBDIR="two").wait()
    assert project.items() == [{"title": "Product b", "price": "6", "change": "changed"}]


def test_a_field_that_is_added_on_resume_gets_a_column(project, web):
    web.tree(3)
    values = {"seeds": web.url(), "out": "pages.csv", "JOBDIR": "job"}
    project.crawl(fields="url", max_pages=1, **values).wait()
    assert "LARBIN_FIELDS adds title" in project.crawl(fields="url,title", **values).wait().log
    assert [row["title"] for row in project.items("pages.csv")] == ["", "site 1", "site 2"]


def test_a_refresh_goes_by_what_is_written(project, web):
    def post(title="Post", head="", host="a", key="0a1b2c3d4e5f", nonce="1", link="/next?page=1"):
        prose = "<p>The workshop repairs barometers and sextants, and has done so for a century.</p>" * 3
        picture = f'<p>By <img alt="Ann" src="http://{host}.avatars.test/ann.png?expires=17{nonce * 8}"></p>'
        links = f'<p>Get <a href="http://files.test/a?key={key}">it</a> or <a href="http://x.test{link}">more</a>.</p>'
        return (
            f"{head}<title>{title}</title><script nonce={nonce}></script><main>{prose}{picture}{links}</main>"
        )

    names = ["steady", "retitled", "hidden", "relinked", "moved"]
    web["/"], web["/file"] = (
        page("Home", *names, "copy", "file"),
        Reply(b"one", headers={"Content-Type": "a/b"}),
    )
    for name in names:
        web[f"/{name}"] = post(name)
    web["/copy"] = post("steady", nonce="1", head="<!-- other markup -->")
    values = {"seeds": web.url(), "fields": "url,title,noindex,markdown", "LARBIN_SPECIFIC": '{"a/b": ".b"}'}
    project.crawl(out="first.jsonl", JOBDIR="one", **values).wait()
    assert len(project.urls("first.jsonl")) == 7 and web.url("/copy") not in project.urls("first.jsonl")

    web["/steady"] = web["/copy"] = post("steady", host="b", key="9z8y7x6w5v4u", nonce="2")
    web["/retitled"], web["/hidden"] = post("new"), post("hidden", '<meta name="robots" content="noindex">')
    web["/relinked"], web["/moved"] = post("relinked", link="/next?page=2"), moved("/steady", 301)
    web["/file"] = Reply(b"two", headers={"Content-Type": "a/b"})
    project.crawl(since="one", JOBDIR="two", **values).wait()
    changes = {item["url"].rpartition("/")[2]: (item["change"], item["moved_to"]) for item in project.items()}
    assert changes == {
        **dict.fromkeys(["retitled", "relinked", "file"], ("changed", None)),
        "hidden": ("gone", None),
        "moved": ("gone", web.url("/steady")),
    }


def test_a_page_that_brings_the_process_down_is_found_out_on_resume(project, web):
    # As a parser's crash would. The readers are other programs, so there the page is an ordinary one.
    project.configure(
        """
        import os
        from larbinpack.extract import markup
        scan = markup.scan
        markup.scan = lambda url, *rest: os.kill(os.getpid(), 11) if url.endswith("/2") else scan(url, *rest)
        """
    )
    urls, values = web.tree(7), {"seeds": web.url(), "JOBDIR": "job", "DOWNLOAD_DELAY": 0.3}
    project.crawl(**values).wait(code=-11)
    project.crawl(**values).wait()
    assert set(project.urls()) == urls
