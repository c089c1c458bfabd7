"""Bad input stops a crawl before any request, with one line that names the cause."""

import pytest

from tests.support.web import Reply, free_port


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"seeds": ""}, ["no seeds"]),
        ({"seeds": "missing.txt"}, ["missing.txt", "No such file"]),
        ({"seeds": "nonsense"}, ["'nonsense' is neither"]),
        ({"LARBIN_IP_DELEY": 1}, ["LARBIN_IP_DELEY", "did you mean LARBIN_IP_DELAY"]),
        ({"LARBIN_IP_DELAY": -1}, ["LARBIN_IP_DELAY", "0 or more"]),
        ({"DOWNLOAD_DELAY": "soon"}, ["DOWNLOAD_DELAY", "number"]),
        ({"scope": "planet"}, ["LARBIN_SCOPE", "site, domain"]),
        ({"scop": "web"}, ["did you mean scope"]),
        ({"allow": "("}, ["LARBIN_ALLOW", "regular expression"]),
        ({"fields": "url,titel"}, ["'titel'"]),
        ({"fields": "text", "select": "p["}, ["LARBIN_SELECT"]),
        ({"FEED_MODE": "create"}, ["pages.jsonl exists"]),
        ({"LARBIN_FAILURES": "pages.jsonl/failures.jsonl"}, ["not a folder"]),
        ({"TWISTED_REACTOR": "twisted.internet.selectreactor.SelectReactor"}, ["asyncio reactor"]),
        ({"SCHEDULER": "scrapy.core.scheduler.Scheduler"}, ["needs larbinpack's scheduler"]),
    ],
)
def test_bad_input_is_refused(project, web, values, words):
    project.write("pages.jsonl", "precious\n")
    project.crawl(**{"seeds": web.url()} | values).refused(*words)
    assert not web.hits
    assert (project.folder / "pages.jsonl").read_text() == "precious\n"


def test_a_refused_crawl_does_not_truncate_its_output(project):
    project.write("pages.jsonl", "precious\n")
    project.scrapy("crawl", "larbin", "-O", "pages.jsonl").refused("no seeds")
    assert (project.folder / "pages.jsonl").read_text() == "precious\n"


def test_every_seed_failing_is_an_error(project, web):
    web["/"] = Reply("", 403)
    assert (
        "Every seed failed: " + web.url() + ": http_error: status 403"
        in project.crawl(seeds=web.url()).wait(1).log
    )


@pytest.mark.parametrize("jobdir", ["", "job"])
def test_an_unreachable_seed_is_an_error(project, jobdir):
    log = project.crawl(seeds=f"http://127.0.0.1:{free_port()}/", JOBDIR=jobdir).wait(1).log
    assert "Every seed failed" in log and "no_connection" in log


def test_one_good_seed_is_enough(project, web):
    urls = web.tree(3)
    project.crawl(seeds=f"{web.url('/missing', 'other')},{web.url()}").wait()
    assert set(project.urls()) == urls
    assert not list(project.folder.glob("larbin-*")), "the temporary store is removed"


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        ("core.engine.ExecutionEngine", "_handle_downloader_output"),
        ("core.engine._Slot", "remove_request"),
        ("extensions.feedexport.FeedExporter", "_start_new_batch"),
    ],
)
def test_a_scrapy_without_one_of_our_hooks_is_refused(project, web, owner, name):
    project.configure(f"import scrapy.core.engine, scrapy.extensions.feedexport\ndel scrapy.{owner}.{name}")
    project.crawl(seeds=web.url()).refused(name, "upgrade larbinpack")
    assert not web.hits


def test_a_job_needs_no_unix_module(project, web):
    project.configure(
        """
        import builtins
        def refuse(name, scope=None, *others, real=builtins.__import__, **named):
            if name in ("fcntl", "resource") and (scope or {}).get("__name__", "").startswith("larbinpack"):
                raise ModuleNotFoundError(name, name=name)
            return real(name, scope, *others, **named)
        builtins.__import__ = refuse
        """
    )
    urls = web.tree(3)
    project.crawl(seeds=web.url(), JOBDIR="job").wait()
    assert set(project.urls()) == urls


def test_the_line_for_scrapy_list_and_scrapyd(project, web):
    project.configure('SPIDER_MODULES += ["larbinpack.scrapy_ext.spider"]')
    assert project.scrapy("list").wait().log.split() == ["larbin"]
    urls = web.tree(2)
    project.scrapy("crawl", "larbin", f"-aseeds={web.url()}", "-a_job=1f", "-opages.jsonl").wait()
    assert set(project.urls()) == urls


def test_without_turbohtml_only_what_needs_it_is_refused(project, web):
    project.configure("import sys\nsys.modules['turbohtml'] = None")
    project.crawl(seeds=web.url(), fields="url,markdown").refused("need turbohtml")
    urls = web.tree(2)
    project.crawl(seeds=web.url(), JOBDIR="job").wait()
    assert set(project.urls()) == urls
