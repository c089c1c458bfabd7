"""The audit as a gate for CI. Its recipe, with kills, is in test_recipes.py."""

import turbohtml

from tests.support.project import wait_until
from tests.support.web import Reply, moved, page

PNG = Reply(b"\x89PNG", headers={"Content-Type": "image/png"})
CSS = {"Content-Type": "text/css"}


def test_every_kind_of_fault_is_found_and_nothing_else(project, web):
    def far(path):
        return web.url(path, "far")

    fine = ["#top", "#/route", "/a#here", "/a#%C3%A9", "/a#:~:text=x", far("/ok#unknown"), "/ignored"]
    fine += ["mailto:a@b.test?subject=Hi", "tel:+1", "slack://x", "/cdn-cgi/l/email-protection#ab"]
    faults = {
        "broken": ["/#nowhere", "/a#gone", "/old#gone", "/own403", "htp://a.test/", "mailto:a.test"],
        "suspect": ["/soft", "/to-soft", far("/soft")],
        "not checked": [far("/401"), far("/403"), far("/999"), web.url("/", "walled")],
        "redirected": ["/old"],
    }
    web["site/"] = page("Home", *fine, *(href for hrefs in faults.values() for href in hrefs)) + (
        '<link rel=stylesheet href=/s.css><img src=/ok.png srcset="/ok.png 1x, /big.png 2x">'
        f"<img src={far('/ok')}><video poster=/p.jpg></video>"
    )
    faults["broken"] += ["/big.png", "/p.jpg", "/font.woff"]
    faults["suspect"] += [far("/ok")]
    web["/s.css"] = Reply("@import 'more.css'; a { background: url(ok.png) }", headers=CSS)
    web["/more.css"] = Reply("@font-face { src: url(font.woff) }", headers=CSS)
    web["/a"], web["/old"], web["/ok.png"] = "<h2 id=here>A</h2><a name=é></a>", moved("/a", 301), PNG
    web["/soft"], web["/to-soft"], web["/ok"] = page("Page not found"), moved("/soft"), page("Fine")
    web["/own403"] = Reply(status=403)
    web["walled/"] = "<script id=anubis_challenge></script><script src=a.js></script>"
    for status in (401, 403, 999):
        web[f"/{status}"] = Reply(status=status)

    run = project.crawl(seeds=web.url(), audit="links.csv", ignore="/ignored", fail_on="broken").wait(code=2)
    rows = project.items("links.csv")
    assert {row["target"].removeprefix(web.url("")): row["verdict"] for row in rows} == {
        href: verdict for verdict, hrefs in faults.items() for href in hrefs
    }
    assert {row["page"] for row in rows} == {web.url(), web.url("/more.css")}
    assert len(web.asked("site")) == len(set(web.asked("site")))
    assert f"{web.url('/a#gone')} (linked from 1 page)" in run.log


def test_a_finished_audit_checks_again_and_leaves_no_stale_report(project, web):
    hostile = "&lt;img src=x onerror=alert(1)&gt;"
    web["/"] = page("Home", "/a", "/rare") + f"<a href=/dead>{hostile}</a><a href='htp://\"><b>'>x</a>"
    web["/a"] = page("A", "/dead")
    settings = {"seeds": web.url(), "audit": "links.html", "fail_on": "broken,suspect", "JOBDIR": "job"}
    log, report = project.crawl(**settings).wait(code=2).log, project.folder / "links.html"
    assert log.index("/dead (linked from 2 pages)") < log.index("/rare (linked from 1 page)")
    shown = turbohtml.parse(report.read_text())
    assert not shown.select("script, img, link, b")
    assert [len(group.select("li")) for group in shown.select("details")] == [2, 1, 1]
    assert "<img src=x onerror=alert(1)>" in shown.select_one("details").text

    web["/"], web["/dead"] = Reply(page("Home", "/a"), wait=30), page("Mended")
    run = project.crawl(**settings)
    wait_until(lambda: web.asked().count("/") == 2)
    run.kill()
    assert not report.exists()
    web["/"] = page("Home", "/a")
    project.crawl(**settings).wait()
    assert "No target has a fault" in report.read_text()


def test_a_finished_audit_on_redis_checks_again(project, web, redis_server):
    web["/"], web["/a"] = page("Home", "/a"), page("A")
    settings = {"seeds": web.url(), "audit": "links.csv", "fail_on": "broken", **redis_server.settings}
    project.crawl(**settings).wait()
    web["/a"] = Reply(status=404)
    project.crawl(**settings).wait(code=2)
    assert [row["target"] for row in project.items("links.csv")] == [web.url("/a")]


def test_an_audit_says_what_nofollow_hides(project, web):
    web["/"], web["/a"] = page("Home", "/a", head="<meta name=robots content=nofollow>"), page("A", "/dead")
    assert "nofollow kept the audit" in project.crawl(seeds=web.url(), audit="links.csv").wait().log


def test_what_cannot_be_audited_is_refused(project, web):
    web["/"] = page("Home", "/dead")
    project.crawl(seeds=web.url(), fail_on="broken").refused("fail_on", "audit=")
    project.crawl(seeds=web.url(), JOBDIR="job").wait()
    project.crawl(seeds=web.url(), JOBDIR="job", audit="links.csv").refused("without audit")
