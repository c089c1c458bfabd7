"""``larbinpack crawl``, in a folder that holds no project."""

import json
import re
import signal
import subprocess
import sys

import pytest

from larbinpack.options import ARGUMENTS
from tests.support.project import ENVIRONMENT, wait_until
from tests.support.web import page

COMMAND = [sys.executable, "-m", "larbinpack"]


@pytest.fixture
def larbinpack(tmp_path):
    def run(*arguments, code=0, **options):
        command = [*COMMAND, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=90, **options
        )
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done

    return run


def urls_in(text):
    return [json.loads(line)["url"] for line in text.splitlines()]


def test_a_clean_crawl_takes_about_ten_lines(larbinpack, web, tmp_path):
    urls = web.tree(9)
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = not_to_be_imported\n")
    done = larbinpack("crawl", web.url(), "-o", "pages.jsonl", "--delay", 0.05)
    assert set(urls_in((tmp_path / "pages.jsonl").read_text())) == urls and min(web.gaps()) >= 0.05
    assert done.stdout == "" and len(done.stderr.splitlines()) <= 10
    assert re.match(r"The crawl is complete\.\n.*  Pages +9 .*Output +pages.jsonl\n$", done.stderr, re.S)


def test_flags_repeat_and_pages_go_down_a_pipe(larbinpack, web):
    web.otherwise = lambda hit: page(hit.path, "/a1", "/a2", "/b1", "/b2", "/c1", f"{hit.path}/a1")
    flags = "--allow /a --allow /b --deny a2 --deny b2 --fields url --fields title,depth --depth 1 -v"
    headers = ["--header", "X-One: 1", "--header", "X-Two: 2, 3"]
    done = larbinpack("crawl", "-", *flags.split(), *headers, "--delay=0", "-o", "-", input=web.url())
    assert sorted(urls_in(done.stdout)) == [web.url("/"), web.url("/a1"), web.url("/b1")]
    assert json.loads(done.stdout.splitlines()[0]) == {"url": web.url(), "title": "/", "depth": 0}
    assert (web.hits[-1].headers["X-One"], web.hits[-1].headers["X-Two"]) == ("1", "2, 3")
    assert "Dumping Scrapy stats" in done.stderr


def test_depth_0_is_the_seeds_alone(larbinpack, web):
    web.tree(7)
    done = larbinpack(
        "crawl", web.url(), web.url("/1"), "--depth=0", "--delay=0", "-o", "-:csv", "--fields=url"
    )
    assert done.stdout.split() == ["url", web.url(), web.url("/1")]


def test_a_reader_that_has_had_enough_ends_the_crawl(web, tmp_path):
    web.otherwise = lambda hit: page(hit.path, f"/{len(web.hits)}", f"/{len(web.hits)}b")
    command = [*COMMAND, "crawl", web.url(), "--delay=0", "-o", "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, text=True, **pipes) as process:
        try:
            assert urls_in(process.stdout.readline()) == [web.url()]
            process.stdout.close()
            process.wait(60)
        finally:
            process.kill()
        said = process.stderr.read()
    assert "Traceback" not in said and "Exception ignored" not in said and len(said.splitlines()) < 15, said


@pytest.mark.slow
def test_a_job_is_interrupted_resumed_and_looked_into(larbinpack, web, tmp_path):
    urls = web.tree(30)
    arguments = ["crawl", web.url(), "--job", "job", "-o", "pages.json"]
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE
    ) as first:
        wait_until(web.asked)
        first.send_signal(signal.SIGINT)
        assert b"WARNING: The crawl is not complete" in first.communicate(timeout=60)[1]
    assert "Resuming the job" in larbinpack(*arguments, "--delay=0").stderr
    assert sorted(item["url"] for item in json.loads((tmp_path / "pages.json").read_text())) == sorted(urls)
    assert re.search(r"Pages +30 ", larbinpack("status", "--job", "job").stdout)


def test_a_second_run_cannot_spoil_a_json_file(larbinpack, web, tmp_path):
    (tmp_path / "pages.json").write_text("[{}]")
    assert "use -O" in larbinpack("crawl", web.url(), "-o", "pages.json", code=1).stderr
    assert (tmp_path / "pages.json").read_text() == "[{}]" and not web.hits


def test_arguments_add_up_under_scrapy_crawl(project, web):
    web.tree(7)
    web.tree(1, "other")
    seeds = [web.url(), web.url(host="other")]
    arguments = [f"-aseeds={seeds[0]}", f"-aseeds={seeds[1]}", "-adeny=/2$", "-adeny=/3$"]
    log = project.scrapy("crawl", "larbin", *arguments, "-o", "pages.jsonl").wait().log
    assert set(project.urls()) == {*seeds, web.url("/1"), web.url("/4")} and "FEED_MODE" not in log


@pytest.mark.slow
def test_workers_need_no_project(larbinpack, web, tmp_path, redis_server):
    urls = web.tree(3) | web.tree(3, "other")
    seeds = [f"-aseeds={web.url()}", f"-aseeds={web.url(host='other')}"]
    larbinpack("workers", 1, *seeds, "-o", "pages.jsonl", "--job", redis_server.url, "-sDOWNLOAD_DELAY=0")
    assert set(urls_in((tmp_path / "pages-1.jsonl").read_text())) == urls


@pytest.mark.slow
def test_mistakes_get_one_line(larbinpack, web):
    for arguments, words in [
        ([], "name a URL"),
        (["--job", "typo"], "typo holds no job"),
        ([web.url(), "--scope", "world"], "--scope is wrong: 'world' is not one of"),
        ([web.url(), "--deny", "a", "--deny", "("], "--deny is wrong: not a regular expression"),
        ([web.url(), "--header", "hush"], "--header is wrong"),
        ([web.url(), "--delay", "-1"], "--delay: expected a number of 0 or more"),
        ([web.url(), "--dept", "1"], "unrecognized arguments: --dept"),
        ([web.url(), "-o", "pages.doc"], "cannot tell what to write to pages.doc"),
        (["seeds.txt"], "cannot read the seeds in seeds.txt"),
    ]:
        (line,) = larbinpack("crawl", *arguments, code=1).stderr.splitlines()
        assert line.startswith("larbinpack: ") and words in line and "hush" not in line
    assert not web.hits
    assert "ERROR: Every seed failed" in larbinpack("crawl", web.url(), "--delay=0", code=1).stderr


def test_help_has_every_argument(larbinpack):
    text = larbinpack("crawl", "--help").stdout
    flags = [*(name.replace("_", "-") for name in ARGUMENTS), "job", "delay", "depth"]
    assert text.startswith("usage: larbinpack crawl") and all(f"  --{flag}" in text for flag in flags)
    assert re.fullmatch(r"larbinpack [\d.]+\n", larbinpack("--version").stdout)


def test_other_scrapy_commands_import_nothing_more_of_ours():
    script = """if True:
        import sys, scrapy.cmdline
        before = set(sys.modules)
        import larbinpack.cli.command
        print(*sorted(set(sys.modules) - before))
    """
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert imported == ["larbinpack", "larbinpack.cli", "larbinpack.cli.command"]
