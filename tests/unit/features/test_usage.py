"""What sites say of the use of their pages, and signed requests."""

import json
import re
from base64 import b64decode

import pytest

from larbinpack.errors import JobError
from larbinpack.features.signing import keys
from larbinpack.features.usage import formats
from larbinpack.frontier import robots
from tests.support.core import Crawl
from tests.support.web import Reply, moved, page

TEXT = {"Content-Type": "text/plain"}
TDMREP = "/.well-known/tdmrep.json"


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("train-ai=n, search=y", {"ai-train": False, "search": True}),
        ('later="a, b";x=1, train-ai=n;why=no', {"ai-train": False}),
        ("train-ai=n, train-ai=y", {"ai-train": True}),
        ('train-ai="n", search=no, ai-use=n', {"ai-input": False}),
        ("train-ai=n,", {}),
        ("Train-AI=n", {}),
    ],
)
def test_content_usage(value, said):
    assert formats.content_usage(value) == said


def test_a_line_on_use_changes_no_group_of_rules():
    text = b"User-agent: *\nContent-Signal: ai-train=no\n"
    text += b"User-agent: other\nContent-Signal: search=no\nDisallow: /x"
    rules = robots.parse(text, frozenset({"larbinpack"}))
    assert (rules.signals, rules.forbidding("/x")) == (["ai-train=no"], "/x")


@pytest.fixture
def site(web):
    lines = "User-agent: *\nContent-Signal: search=yes\nContent-Usage: /books/ train-ai=n\nAllow: /\n"
    web["/robots.txt"] = Reply(lines + "User-agent: __usage_ai-training\nDisallow: /films/", headers=TEXT)
    web[TDMREP] = json.dumps([{"location": "/paid/", "tdm-reservation": 1}])
    web["/meta"] = page("Meta", "/behind", head='<meta name="robots" content="noai">')
    web["/header"] = Reply(page("Header"), headers={"Content-Signal": "search=no"})
    web["/paid/free"] = page("Free", head='<meta name="tdm-reservation" content="0">')
    web["/"] = page("Home", "/books/1", "/films/1", "/paid/1", "/paid/free", "/meta", "/header")
    web.otherwise = lambda hit: page(hit.path)
    return web


def test_without_a_purpose_all_is_written_and_counted(site):
    crawl = Crawl(site.url(), fields="title,usage")()
    usage = {each.title: tuple(each.usage.values()) for each in crawl.pages}
    assert (usage["/books/1"], usage["Header"]) == ((True, None, False), (False, None, None))
    assert (len(usage), crawl.stats["larbin/reserving"], TDMREP in site.asked()) == (8, 4, False)


def test_a_purpose_leaves_pages_out_until_it_is_dropped(site, tmp_path):
    crawl = Crawl(site.url(), purpose="ai-train", jobdir=tmp_path)()
    assert set(crawl.urls) == set(map(site.url, ["/", "/paid/free", "/header", "/behind"]))
    assert (crawl.job.summary.skipped, crawl.job.summary.failed) == ({"reserved": 4}, {})
    assert f"{TDMREP} reserves ai-train" in [error.detail for error in crawl.failures]
    assert site.asked().count(TDMREP) == 1 and not {"/books/1", "/films/1"} & set(site.asked())
    assert len(Crawl(site.url(), jobdir=tmp_path)().pages) == 4


def test_no_page_is_written_while_tdmrep_cannot_be_had(site):
    site[TDMREP] = Reply(status=500)
    assert not Crawl(site.url(), purpose="ai-train", retry_times=0)().pages


def test_in_a_refresh_pages_that_have_become_reserved_are_gone_at_once(web, tmp_path):
    urls = web.tree(14)
    Crawl(web.url(), purpose="search", refresh=0, jobdir=tmp_path)()
    web.routes = {
        path: Reply(body, headers={"Content-Usage": "search=n"}) for path, body in web.routes.items()
    }
    crawl = Crawl(web.url(), purpose="search", refresh=0, jobdir=tmp_path)()
    assert (set(crawl.urls), set(crawl.changes.values())) == (urls, {"gone"})


def test_each_request_is_signed_for_its_own_host(web, tmp_path):
    public = keys.create(tmp_path / "key.pem").public_key()
    web["/"], web["other/end"] = moved(web.url("/end", "other")), page("End")
    Crawl(web.url(), signing_key=tmp_path / "key.pem", signature_agent="https://bot.test")()
    assert len(web.hits) == 4
    for hit in web.hits:
        lines = f'"@authority": {hit.headers["Host"]}', '"signature-agent": "https://bot.test"'
        base = "\n".join([*lines, '"@signature-params": ' + hit.headers["Signature-Input"].partition("=")[2]])
        public.verify(b64decode(re.search(":(.*):", hit.headers["Signature"])[1]), base.encode())


@pytest.mark.parametrize(
    ("key", "agent", "words"),
    [
        ("key.pem", None, "set both"),
        ("key.pem", "http://bot.test", "https URL"),
        ("none.pem", "https://bot.test", "cannot read"),
        (
            "-----BEGIN PRIVATE KEY-----secret",
            "https://bot.test",
            "name of its file, and there is no such file$",
        ),
    ],
)
def test_bad_signing_settings_are_refused(key, agent, words):
    with pytest.raises(JobError, match=words):
        Crawl("http://a.test/", signing_key=key, signature_agent=agent)()
