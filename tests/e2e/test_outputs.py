"""The outputs that are files, and near-duplicates, in real crawls."""

import gzip
import random
import re
from pathlib import Path

import pytest
from fastwarc.warc import ArchiveIterator

from larbinpack.outputs.mirror import names_for
from tests.support.project import wait_until
from tests.support.web import Reply, page

PDF = {"Content-Type": "application/pdf"}
SPECIFIC = {"LARBIN_SPECIFIC": '{"application/pdf": ".pdf"}'}
FILES = {"LARBIN_SAVE_DIR": "save", "LARBIN_MIRROR_DIR": "mirror", "LARBIN_WARC_DIR": "warc"}


def stat(run, name):
    return int(re.search(rf"'{name}': (\d+)", run.log)[1])


def saved(root, gap=" "):
    """The URL and file of each line of the indexes."""
    entries = []
    for index in sorted(root.glob("d*/index")):
        for number, line in enumerate(index.read_text().splitlines()):
            url = line.removeprefix(f"{number:4}{gap}")
            assert url.startswith("http"), line
            (file,) = index.parent.glob(f"f{number:05}*")
            entries.append((url, file))
    return entries


def files_in(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def warc_records(folder):
    """The fields, HTTP head and payload of each record, through another library than wrote them."""
    records = []
    for path in sorted(folder.iterdir()):
        assert path.name.endswith(".warc.gz") and gzip.decompress(path.read_bytes()).startswith(
            b"WARC/1.1\r\n"
        )
        with path.open("rb") as file:
            for record in ArchiveIterator(file, parse_http=False):
                assert record.verify_block_digest()
                head, _, payload = record.reader.read().partition(b"\r\n\r\n")
                records.append((dict(record.headers.items()), head, payload))
    return records


def archived(folder, kind="response"):
    records = warc_records(folder)
    return {r[0]["WARC-Target-URI"]: r for r in records if r[0]["WARC-Type"] == kind}


def archived_pages(folder):
    return {url: record for url, record in archived(folder).items() if "Larbin-Role" not in record[0]}


def killed_midway(project, web, **settings):
    """Kill a crawl twice, with work committed and work not, and let it finish the third time."""
    settings |= {"seeds": web.url(), "JOBDIR": "job", "DOWNLOAD_DELAY": 0.02}
    for asked in (35, 70):
        run = project.crawl(**settings)
        wait_until(lambda asked=asked, run=run: len(web.asked()) >= asked or run.process.poll() is not None)
        run.kill()
        assert run.process.returncode == -9, run.log
    return project.crawl(**settings).wait()


def test_a_kill_loses_nothing_from_any_file_output(project, web):
    urls = web.tree(60)
    bodies = {url: web.routes["site/" + url.split("/")[3]].encode() for url in urls}
    for n in range(1, 31):
        web[f"site/{n}"] = web.routes[f"site/{n}"] + f"<a href=/{n}.pdf>report</a>"
        bodies[web.url(f"/{n}")] = web.routes[f"site/{n}"].encode()
        bodies[web.url(f"/{n}.pdf")] = body = random.Random(n).randbytes(100_000)
        web[f"/{n}.pdf"] = Reply(body, headers=PDF)
    run = killed_midway(project, web, **FILES, **SPECIFIC, LARBIN_SIZE_STATS=1, LARBIN_WARC_SIZE=500_000)
    root = project.folder

    assert {url: file.read_bytes() for url, file in saved(root / "save")} == bodies
    assert files_in(root / "mirror") == {"/".join(names_for(url)): body for url, body in bodies.items()}
    assert {url: record[2] for url, record in archived_pages(root / "warc").items()} == bodies
    found = {url: file.read_bytes() for url, file in saved(root / "specific", "  ")}
    assert found == {url: body for url, body in bodies.items() if url.endswith(".pdf")}
    assert not list(root.glob("specific/incoming-*"))
    assert stat(run, "larbin/sizes/pages") == len(bodies)
    assert stat(run, "larbin/sizes/bytes") == sum(map(len, bodies.values()))
    assert stat(run, "larbin/sizes/pages_from/98304") == 30
    assert "Page sizes: 90 pages" in run.log


def test_numbering_goes_on_past_a_torn_index_and_a_full_folder(project, web):
    (folder := project.folder / "save/d00000").mkdir(parents=True)
    (folder / "index").write_text("".join(f"{n:4} http://old.test/{n}\n" for n in range(1999)) + "1999 htt")
    urls = web.tree(3)
    project.crawl(seeds=web.url(), LARBIN_SAVE_DIR="save").wait()
    assert (folder / "index").read_text().endswith(f"1998 http://old.test/1998\n1999 {web.url()}\n")
    assert (folder / "f01999").read_text() == web.routes["site/"]
    assert sorted(files_in(project.folder / "save/d00001")) == ["f00000", "f00001", "index"]
    assert set((project.folder / "save/d00001/index").read_text().split()[1::2]) == urls - {web.url()}


def test_workers_share_folders(project, web, redis_server):
    hosts = [f"host{n:02}" for n in range(24)]  # so many that chance leaves no worker without one
    urls = set().union(*(web.tree(20, host) for host in hosts))
    project.write("seeds.txt", "\n".join(web.url("/", host) for host in hosts))
    settings = {**FILES, **redis_server.settings, "LARBIN_SIZE_STATS": 1, "DOWNLOAD_DELAY": 0.3}
    settings["LARBIN_IP_DELAY"] = 0
    runs = [project.crawl(seeds="seeds.txt", out=None, **settings) for _ in range(2)]
    assert all(stat(run.wait(), "item_scraped_count") for run in runs)
    assert (
        {url for url, _ in saved(project.folder / "save")}
        == urls
        == set(archived_pages(project.folder / "warc"))
    )
    assert all(url.split("/")[2][:6] in file.read_text() for url, file in saved(project.folder / "save"))
    assert max(stat(run, "larbin/sizes/pages") for run in runs) == len(urls)


def test_mirror_layout_is_larbins():
    assert names_for("http://127.0.0.1:81/a/?b=/c") == [
        "d00069",
        "127.0.0.1%3A81",
        "a",
        "index.html%3Fb=%2Fc",
    ]


def test_mirror_keeps_every_page_inside_its_folder(project, web):
    paths = ["/a", "/a/b", "/a/b/c", "/d/e", "/d", "/d/", "/d/index.html", "/d//e", "/d?q=1", "/d?q=2"]
    paths += ["/..%2f..%2f..%2fout", "/x?/../../../../out", "/nul%00", "/%E8%8C%B6", "/A"]
    paths += ["/" + "n" * 300 + end for end in ("1", "2", "/3")]
    paths += ["".join(f"/{n:0200}" for n in range(9)) + end for end in ("1", "2")]
    web["/"] = page("home", *paths)
    web.otherwise = lambda hit: Reply(status=404) if hit.path == "/robots.txt" else hit.path
    for _ in range(2):  # the second time, each overwrites its own file
        project.crawl(seeds=web.url(), LARBIN_MIRROR_DIR="deep/mirror").wait()
        files = files_in(project.folder / "deep")
        assert sorted(files.values()) == sorted(text.encode() for text in [*paths, web.routes["/"]])
    site = "mirror/" + "/".join(names_for(web.url())[:2])
    assert all(name.startswith(site + "/") for name in files)
    assert (files[f"{site}/a"], files[f"{site}/a#/b"], files[f"{site}/d/e"]) == (b"/a", b"/a/b", b"/d/e")


def test_specific_search(project, web):
    web["/"] = page("home", "/next", "/a.pdf", "/download", "/packed.pdf", "/drop.pdf", "/song.mp3")
    web["/next"] = page("next")
    for path in ("/a.pdf", "/download", "/drop.pdf"):
        web[path] = Reply(f"%PDF {path}", headers=PDF)
    web["/packed.pdf"] = Reply(gzip.compress(b"%PDF /packed.pdf"), headers=PDF | {"Content-Encoding": "gzip"})
    project.write(
        "project_spiders.py",
        """
        from pathlib import Path
        from scrapy.exceptions import DropItem

        class Picky:
            def process_item(self, item):
                if "drop" in item["url"]:
                    raise DropItem
                return item

            def close_spider(self):
                print("leftovers:", len(list(Path("specific").glob("incoming-*"))))
        """,
    )
    (project.folder / "specific").mkdir()
    project.write("specific/incoming-from-a-kill", "")
    run = project.crawl(seeds=web.url(), ITEM_PIPELINES='{"project_spiders.Picky": 1}', **SPECIFIC).wait()
    entries = saved(project.folder / "specific", "  ")
    assert {url: (file.suffix, file.read_text()) for url, file in entries} == {
        web.url(path): (".pdf", f"%PDF {path}") for path in ("/a.pdf", "/download", "/packed.pdf")
    }
    assert web.asked().index("/a.pdf") < web.asked().index("/next") and "/song.mp3" not in web.asked()
    assert "leftovers: 0" in run.log


@pytest.mark.parametrize(
    ("setting", "kept"),
    [("LARBIN_SIZE_STATS", []), ("LARBIN_IMAGES", ["/i.png"]), ("LARBIN_ANY_TYPE", ["/a.zip", "/data"])],
)
def test_other_types_are_settings(project, web, setting, kept):
    web["/"] = page("home", "/a.zip", "/data", text="<img src=/i.png>")
    for path, kind in {"/i.png": "image/png", "/a.zip": "application/zip", "/data": "text/csv"}.items():
        web[path] = Reply(b"\0" + path.encode(), headers={"Content-Type": kind})
    project.crawl(seeds=web.url(), LARBIN_SAVE_DIR="save", **{setting: 1}).wait()
    found = {url: file.read_bytes() for url, file in saved(project.folder / "save")[1:]}
    assert found == {web.url(path): b"\0" + path.encode() for path in kept}


def test_warc_heads_agree_with_bodies_and_duplicates_are_revisits(project, web):
    text = page("茶", text="tea " * 500).encode()
    packed = gzip.compress(text)
    web["/"] = page("home", "/packed", "/copy", "/empty")
    web["/packed"] = Reply(
        b"%x\r\n%b\r\n0\r\n\r\n" % (len(packed), packed),
        headers={
            "Content-Encoding": "gzip",
            "Transfer-Encoding": "chunked",
            "Content-Length": None,
            "X-Tea": "茶",
        },
    )
    web["/copy"], web["/empty"] = text, ""
    seed = web.url().replace("//", "//user:secret@")
    project.crawl(seeds=seed, fields="title", LARBIN_WARC_DIR="warc", LARBIN_WARC_SIZE=1).wait()
    folder = project.folder / "warc"
    kinds = [fields["WARC-Type"] for fields, *_ in warc_records(folder)]
    assert kinds[::3] == ["warcinfo"] * len(list(folder.iterdir())) and set(kinds[2::3]) == {"request"}
    original, head, payload = archived(folder)[web.url("/packed")]
    assert payload == packed and head.startswith(b"HTTP/1.1 200 OK\r\n") and "茶".encode() in head
    framing = b"Content-Encoding: gzip\r\nContent-Length: %d" % len(packed)
    assert framing in head and b"Transfer-Encoding" not in head
    assert {hit.headers["Accept-Encoding"] for hit in web.hits if hit.path == "/packed"} == {"gzip"}
    revisit, head, payload = archived(folder, "revisit")[web.url("/copy")]
    assert framing in head
    assert payload == b"" == archived(folder)[web.url("/empty")][2]
    assert revisit["WARC-Payload-Digest"] == original["WARC-Payload-Digest"]
    assert revisit["WARC-Refers-To"] == original["WARC-Record-ID"]
    assert revisit["WARC-Refers-To-Target-URI"] == web.url("/packed")
    assert revisit["WARC-Refers-To-Date"] == original["WARC-Date"]
    assert "secret" not in str(warc_records(folder))
    with sorted(folder.iterdir())[2].open("rb") as file:
        assert [r.verify_payload_digest() for r in ArchiveIterator(file) if r.is_http] == [True, True]


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bytes, lambda text: gzip.compress(text[:99]) + gzip.compress(text[99:])],
    ids=["gzip", "falsely labelled", "two members"],
)
def test_a_warc_replays_whole_however_a_body_was_sent(project, web, pack):
    text = page("Tea", text="tea " * 500)
    web["/"] = Reply(pack(text.encode()), headers={"Content-Encoding": "gzip"})
    project.crawl(seeds=web.url(), LARBIN_WARC_DIR="warc").wait()
    project.scrapy("larbin", "replay", "warc", "-O", "replayed.jsonl").wait()
    assert [item["html"] for item in project.items("replayed.jsonl")] == [text]


def test_a_torn_warc_is_mended_by_the_next_crawl(project, web):
    urls = web.tree(3)
    project.crawl(seeds=web.url(), LARBIN_WARC_DIR="warc").wait()
    (path,) = (project.folder / "warc").iterdir()
    with path.open("rb") as file:
        last_request = [record.stream_pos for record in ArchiveIterator(file)][-1]
    Path(f"{path}.open").write_bytes(path.read_bytes()[: last_request - 5])
    path.unlink()
    web["other/"] = page("other")
    project.crawl(seeds=web.url("/", "other"), LARBIN_WARC_DIR="warc").wait()
    assert set(archived_pages(project.folder / "warc")) == urls - {web.url("/2")} | {web.url("/", "other")}


def test_the_response_behind_a_projects_items_is_stored_once(project, web):
    web["/"] = page("home")
    project.write(
        "project_spiders.py",
        f"""
        import scrapy

        class Own(scrapy.Spider):
            name, start_urls = "own", ["{web.url()}"]

            def parse(self, response):
                return [{{"n": 1}}, {{"n": 2}}]
        """,
    )
    project.crawl("own", **FILES).wait()
    assert [url for url, _ in saved(project.folder / "save")] == [web.url()]
    records = warc_records(project.folder / "warc")
    assert [r[0]["WARC-Type"] for r in records if r[0].get("WARC-Target-URI") == web.url()] == [
        "response",
        "request",
    ]


def test_a_failed_write_stops_the_crawl_and_loses_nothing(project, web):
    urls = web.tree(5)
    (project.folder / "save").mkdir()
    project.write("save/d00000", "a file in the way")
    settings = {"seeds": web.url(), "JOBDIR": "job", "LARBIN_SAVE_DIR": "save"}
    assert "Stopping: " in project.crawl(**settings).wait(code=1).log
    (project.folder / "save/d00000").unlink()
    project.crawl(**settings).wait()
    assert {url for url, _ in saved(project.folder / "save")} == urls


def test_an_unwritable_folder_is_refused_before_anything_is_made(project, web):
    project.crawl(seeds=web.url(), **FILES | {"LARBIN_MIRROR_DIR": "scrapy.cfg"}).refused(
        "scrapy.cfg", "folder"
    )
    assert not web.hits and not (project.folder / "warc").exists()


def test_a_missing_library_names_its_extra(project, web):
    project.configure("import sys; sys.modules['pymongo'] = None")
    project.crawl(seeds=web.url(), LARBIN_MONGO_URL="x").refused("[mongodb]")


def story(number, alphabet, space, date):
    rng = random.Random(number)
    words = space.join("".join(rng.choices(alphabet, k=3)) for _ in range(300))
    return f"<title>Story {number}</title><nav>Home News</nav><h1>Story {number}</h1><p>{words}<p>{date}"


def test_near_duplicates_are_dropped_within_a_site_across_kills(project, web):
    scripts = [("abcdefghijklmnopqrstuvwxyz", " "), ([chr(0x4E00 + n) for n in range(900)], "")]
    stories, copies = ([f"/{kind}/{n}" for n in range(45)] for kind in ("story", "copy"))
    web["site/"] = page("home", *stories, *copies, web.url("/copy/0", "other.site"))
    for n in range(45):
        web[stories[n]] = story(n, *scripts[n % 2], "1 May 2020")
        web[copies[n]] = story(n, *scripts[n % 2], "9 June 2021")
    killed_midway(project, web, LARBIN_DEDUP="near", LARBIN_FAILURES="failures.jsonl", LARBIN_WARC_DIR="warc")
    assert set(project.urls()) == {web.url(), *map(web.url, stories), web.url("/copy/0", "other.site")}
    assert {failure["url"]: failure["detail"] for failure in project.items("failures.jsonl")} == {
        web.url(copy): f"nearly the same as {web.url(original)}"
        for copy, original in zip(copies, stories, strict=True)
    }
    assert archived(project.folder / "warc")[web.url("/copy/1")][2] == web.routes["/copy/1"].encode()
