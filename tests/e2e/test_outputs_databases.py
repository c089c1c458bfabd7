"""MongoDB and OpenSearch as outputs of real crawls. Every item is read back."""

import signal
import ssl
import subprocess
import threading
from base64 import b64encode
from itertools import cycle

import pytest
import trustme

from tests.e2e.test_outputs import killed_midway, stat
from tests.support.databases import PASSWORD
from tests.support.project import wait_until
from tests.support.web import Reply, Web, free_port, page

pytestmark = pytest.mark.slow

pytest_plugins = ["tests.support.databases"]

OWN = """
import dataclasses, datetime, decimal, scrapy

@dataclasses.dataclass
class Tea:
    name: str
    size: int
    price: decimal.Decimal
    tags: set

class Own(scrapy.Spider):
    name = "own"

    async def start(self):
        yield {"_id": "first", "day": datetime.date(2020, 5, 1)}
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield Tea("green", 1, decimal.Decimal(self.price), {"b", "a"})
        yield Tea("green", 2, decimal.Decimal(self.price), set())
        yield from ({"note": note} for note in ("one", "two"))
        yield {"note": "half a character: \\ud800"}
"""


def test_a_kill_loses_nothing_and_repeats_nothing(project, web, database, name):
    urls = web.tree(100, text='"绿茶" $set\n')
    killed_midway(project, web, fields="url,status,redirects,title,html", **database.settings(name))
    assert database.documents(name) == {item["url"]: item for item in project.items()}
    assert set(database.documents(name)) == urls


def test_a_projects_own_items(project, web, database, name):
    web["/"] = page("home")
    project.write("project_spiders.py", OWN)
    settings = {
        **database.settings(name),
        "LARBIN_MONGO_COLLECTION": "larbin",
        "LARBIN_ITEM_KEY": "name,size",
    }
    for price in ("1.10", "2.20"):
        run = project.crawl("own", out=None, url=web.url(), price=price, **settings).wait()
    documents = database.documents(name)
    assert documents.pop("first") == {"day": "2020-05-01"}
    assert documents.pop('["green",1]') == {"name": "green", "size": 1, "price": "2.20", "tags": ["a", "b"]}
    assert documents.pop('["green",2]')["price"] == "2.20"
    assert sorted(document["note"] for document in documents.values()) == ["one", "two"]
    assert f"An item from {web.url()} was not stored" in run.log


def test_a_refresh_records_a_page_that_is_gone(project, web, database, name):
    web.tree(2)
    settings = {"seeds": web.url(), "fields": "status", "LARBIN_SAVE_DIR": "save", **database.settings(name)}
    project.crawl(JOBDIR="first", **settings).wait()
    web["site/1"] = Reply(status=404)
    project.crawl(JOBDIR="second", since="first", **settings).wait()
    assert database.documents(name) == {
        web.url(): {"status": 200},
        web.url("/1"): {"status": 404, "change": "gone", "moved_to": None},
    }
    assert len((project.folder / "save/d00000/index").read_text().splitlines()) == 2


def test_an_outage_is_waited_out_even_after_the_last_page(project, web, database, name):
    project.configure("import larbinpack.outputs.database as module; module.OUTAGE_GRACE = 0.25")
    is_down = threading.Event()
    web["/"] = lambda hit: is_down.wait(30) and page("home")
    run = project.crawl(seeds=web.url(), **database.settings(name))
    wait_until(web.asked)
    with database.refusing(name):
        is_down.set()
        wait_until(lambda: "Waiting for" in run.log)
        with pytest.raises(subprocess.TimeoutExpired):
            run.process.wait(1)
    assert "is back" in run.wait().log and PASSWORD not in run.log
    assert set(database.documents(name)) == {web.url()}


def test_a_database_that_hangs_slows_the_crawl_and_can_be_left(project, web, mongo, name):
    urls = web.tree(200, text="x" * 1_000_000)
    settings = {"seeds": web.url(), "out": None, "JOBDIR": "job", "fields": "html", **mongo.settings(name)}
    run = project.crawl(DOWNLOAD_DELAY=0.01, **settings)
    wait_until(web.asked)
    with mongo.frozen():
        wait_until(lambda: len(web.asked()) > 32)
        counts = []
        wait_until(
            lambda: counts.append(len(web.asked())) or (len(counts) > 75 and counts[-75] == counts[-1])
        )
        assert counts[-1] < len(urls)
        run.process.send_signal(signal.SIGINT)
        assert "cannot write to MongoDB" in run.wait(code=1).log
    project.crawl(**settings | {"fields": "status"}).wait()
    assert set(mongo.client[name].larbin.distinct("_id")) == urls


def test_a_page_over_the_limit_is_reported(project, web, database, name):
    long = "/" + "x" * 600
    web["/"], web["/huge"], web[long] = page("home", "/huge", long), "x" * 17_000_000, page("long")
    settings = {"DOWNLOAD_MAXSIZE": 0, "LARBIN_FAILURES": "failures.jsonl", **database.settings(name)}
    run = project.crawl(seeds=web.url(), out=None, **settings).wait()
    assert {document["url"] for document in database.documents(name).values()} == {web.url(), web.url(long)}
    assert [(f["url"], f["reason"]) for f in project.items("failures.jsonl")] == [
        (web.url("/huge"), "too_big")
    ]
    assert stat(run, r"larbin/\w+/refused") == 1


def test_one_refused_item_does_not_take_its_batch_along(project, web, mongo, opensearch, name):
    web["/"], web["/1"], web["/2"] = page("0", "/1", "/2"), page("one"), page("2")
    mongo.client[name].create_collection("larbin", validator={"title": {"$ne": "one"}})
    opensearch.ask("PUT", f"/{name}", {"mappings": {"properties": {"title": {"type": "long"}}}})
    run = project.crawl(seeds=web.url(), **mongo.settings(name), **opensearch.settings(name)).wait()
    assert set(mongo.documents(name)) == set(opensearch.documents(name)) == {web.url(), web.url("/2")}
    assert run.log.count(f"An item from {web.url('/1')} was not stored") == 2


def test_the_first_page_does_not_decide_what_an_index_accepts(project, web, opensearch, name):
    web["/"] = Reply(page("2020-05-01", *(f"/{n}" for n in range(8))), headers={"X": "1", "X.y": "2"})
    authors = cycle(['"Ann"', '{"name": "Ann"}'])
    head = '<script type="application/ld+json">{"author": %s}</script>'
    # So long that a batch is too large for one request.
    web.otherwise = lambda hit: page(hit.path, head=head % next(authors), text="x" * 900_000)
    project.crawl(seeds=web.url(), fields="title,html,headers,jsonld", **opensearch.settings(name)).wait()
    assert len(opensearch.documents(name)) == 9


@pytest.fixture
def front(opensearch, tmp_path):
    """TLS and authentication in front of OpenSearch, which comes without its security plugin."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    allowed = ("ApiKey a2V5", f"Basic {b64encode(f'crawler:{PASSWORD}@'.encode()).decode()}")

    def forward(hit):
        if hit.headers["Authorization"] not in allowed:
            return Reply(status=401)
        if hit.path.endswith("_bulk") and server.busy:
            return Reply(status=server.busy.pop())
        return Reply(*opensearch.exchange(hit.method, hit.path.removeprefix("/search"), hit.body))

    server = Web(tls)
    server.otherwise, server.busy, server.authority = forward, [429, 503], tmp_path / "ca.pem"
    server.index = lambda name, user="": f"https://{user}127.0.0.1:{server.port}/search/{name}"
    authority.cert_pem.write_to_path(server.authority)
    yield server
    server.stop()


@pytest.mark.parametrize(("user", "key"), [(f"crawler:{PASSWORD}%40@", ""), ("", "a2V5")])
def test_tls_and_authentication(project, web, opensearch, front, name, user, key):
    urls = web.tree(3)
    settings = {"LARBIN_ELASTIC_API_KEY": key, "LARBIN_ELASTIC_CA": front.authority, "LOG_LEVEL": "DEBUG"}
    log = project.crawl(seeds=web.url(), LARBIN_ELASTIC_URL=front.index(name, user), **settings).wait().log
    assert set(opensearch.documents(name)) == urls and not front.busy
    assert PASSWORD not in log and "a2V5" not in log


def refused(project, web, cases):
    runs = [
        (project.crawl(seeds=web.url(), LOG_LEVEL="DEBUG", **settings), words) for settings, words in cases
    ]
    for run, words in runs:
        run.refused(words)
        assert PASSWORD not in run.log
    assert not web.asked() and not (project.folder / "pages.jsonl").exists()


def test_a_wrong_mongodb_fails_at_the_start(project, web, mongo, name):
    right = mongo.url(name)
    cases = {
        mongo.url(name, PASSWORD + "3"): "Authentication failed",
        right.replace(f"crawler:{PASSWORD}@", ""): "requires authentication",
        right.replace(str(mongo.port), str(free_port())) + "&serverSelectionTimeoutMS=200": "refused",
        mongo.url(name, f"1/{PASSWORD}"): "percent-encode",
        mongo.url(""): "mongodb://host/database",
        right + "&w=0": "w=0",
    }
    refused(project, web, [({"LARBIN_MONGO_URL": url}, words) for url, words in cases.items()])
    assert name not in mongo.client.list_database_names()


def test_a_wrong_index_fails_at_the_start(project, web, front, name):
    user, trusted = f"crawler:{PASSWORD}@", {"LARBIN_ELASTIC_CA": front.authority}
    (other := Web()).otherwise = "a web site"
    cases = [
        (front.index(name, user), trusted, "password"),
        (front.index(name, user), {}, "certificate"),
        (f"http://{user}127.0.0.1:{free_port()}/{name}", {}, "Cannot connect"),
        (f"http://{user}127.0.0.1:{other.port}/{name}", {}, "not an answer of Elasticsearch"),
        (f"http://{user}127.0.0.1:{other.port}", {}, "host:9200/index"),
    ]
    try:
        refused(project, web, [({"LARBIN_ELASTIC_URL": url, **more}, words) for url, more, words in cases])
    finally:
        other.stop()


def refuse_all(database, name, refuses):
    """With a validator or a mapping, whose errors look like one item's fault."""
    if database.name == "MongoDB":
        database.client[name].larbin.drop()
        database.client[name].create_collection("larbin", validator={"title": 0} if refuses else {})
    else:
        database.ask("DELETE", f"/{name}")
        database.ask(
            "PUT",
            f"/{name}",
            {"mappings": {"properties": {"title": {"type": "long" if refuses else "text"}}}},
        )


@pytest.mark.parametrize("size", [3, 300])
def test_a_fault_that_every_item_gets_discards_none(project, web, database, name, size):
    urls = web.tree(size)
    settings = {"seeds": web.url(), "out": None, "JOBDIR": "job", **database.settings(name)}
    refuse_all(database, name, True)
    assert "has refused the last" in project.crawl(DOWNLOAD_DELAY=0.01, **settings).wait(code=1).log
    assert len(web.asked()) < 250
    refuse_all(database, name, False)
    project.crawl(**settings).wait()
    assert set(database.documents(name)) == urls


def test_a_unique_index_that_only_the_first_item_satisfies(project, web, mongo, name):
    web.tree(30)
    mongo.client[name].larbin.create_index("missing", unique=True)
    assert "duplicate key" in project.crawl(seeds=web.url(), **mongo.settings(name)).wait(code=1).log


def test_an_unlisted_error_for_the_first_and_the_last_item(project, web, mongo, name):
    web["/"], web["/1"], web["/2"] = page("ja", "/1"), page("english", "/2"), page("ja", text="more")
    mongo.client[name].larbin.create_index([("url", "text")], language_override="title")
    settings = {"LARBIN_FAILURES": "failures.jsonl", "JOBDIR": "job", **mongo.settings(name)}
    for _ in range(2):  # the second run has nothing left to try
        project.crawl(seeds=web.url(), DOWNLOAD_DELAY=0.6, **settings).wait()
    assert set(mongo.documents(name)) == {web.url("/1")}
    assert [failure["url"] for failure in project.items("failures.jsonl")] == [web.url(), web.url("/2")]


def test_an_unknown_error_for_every_write_stops_the_crawl(project, web, mongo, name):
    web["/"] = lambda hit: is_failing.wait(30) and page("home")
    is_failing, run = threading.Event(), project.crawl(seeds=web.url(), **mongo.settings(name))
    wait_until(web.asked)
    with mongo.refusing(name, errorCode=987654):
        is_failing.set()
        assert "has refused the only item" in run.wait(code=1).log
