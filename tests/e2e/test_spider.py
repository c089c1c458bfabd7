"""The larbin spider, through the command line."""

import gzip

from tests.support.web import Reply, moved, page

XML = {"Content-Type": "application/xml"}


def sitemap(*urls, kind="url"):
    root = "urlset" if kind == "url" else "sitemapindex"
    return f"<{root}>" + "".join(f"<{kind}><loc>{url}</loc></{kind}>" for url in urls) + f"</{root}>"


def test_a_page_and_its_fields(project, web):
    web["/"] = page("Home", "/old")
    web["/old"] = moved("/new")
    web["/new"] = page(" New \n page", head='<meta name="robots" content="noindex">')
    project.crawl(seeds=web.url(), pages="all").wait()
    _, new = project.items()
    assert new.pop("fetched_at").endswith("Z")
    assert new == {
        "url": web.url("/new"),
        "redirects": [web.url("/old")],
        "status": 200,
        "content_type": "text/html; charset=utf-8",
        "depth": 1,
        "referrer": web.url(),
        "seed": web.url(),
        "tag": None,
        "title": "New page",
        "noindex": True,
        "html": web.routes["/new"],
    }


def test_chosen_fields_and_csv_cells_stay_text(project, web):
    web["/"] = '<title>=1+1</title><a href="/#top">Up <b>here</b></a><a href="mailto:a@b.test">Mail</a>'
    project.crawl(seeds=web.url(), fields="title,links,headers", out="pages.csv").wait()
    (row,) = project.items("pages.csv")
    assert row["title"] == "'=1+1" and '"content-type":"text/html' in row["headers"]
    assert (
        row["links"]
        == f'[{{"url":"{web.url()}#top","text":"Up here"}},{{"url":"mailto:a@b.test","text":"Mail"}}]'
    )


def test_what_is_followed(project, web):
    links = [
        "/yes",
        "/no/x",
        "/other",
        "/yes.ZIP",
        "/yes/a/a/a/a/",
        web.url("/yes", "elsewhere"),
        "http://[bad",
    ]
    frames = "<area href=/yes/area><iframe src=/yes/iframe></iframe><!-- <a href=/yes/comment> -->"
    web["/"] = page("Home", *links, "/yes?utm_source=x", web.url("/yes", "sub.site")) + frames
    log = project.crawl(seeds=web.url(), allow="/(yes|no)", deny="/no/").wait().log
    assert sorted(web.asked("site")) == ["/", "/yes", "/yes/area", "/yes/iframe"]
    assert web.asked("sub.site") == ["/yes"] and not web.asked("elsewhere")
    for reason, count in {"filtered": 2, "bad_extension": 1, "trap": 1, "out_of_scope": 1}.items():
        assert f"'larbin/error/{reason}': {count}," in log


def test_base_and_legacy_encodings(project, web):
    html = '<meta charset="gbk"><base href="/新闻/"><title>新闻</title><a href="a?q=新&amp;r=1">x</a>'
    web["/"] = Reply(html.encode("gbk"), headers={"Content-Type": "text/html"})
    project.crawl(seeds=web.url()).wait()
    assert project.items()[0]["title"] == "新闻"
    assert web.asked() == ["/", "/%E6%96%B0%E9%97%BB/a?q=%D0%C2&r=1"]


def test_nofollow_and_meta_refresh(project, web):
    web["/"] = page("Home", "/meta", "/header", "/theirs", "/refresh", "/slow")
    web["/meta"] = page("meta", "/no", head='<meta name="LARBINPACK" content="none">')
    web["/header"] = Reply(page("header", "/no"), headers={"X-Robots-Tag": "larbinpack: nofollow"})
    web["/theirs"] = Reply(page("theirs", "/a"), headers={"X-Robots-Tag": "otherbot: nofollow"})
    web["/refresh"] = page("stub", head='<meta http-equiv="refresh" content="0; url=/b">')
    web["/slow"] = page("slow", head='<meta http-equiv="refresh" content="60; url=/c">')
    for path in "abc":
        web[f"/{path}"] = page(path)
    project.crawl(seeds=web.url(), pages="all").wait()
    assert {item["title"] for item in project.items()} == {"Home", "meta", "header", "theirs", "slow", *"abc"}
    assert "/no" not in web.asked()


def test_a_shallower_path_is_followed_again_but_written_once(project, web):
    web["fast/"] = page("fast", "/1")
    web["fast/1"] = page("1", "/target")
    web["fast/target"] = page("target", "/beyond")
    web["fast/beyond"] = page("beyond", "/too-deep")
    web["slow/"] = Reply(page("slow", web.url("/target", "fast")), wait=1)
    project.crawl(seeds=f"{web.url('/', 'fast')},{web.url('/', 'slow')}", scope="web", DEPTH_LIMIT=2).wait()
    assert sorted(item["title"] for item in project.items()) == ["1", "beyond", "fast", "slow", "target"]
    assert "/too-deep" not in web.asked()


def test_depth_in_site_restarts_on_a_new_host(project, web):
    web.tree(7, "b")
    web["a/"] = page("a", "/1")
    web["a/1"] = page("a 1", "/2", web.url("/", "b"))
    project.crawl(seeds=web.url("/", "a"), scope="web", LARBIN_DEPTH_IN_SITE=1).wait()
    assert (web.asked("a"), web.asked("b")) == (["/", "/1"], ["/", "/1", "/2"])


def test_duplicates_are_per_site_and_their_links_are_followed(project, web):
    web["/"] = page("Home", "/a/", "/b/", "/9.99", "/19.99")
    web["/a/"] = web["/b/"] = page("copy", "leaf")
    web["/b/leaf"], web["/9.99"], web["/19.99"] = page("leaf"), page("9.99"), page("19.99")
    seeds = f"{web.url()},{web.url('/', 'twin')}"
    for out, settings, count in [
        ("site.jsonl", {}, 10),
        ("across.jsonl", {"LARBIN_DEDUP_ACROSS_SITES": True}, 5),
        ("off.jsonl", {"LARBIN_DEDUP": "off"}, 12),
        ("classic.jsonl", {"LARBIN_DEDUP": "classic", "LARBIN_SEEN": "classic", "JOBDIR": "job"}, 4),
    ]:
        project.crawl(seeds=seeds, out=out, **settings).wait()
        assert len(project.items(out)) == count, out
    assert int.from_bytes((project.folder / "job/dupfile.bin").read_bytes()).bit_count() == 4


def test_hooks_and_the_link_filter(project, web):
    project.write(
        "project_spiders.py",
        """
        from larbinpack import LarbinSpider

        class Hooked(LarbinSpider):
            name, fields = "hooked", "title"

            def init_output(self):
                self.failures = []

            def loaded(self, page):
                yield {"shout": page.title.upper()}

            def failure(self, error):
                self.failures.append(f"{error.reason} {error.status}")

            def output_stats(self):
                return {"failures": self.failures}

            def filter_link(self, link):
                link.priority = 5 * link.url.endswith("last")
                if not link.url.endswith("drop"):
                    return link.url.replace("old", "new") if "old" in link.url else link
        """,
    )
    web["/"] = page("home", "/drop", "/old", "/missing", "/last")
    web["/new"], web["/last"] = page("new"), page("last")
    log = project.crawl("hooked", seeds=web.url(), LARBIN_FAILURES="failed.jsonl").wait().log
    assert project.items() == [{"shout": "HOME"}, {"shout": "LAST"}, {"shout": "NEW"}]
    assert "{'failures': ['http_error 404']}" in log and "/drop" not in web.asked()
    (failure,) = project.items("failed.jsonl")
    assert (failure["url"], failure["reason"], failure["referrer"]) == (
        web.url("/missing"),
        "http_error",
        web.url(),
    )


def test_sitemaps_come_after_links_and_obey_scope(project, web):
    web.tree(3)
    web["/robots.txt"] = f"Sitemap: {web.url('/index.xml')}"
    web["/index.xml"] = Reply(sitemap("/map.xml.gz", "/list.txt", kind="sitemap"), headers=XML)
    listed = sitemap(web.url("/orphan?a=1&b=2"), web.url("/", "elsewhere"), web.url("/2"))
    web["/map.xml.gz"] = Reply(gzip.compress(listed.encode()), headers={"Content-Type": "application/gzip"})
    web["/list.txt"] = Reply(web.url("/listed"), headers={"Content-Type": "text/plain"})
    project.crawl(seeds=web.url()).wait()
    assert web.asked() == [
        "/",
        "/1",
        "/2",
        "/index.xml",
        "/map.xml.gz",
        "/list.txt",
        "/orphan?a=1&b=2",
        "/listed",
    ]
    web.hits.clear()
    project.crawl(seeds=web.url(), DEPTH_LIMIT=5).wait()
    assert web.asked() == ["/", "/1", "/2"]


def test_a_seed_may_be_a_sitemap_or_robots_txt(project, web):
    bomb = '<!DOCTYPE urlset [<!ENTITY a "aaaa"><!ENTITY file SYSTEM "file:///etc/hostname">]>'
    web["a/maps/feed"] = Reply(bomb + sitemap(web.url("/x", "a"), web.url("/&a;&file;", "a")), headers=XML)
    web["b/robots.txt"] = Reply("User-agent: *\nDisallow: /\n", headers={"Content-Type": "text/plain"})
    web["/x"] = page("x", "/y")
    project.crawl(seeds=f"{web.url('/maps/feed', 'a')},{web.url('/robots.txt', 'b')}", scope="seeds").wait()
    assert web.asked("a") == ["/maps/feed", "/x", "/&a;&file;"]
    assert set(project.urls()) == {web.url("/x", "a"), web.url("/robots.txt", "b")}


def test_seeds_from_standard_input_with_bad_lines_and_bare_hosts(project, web):
    web["www.bare/"], web["plain/"] = page("www"), page("plain")
    web["bare/"] = web["bare/robots.txt"] = Reply(status=0)
    project.write("in.txt", f"plain.localhost:{web.port}\nnot a url\nBARE.localhost:{web.port}\n")
    with (project.folder / "in.txt").open() as lines:
        log = project.crawl(seeds="-", popen={"stdin": lines}).wait().log
    assert set(project.urls()) == {web.url("/", "plain"), web.url("/", "www.bare")}
    assert "line 2 of standard input: 'not a url'" in log


def test_credentials_are_sent_but_never_shown(project, web):
    web["site/"] = page("Home", "/missing", web.url("/", "other").replace("//", "//link:hunter2@"))
    web["other/"] = page("Other")
    seed = web.url().replace("//", "//me:hunter2@")
    settings = {"LOG_LEVEL": "DEBUG", "LARBIN_FAILURES": "failed.jsonl", "seed_report": "seeds.csv"}
    project.crawl(seeds=seed, scope="web", fields="url,seed,referrer,links", **settings).wait()
    sent = {hit.host: hit.headers["Authorization"] for hit in web.hits if hit.path == "/"}
    assert sent == {"site": "Basic bWU6aHVudGVyMg==", "other": None}
    assert not any("hunter2" in (hit.headers["Referer"] or "") for hit in web.hits)
    assert not [path for path in project.folder.glob("*.*") if "hunter2" in path.read_text()]


def test_a_budget_per_host(project, web):
    web.tree(30, "a")
    web.tree(3, "b")
    project.crawl(seeds=f"{web.url('/', 'a')},{web.url('/', 'b')}", LARBIN_MAX_HOST_PAGES=5).wait()
    assert (len(web.asked("a")), len(web.asked("b"))) == (5, 3)
