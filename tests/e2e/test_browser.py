"""Crawls that render or log in, among them the commands of docs/browser.md."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import apps
from tests.support.project import ROOT, wait_until
from tests.support.web import Reply, in_turn, moved

DOCS = (ROOT / "docs" / "browser.md").read_text().replace("\\\n", " ")
RENDERING, LOGIN = re.findall(r"^scrapy (crawl larbin .*)", DOCS, re.MULTILINE)
FORM = '<title>Log in</title><form><input name="user"><input type="password" name="secret"></form>'
WAYS = ["straight", "killed", pytest.param("killed on redis", marks=pytest.mark.slow)]


def processes_in(folder):
    """The names of the live processes that were started in a folder."""
    names = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == folder:
                names.append((process / "comm").read_text().strip())
    return names


@pytest.fixture
def cook(request, project, web):
    def run(recipe, way, kill_when):
        recipe, settings = recipe.replace("https://example.com", web.url("")), {"DOWNLOAD_DELAY": 0.05}
        if redis := "redis" in way and request.getfixturevalue("redis_server"):
            recipe, settings = recipe.replace("JOBDIR=", "LARBIN_JOB="), settings | redis.settings
        if "killed" in way:
            first = project.scrapy(*shlex.split(recipe), **settings)
            wait_until(kill_when)
            first.kill()
            wait_until(lambda: not processes_in(project.folder))
        project.scrapy(*shlex.split(recipe), **settings).wait()
        items = {item["url"]: item for item in project.items()}
        assert redis or len(items) == len(project.items())
        return items

    return run


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return apps.build(tmp_path_factory.mktemp("apps"))


@pytest.mark.parametrize("way", WAYS)
def test_the_recipe_for_rendering(project, web, cook, way):
    urls = apps.serve_small_app(web, 6)
    web["site/api/2"] = in_turn(Reply(status=500), web.routes["site/api/2"])
    wall = Reply(status=403, headers={"Cf-Mitigated": "challenge"})
    web["site/api/4"] = in_turn(wall, web.routes["site/api/4"])
    items = cook(
        RENDERING, way, lambda: "/api/3" in web.asked() and "chromium" in processes_in(project.folder)
    )
    assert items.keys() == urls
    assert all(f"Text number {url.partition('#/')[2] or 0}." in items[url]["markdown"] for url in urls)
    assert web.asked().count("/app.js") == (1 if way == "straight" else 2)
    assert min(web.gaps()) >= 0.05 or way != "straight"
    assert all(hit.headers["User-Agent"].startswith("larbinpack") for hit in web.hits)


@pytest.mark.slow
def test_real_builds_of_react_and_docsify(project, web, built):
    shop, manual, plain = apps.serve_shop(web, built, 10), apps.serve_manual(web, built), web.tree(5, "plain")
    seeds = [web.url("/", "shop"), web.url("/docs/", "manual"), web.url("/", "plain")]
    log = project.crawl(seeds=",".join(seeds), render="auto", fields="url,title,text").wait().log
    items = {item["url"]: item for item in project.items()}
    assert items.keys() == shop | manual | plain
    assert f"'larbin/render/pages': {len(shop | manual)}," in log
    assert "It holds 9 litres." in items[web.url("/products/9", "shop")]["text"]
    assert "All about Boiling." in items[web.url("/docs/#/guide/boiling", "manual")]["text"]
    assert web.asked().count("/assets/main.js") == 1 and not any("pictures" in path for path in web.asked())


@pytest.mark.slow
def test_a_refresh_compares_rendered_pages_also_through_middlewares(project, web):
    apps.serve_small_app(web, 3)
    project.write("watching.py", "class Watch:\n    def process_request(self, request): pass")
    project.configure('DOWNLOADER_MIDDLEWARES = {"watching.Watch": 1}')
    common = {"seeds": web.url("/#/1"), "render": "always", "fields": "url,text"}
    project.crawl(JOBDIR="first", **common).wait()
    assert project.urls() == [web.url("/#/1"), web.url("/#/2")]
    web["site/api/2"] = "<p>Other words.</p>"
    project.crawl(out="changes.jsonl", since="first", JOBDIR="second", **common).wait()
    assert project.urls("changes.jsonl") == [web.url("/#/2")]
    assert {(hit.method, hit.body) for hit in web.hits if "api" in hit.path} == {("POST", b"query")}
    assert not any(hit.headers["If-None-Match"] for hit in web.hits)


def test_robots_txt_holds_for_the_browser(project, web):
    apps.serve_small_app(web, 1)
    web["/robots.txt"] = "User-agent: *\nDisallow: /app.js"
    log = project.crawl(seeds=web.url(), render="auto").wait(code=1).log
    assert "needs_javascript" in log and "/app.js: Disallow" in log
    assert web.asked() == ["/"] and not project.items()


def test_a_browser_is_found_before_any_request_and_started_only_when_needed(project, web):
    urls = web.tree(4, text="<script>1</script>")
    project.crawl(seeds=web.url(), render="auto", LARBIN_BROWSER="nowhere").refused("LARBIN_BROWSER")
    assert not web.hits
    project.crawl(seeds=web.url(), render="auto", LARBIN_BROWSER="false").wait()
    assert set(project.urls()) == urls


class Members:
    """A site behind a login. Each answer sets a cookie that the next request must bring."""

    def __init__(self, web, project, size=12):
        self.web, self.project, self.pages_left, self.ask_to_log_in = web, project, 1000, moved("/enter?a=1")
        self.urls = web.tree(size)
        links = (
            '<a href="/wp-login.php?action=logout">Leave</a><a href="/bye"></a><a href="/bye">Sign out</a>'
        )
        links += f'<a href="/away">away</a><a href="/out">out</a><a href="{web.url("/", "other")}">other</a>'
        for route, html in list(web.routes.items()):
            web[route] = self.guarded(html + links)
        web["site/away"], web["site/out"] = moved(web.url("/landing", "other")), moved("/logout", 301)
        web["site/enter?a=1"] = FORM
        self.log_in("secret1")

    def log_in(self, value):
        self.value = value
        lines = [f"#HttpOnly_{host}.localhost\tFALSE\t/\tFALSE\t0\tid\t{value}" for host in ("site", "other")]
        self.project.write("cookies.txt", "\n".join(lines))

    def guarded(self, html):
        def reply(hit):
            if f"id={self.value}" not in hit.headers.get("Cookie", "") or self.pages_left <= 0:
                return self.ask_to_log_in
            self.pages_left -= 1
            return Reply(html, headers={"Set-Cookie": "visit=secret2; HttpOnly"})

        return reply

    def check_that_nothing_leaked(self):
        assert not {"/bye", "/logout", "/wp-login.php?action=logout"} & set(self.web.asked())
        assert not any("secret" in str(hit.headers) for hit in self.web.hits if hit.host != "site")
        for file in self.project.folder.rglob("*"):
            if file.is_file() and file.name != "cookies.txt":
                assert not re.search(rb"secret\d", file.read_bytes()), file


@pytest.mark.parametrize("way", WAYS)
def test_the_recipe_for_a_login(project, web, cook, way):
    site = Members(web, project)
    assert cook(LOGIN, way, lambda: len(web.asked()) > 6).keys() == site.urls
    assert "visit=secret2" in web.hits[-1].headers["Cookie"]
    site.check_that_nothing_leaked()


def test_secrets_stay_out_of_audits_headers_and_stores(project, web):
    site = Members(web, project, 3)
    arguments = {"cookies": "cookies.txt", "header": "X-Token: secret3", "fields": "url,headers"}
    project.crawl(seeds=web.url(), audit="audit.csv", JOBDIR="job", LOG_LEVEL="DEBUG", **arguments).wait()
    assert set(project.urls()) == site.urls and set(web.asked("other")) == {"/", "/landing"}
    assert all(hit.headers["X-Token"] == "secret3" for hit in web.hits if hit.host == "site")
    site.check_that_nothing_leaked()


def test_a_login_stays_out_of_scrapys_cache_and_survives_its_cookie_middleware(project, web):
    site = Members(web, project, 3)
    project.crawl(seeds=web.url(), cookies="cookies.txt", HTTPCACHE_ENABLED=True, COOKIES_ENABLED=True).wait()
    assert set(project.urls()) == site.urls
    site.check_that_nothing_leaked()


@pytest.mark.parametrize("answer", [moved("/enter?a=1"), Reply(FORM)], ids=["redirect", "in place"])
def test_an_ended_session_stops_the_crawl_and_loses_nothing(project, web, answer):
    site = Members(web, project, 30)
    site.pages_left, site.ask_to_log_in = 9, answer
    arguments = {"seeds": web.url(), "cookies": "cookies.txt", "JOBDIR": "job"}
    assert "the session has ended" in project.crawl(**arguments).wait(code=3).log
    site.pages_left = 1000
    site.log_in("secret4")
    project.crawl(**arguments).wait()
    assert sorted(project.urls()) == sorted(site.urls)


def test_a_rendered_page_uses_the_session_and_other_sites_get_none_of_it(project, web):
    site = Members(web, project, 1)
    other = web.url("/tracker.js", "other")
    web["site/"] = site.guarded(f"""<div id="app"></div><script src="{other}"></script><script>
        fetch('/logout');
        fetch('/api').then(answer => answer.text()).then(text => app.append(text, document.cookie))
        </script>""")
    web["site/api"], web["other/tracker.js"] = site.guarded("For members. "), apps.script("")
    project.write(
        "cookies.txt",
        "#HttpOnly_site.localhost\tFALSE\t/\tFALSE\t0\tid\tsecret1\n"
        "site.localhost\tFALSE\t/\tFALSE\t0\ttheme\tdark",
    )
    arguments = {"cookies": "cookies.txt", "header": "X-Token: secret3", "fields": "text"}
    project.crawl(seeds=web.url(), render="auto", **arguments).wait()
    assert project.items() == [{"text": "For members. theme=dark"}] and web.asked("other") == ["/tracker.js"]
    site.check_that_nothing_leaked()
