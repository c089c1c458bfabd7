"""The spiders in spiders/, run as their docstrings say."""

import shutil

import pytest

from tests.e2e.test_outputs import story
from tests.support.project import ROOT
from tests.support.web import page

pytest_plugins = ["tests.support.databases"]


@pytest.fixture(autouse=True)
def examples(project):
    shutil.copytree(ROOT / "spiders", project.folder / "spiders")
    project.configure('SPIDER_MODULES = ["spiders"]')


def test_hooks(project, web):
    web["/"] = page("home", "/bare", "/dead", "/bare/print", head="<meta name=description content=Tea>")
    web["/bare"] = page("bare")
    log = project.crawl("descriptions", out="undescribed.csv", seeds=web.url()).wait().log
    assert project.items("undescribed.csv") == [{"url": web.url("/bare"), "title": "bare"}]
    assert f"{web.url()} links to {web.url('/dead')}: status 404" in log
    assert "'pages': 2" in log and "'dead': 1" in log and "/bare/print" not in web.asked()


def test_catalogue(project, web, opensearch, name):
    web["/"] = "<p class=product><a href=/green>Green</a></p><a rel=next href=/?page=2>Next</a>"
    web["/?page=2"] = "<p class=product><a href=/black>Black</a></p><a href=/about>About</a>"
    web["/green"], web["/black"] = "<h1>Green</h1><p class=price>€ 4.50", "<h1>Black</h1>"
    project.crawl("catalogue", out=None, url=web.url(), **opensearch.settings(name)).wait()
    assert opensearch.documents(name) == {
        web.url("/green"): {"url": web.url("/green"), "name": "Green", "price": 4.5},
        web.url("/black"): {"url": web.url("/black"), "name": "Black", "price": None},
    }


def test_news(project, web, mongo, name):
    first, again, second = "/news/2020/05/01/tea", "/news/2020/05/01/tea?amp", "/news/2021/06/09/rain"
    web["/"] = page("home", "/news/", "/shop/")
    web["/news/"] = page("news", first, again, second)
    for path, number in ((first, 1), (again, 1), (second, 2)):
        web[path] = story(number, "abcdefgh", " ", f"Read at {path}")
    project.crawl("news", out=None, seeds=web.url(), **mongo.settings(name)).wait()
    documents = mongo.documents(name, "news")
    assert {url: (d["title"], d["published"]) for url, d in documents.items()} == {
        web.url(first): ("Story 1", "2020-05-01"),
        web.url(second): ("Story 2", "2021-06-09"),
    }
    assert f"Read at {first}" in documents[web.url(first)]["text"] and "/shop/" not in web.asked()
