"""An archive with all that its pages need, and its replay in pywb."""

import mimetypes
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import urlopen

import pytest

from tests.e2e.test_outputs import archived, files_in, killed_midway, saved, warc_records
from tests.support.project import ENVIRONMENT, ROOT, wait_until
from tests.support.web import Reply, free_port, moved, page

GUIDE = (ROOT / "docs" / "archive.md").read_text().replace("\\\n", " ")
RECIPE = re.search(r"^scrapy (crawl larbin .*)", GUIDE, re.MULTILINE)[1]


def file(name, body=None):
    return Reply(body or name, headers={"Content-Type": mimetypes.guess_type(name)[0]})


def test_assets_redirects_and_requests_are_archived_without_secrets(project, web):
    needs = f"<link rel=stylesheet href={web.url('/s.css', 'cdn')}><img src=/old.png><img src=/denied.png>"
    needs += f"<iframe src={web.url('/embed', 'cdn')}></iframe><iframe src=inner></iframe>"
    web["site/"] = moved("/stub", 301, Set_Cookie="session=secret")
    web["/stub"] = "<script>location = '/guide/'</script>"
    web["/guide/"], web["/guide/next"] = page("Guide", "next") + needs, page("Next") + needs
    web["/guide/inner"], web["/embed"] = (
        page("Inner"),
        page("Embed", "/elsewhere") + "<script src=e.js></script>",
    )
    web["/s.css"] = file("s.css", "a { background: url(b.png) } b { background: url(/private.png) }")
    web["/old.png"], web["cdn/robots.txt"] = moved("/a.png"), "User-agent: *\nDisallow: /private"
    for name in ("a.png", "b.png", "e.js"):
        web[f"/{name}"] = file(name)
    project.configure("DEFAULT_REQUEST_HEADERS = {'Cookie': 'a=secret', 'X-Token': 'secret'}")
    outputs = {"LARBIN_WARC_DIR": "warc", "LARBIN_MIRROR_DIR": "mirror", "LARBIN_SAVE_DIR": "save"}
    project.crawl(seeds=web.url(), assets=1, deny="denied", JOBDIR="job", **outputs).wait()

    pages = {web.url(path) for path in ("/guide/", "/guide/next", "/guide/inner")}
    assets = {web.url("/a.png"), *(web.url(path, "cdn") for path in ("/s.css", "/b.png", "/embed", "/e.js"))}
    others = {*map(web.url, ("/", "/stub", "/old.png", "/robots.txt")), web.url("/robots.txt", "cdn")}
    assert set(project.urls()) == pages
    assert {url for url, _ in saved(project.folder / "save")} == pages | assets
    assert len(files_in(project.folder / "mirror")) == len(pages | assets)
    repeated = {path for (_, path), times in Counter((h.host, h.path) for h in web.hits).items() if times > 1}
    assert not repeated & {"/s.css", "/b.png", "/embed", "/e.js"}  # a login tests where redirects lead
    responses, requests = archived(project.folder / "warc"), archived(project.folder / "warc", "request")
    assert set(responses) == set(requests) == pages | assets | others
    fields, head, _ = requests[web.url("/guide/next")]
    assert fields["WARC-Concurrent-To"] == responses[web.url("/guide/next")][0]["WARC-Record-ID"]
    assert head.startswith(b"GET /guide/next HTTP/1.1\r\nHost: site.localhost:") and b"larbinpack/" in head
    assert "secret" not in str(warc_records(project.folder / "warc"))
    for source in ("warc", "save"):
        project.scrapy("larbin", "replay", source, "-O", "replayed.jsonl").wait()
        assert set(project.urls("replayed.jsonl")) == pages


def test_assets_use_no_budget_and_need_a_place(project, web):
    web["/"], web["/a.png"] = page("Home", "/next") + "<img src=a.png>", file("a.png")
    project.crawl(seeds=web.url(), assets=1).refused("assets", "LARBIN_WARC_DIR")
    project.crawl(seeds=web.url(), assets=1, max_pages=1, LARBIN_SAVE_DIR="save").wait()
    assert [url for url, _ in saved(project.folder / "save")] == [web.url(), web.url("/a.png")]


def test_a_kill_loses_no_asset(project, web):
    urls = web.tree(40)
    for n in range(1, 40):
        web[f"site/{n}"] = web.routes[f"site/{n}"] + f"<img src=/{n}.png>"
        web[f"/{n}.png"] = file(f"{n}.png")
        urls.add(web.url(f"/{n}.png"))
    killed_midway(project, web, assets=1, LARBIN_WARC_DIR="warc")
    assert set(archived(project.folder / "warc")) == urls | {web.url("/robots.txt")}


@pytest.mark.slow
def test_a_sphinx_site_replays_in_pywb_with_no_request_missing(project, web, tmp_path):
    from playwright.sync_api import sync_playwright

    tools = tmp_path / "tools" / "bin"  # pywb needs older libraries than we do
    subprocess.run([sys.executable, "-m", "venv", tools.parent], check=True)
    subprocess.run([tools / "pip", "install", "-q", "pywb", "sphinx", "setuptools<80"], check=True)

    def run(tool, *arguments):
        subprocess.run([tools / tool, *arguments], cwd=project.folder, check=True)

    (project.folder / "source").mkdir()
    shutil.copy(ROOT / "docs" / "status.png", project.folder / "source")
    project.write("source/conf.py", "html_theme = 'nature'\nhtml_logo = html_favicon = 'status.png'")
    project.write("source/index.rst", "Manual\n======\n\n:ref:`search`\n\n.. toctree::\n\n   usage\n")
    project.write("source/usage.rst", "Usage\n=====\n\n.. image:: status.png\n\n::\n\n   print(1)\n")
    run("sphinx-build", "-q", "source", "built")
    built = files_in(project.folder / "built")

    def serve(hit):
        name = hit.path.partition("?")[0][1:]
        return file(name, built[name]) if name in built else Reply(status=404)

    web["/"], web.otherwise = moved("/index.html"), serve
    project.scrapy(*shlex.split(RECIPE.replace("https://example.com", web.url()))).wait()
    web.stop()

    run("wb-manager", "init", "site")
    run("wb-manager", "add", "site", *project.folder.glob("warc/*.warc.gz"))
    port, answers = free_port(), {}
    replay = f"http://127.0.0.1:{port}/site/mp_/"

    def is_up():
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/"):
            return True

    def browse():
        with sync_playwright() as playwright:
            offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            tab = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=offline
            ).new_page()
            tab.on("response", lambda response: answers.update({response.url: response.status}))
            tab.on("requestfailed", lambda request: answers.update({request.url: None}))
            for path in ("/", "/usage.html", "/genindex.html", "/search.html"):
                tab.goto(replay + web.url(path), wait_until="networkidle")

    command = [tools / "wayback", "-b", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, cwd=project.folder, env=ENVIRONMENT) as wayback:
        try:
            wait_until(is_up)
            with ThreadPoolExecutor(1) as thread:  # this one's loop belongs to the reactor
                thread.submit(browse).result()
        finally:
            wayback.kill()
    assert {url: status for url, status in answers.items() if not status or status >= 400} == {}
    for name in ("index.html", "basic.css", "doctools.js", "_images/status.png", "searchindex.js"):
        assert any(name in url for url in answers), name
