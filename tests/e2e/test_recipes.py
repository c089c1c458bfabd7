"""Run the commands of docs/recipes.md, once straight through and once with a kill in the middle."""

import re
import shlex

import pytest

from tests.support.project import ROOT, wait_until
from tests.support.web import Reply, free_port, in_turn, moved, page

RECIPES = (ROOT / "docs" / "recipes.md").read_text().replace("\\\n", " ")
FRESH, AUDIT, GATE, COMPANIES = re.findall(r"^scrapy (crawl larbin .*)", RECIPES, re.MULTILINE)[:4]
TEXT = FRESH.replace("=job ", "=job-1 ")
REFRESH = FRESH.replace("refresh=7d", "since=job-1").replace("=job ", "=job-2 ").replace("site.", "changes.")


@pytest.fixture(params=["straight", "killed", "killed on redis"])
def cook(request, project, web):
    redis = request.getfixturevalue("redis_server") if "redis" in request.param else None

    def run(recipe):
        recipe, settings = recipe.replace("https://example.com", web.url("")), {"DOWNLOAD_DELAY": 0.06}
        if redis:
            recipe = recipe.replace("JOBDIR=", "LARBIN_JOB=").replace("since=", "since=redis:")
            settings |= redis.settings
        arguments, until = shlex.split(recipe), len(web.asked()) + 14
        if "killed" in request.param:
            first = project.scrapy(*arguments, LARBIN_IP_DELAY=0, **settings)
            wait_until(lambda: len(web.asked()) >= until)
            first.kill()
            for key in redis.client.scan_iter("larbin:*") if redis else ():
                if key.endswith(b":lease") or b":fleet}" in key:
                    redis.client.delete(key)  # rather than wait for the leases to run out
        return project.scrapy(*arguments, LARBIN_IP_DELAY=0, **settings).wait()

    # Workers do not record what they wrote, so after a kill their files may hold a page twice.
    run.records = lambda name: (
        list({str(i | {"fetched_at": 0}): i for i in project.items(name)}.values())
        if redis
        else project.items(name)
    )
    return run


def article(title, *links, words="Some words.", footer="2026"):
    menu = "".join(f'<li><a href="{link}">Menu</a></li>' for link in links)
    main = f"<main><h1>{title}</h1><p>{words}</p><pre><code>print(1)</code></pre></main>"
    return f"<title>{title}</title><nav><ul>{menu}</ul></nav>{main}<footer>{footer}</footer>"


def validated(html, version):
    def reply(hit):
        is_same = hit.headers["If-None-Match"] == f'"{version}"'
        return Reply(status=304) if is_same else Reply(html, headers={"ETag": f'"{version}"'})

    return reply


def test_a_site_as_text_and_its_refresh(project, web, cook):
    steady = [f"/steady{n}" for n in range(16)]
    web["/"] = validated(article("Home", *steady, "/hub", "/footer", "/gone", "/down", "/dated", "/copy"), 1)
    for path in (*steady, "/footer", "/gone", "/down", "/deep"):
        web[path] = validated(article(path), 1)
    web["/copy"], web["/hub"] = article("/steady0"), validated(article("Hub", "/deep"), 1)
    modified = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    web["/dated"] = lambda hit: (
        Reply(status=304) if hit.headers["If-Modified-Since"] else Reply(article("D"), headers=modified)
    )
    cook(TEXT)
    first = cook.records("site.jsonl")
    assert len(first) == 23
    assert first[0]["markdown"] == "# Home\n\nSome words.\n\n```\nprint(1)\n```"

    web["/deep"] = validated(article("/deep", "/new", words="Other words."), 2)
    web["/footer"] = validated(article("/footer", footer="2027"), 2)
    web["/new"], web["/gone"], web["/down"] = article("New"), Reply(status=404), Reply(status=500)
    earlier = {path: path.read_bytes() for path in project.folder.glob("job-1/*")}
    web.hits.clear()
    cook(REFRESH)
    changes = sorted(
        (item["url"].rpartition("/")[2], item["change"]) for item in cook.records("changes.jsonl")
    )
    assert changes == [("deep", "changed"), ("gone", "gone"), ("new", "new")]
    assert all(hit.headers["If-None-Match"] for hit in web.hits if hit.path in steady)
    assert earlier == {path: path.read_bytes() for path in project.folder.glob("job-1/*")}

    web["/down"] = validated(article("/down"), 1)
    cook(REFRESH.replace("job-2", "job-3").replace("job-1", "job-2").replace("changes.", "third."))
    assert project.items("third.jsonl") == [], (
        "a page that was down is remembered, and one that is gone is told once"
    )


def test_a_link_audit(project, web, cook):
    dead, fine = f"http://dead.localhost:{free_port()}/", [f"/fine{n}" for n in range(15)]
    far = {name: web.url(f"/{name}", "far") for name in ("ok", "missing", "private", "film")}
    extras = (
        '<img src="/logo.png" alt="Logo"><script src="/app.js"></script><link rel="stylesheet" href="/s.css">'
    )
    links = ["/second", "/old", "/loop", "/out", "/paper.pdf", "http://[bad", dead, "mailto:a@b.test"]
    web["site/"] = page("Home", *fine, *links, *far.values()) + extras + '<a href="/lost#x">=SUM(1)</a>'
    for path in fine:
        web[path] = page(path, "/")
    web["/second"] = page("Second", "/lost")
    web["/old"], web["/older"], web["/loop"] = moved("/older", 301), moved("/"), moved("/loop")
    web["/out"], web["far/ok"], web["/s.css"] = moved(far["missing"]), page("Far", "/deeper"), "p {}"
    web["far/film"], web["far/robots.txt"] = Reply("x", drip=0.05), "User-agent: *\nDisallow: /private"
    web["/app.js"] = in_turn(Reply(status=500), "run()")
    cook(AUDIT)
    rows = project.items("links.csv")
    verdicts = {(row["page"], row["target"]): (row["verdict"], row["status"]) for row in rows}
    expected = {
        "/old": ("redirected", "200"),
        "/loop": ("broken", "302"),
        **dict.fromkeys(["/out", "/paper.pdf", "/logo.png", "/lost", far["missing"]], ("broken", "404")),
        **dict.fromkeys(["http://[bad", dead], ("broken", "")),
        far["private"]: ("not checked", ""),
    }
    expected = {(web.url(), web.url(to) if to[0] == "/" else to): verdict for to, verdict in expected.items()}
    assert verdicts == expected | {(web.url("/second"), web.url("/lost")): ("broken", "404")}
    by_target = {row["target"]: row for row in rows if row["page"] == web.url()}
    assert by_target[web.url("/old")]["redirects"] == f"301 {web.url('/older')} 302 {web.url()}"
    assert by_target[web.url("/out")]["final_url"] == far["missing"]
    assert [by_target[web.url(path)]["text"] for path in ("/lost", "/logo.png")] == ["'=SUM(1)", "Logo"]
    assert len(rows) == len(verdicts) and not {"/deeper", "/private"} & set(web.asked())


def test_the_gate_for_ci(project, web):
    web["/"] = page("Home", "/drafts/1", "/dead")
    project.scrapy(*shlex.split(GATE.replace("https://example.com", web.url()))).wait(code=2)
    report = (project.folder / "links.html").read_text()
    assert "/dead" in report and "/drafts" not in report


def test_a_spreadsheet_of_companies(project, web, cook):
    def host(name):
        return f"{name}.localhost:{web.port}"

    products = [f"/product{n}" for n in range(30)]
    web["big/"] = page("Big", "/firm", web.url("/", "shop.big"), "/missing", *products)
    web["big/firm"], web["big/who"] = 'Firm <a href="/who">About us</a>', page("Who", "/contact")
    web["big/contact"], web["shop.big/"] = page("Contact"), page("Shop", *products)
    for path in products:
        web[path] = page(path)
    web["big/robots.txt"] = f"Sitemap: {web.url('/map.txt', 'big')}"
    web["big/map.txt"] = "\n".join(web.url(f"/listed{n}", "big") for n in range(50))
    web.tree(3, "parent")
    web["old/"], web["older/"] = (
        moved(web.url("/", "parent"), 301),
        Reply(status=301, headers={"Location": web.url("/", "parent")}, wait=1),
    )
    sites = [
        host("big"),
        "",
        "n/a",
        host("BIG"),
        web.url("/", "old"),
        web.url("/", "older"),
        web.url("/", "down"),
    ]
    rows = [f"00{n};Firm {n};{site}" for n, site in enumerate(sites, 1)]
    project.write("companies.csv", "\n".join(["Our customers", "ID;Name;Website", *rows]))
    cook(COMPANIES)
    report = [
        tuple(row[c] for c in ("id", "pages", "outcome", "page_tag")) for row in project.items("report.csv")
    ]
    assert report == [
        ("001", "20", "crawled", "001"),
        ("002", "0", "blank", ""),
        ("003", "0", "bad_row", ""),
        ("004", "20", "same_site", "001"),
        ("005", "3", "crawled", "005"),
        ("006", "3", "same_site", "005"),
        ("007", "0", "failed", ""),
    ]
    stopped = [row["stopped"] for row in project.items("report.csv")]
    assert (stopped[0], stopped[4], stopped[6]) == ("max_pages", "no more links", "http_error: status 404")
    pages = cook.records("companies.jsonl")
    assert sorted(item["tag"] for item in pages) == ["001"] * 20 + ["005"] * 3
    assert {web.url("/who", "big"), web.url("/contact", "big")} < {item["url"] for item in pages}
    assert {failure["tag"] for failure in project.items("failures.jsonl")} == {"001", "007"}
