"""A folder of Markdown, Parquet, compressed lines, chunks and reserved pages, in real crawls."""

import gzip
import json
import re
import subprocess
import sys

import pyarrow.parquet as pq

from larbinpack.net.codings import zstd
from tests.e2e.test_outputs import files_in, killed_midway
from tests.support.project import ENVIRONMENT, ROOT
from tests.support.web import Reply, page


def test_a_kill_leaves_each_page_once_in_each_output(project, web):
    web.tree(100)
    outputs = {
        "LARBIN_CORPUS_DIR": "corpus",
        "LARBIN_PARQUET_DIR": "pages.parquet",
        "LARBIN_PACKED_FEEDS": "pages.jsonl.gz",
    }
    killed_midway(project, web, fields="url,title,markdown", **outputs)
    urls, folder = sorted(set(project.urls())), project.folder
    assert len(urls) == len(files_in(folder / "corpus")) == 100
    assert sorted(pq.read_table(folder / "pages.parquet")["url"].to_pylist()) == urls
    with gzip.open(folder / "pages.jsonl.gz") as lines:
        assert sorted(json.loads(line)["url"] for line in lines) == urls


def test_a_refreshed_folder_equals_a_new_one_and_spares_other_files(project, web):
    web["/"] = page("Home", "/a", "/A", "/b", "/notes.md")
    web["/notes.md"] = Reply("# Notes\n\nOn tea.", headers={"Content-Type": "text/markdown"})
    for path in ("/a", "/A", "/b"):
        web[path] = page(f"Page {path}", text=f"All about {path}.")
    again = {"seeds": web.url(), "out": "corpus/", "refresh": 0, "JOBDIR": "job"}
    project.crawl(**again).wait()
    first = files_in(project.folder / "corpus")
    assert len({name.lower() for name in first}) == 5
    (project.folder / "corpus" / "mine.md").write_text("Mine")

    web["/a"], web["/b"] = page("Page /a", text="Rewritten."), Reply(status=404)
    project.crawl(**again).wait()
    project.crawl(seeds=web.url(), out="new/").wait()
    new = files_in(project.folder / "new")
    assert len(new) == 4 and files_in(project.folder / "corpus") == new | {"mine.md": b"Mine"}


def test_a_purpose_leaves_out_what_reserves_it(project, web):
    web["/robots.txt"] = Reply("User-agent: *\nContent-Signal: /closed ai-train=no\n")
    web["/"] = page("Home", "/closed", "/marked")
    web["/marked"] = page("Marked", "/behind", head='<meta name="tdm-reservation" content="1">')
    web["/behind"], web["/closed"] = page("Behind"), page("Closed")
    project.crawl(seeds=web.url(), out="pages.jsonl.zst", purpose="ai-train").wait()
    with zstd.open(project.folder / "pages.jsonl.zst") as lines:
        assert {json.loads(line)["title"] for line in lines} == {"Home", "Behind"}
    assert "/closed" not in web.asked()


def test_the_recipe_for_langchain(web):
    web["/"] = Reply(
        "<title>Tea</title><h1>Tea</h1><p>A drink.</p><h2 id=green>Green</h2><p>Steep it briefly.</p>"
    )
    (recipe,) = re.findall(
        r"```python\n(import larbinpack\n.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S
    )
    script = recipe.replace("https://example.com", web.url()) + "print(documents[-1].model_dump_json())"
    printed = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, timeout=60)
    document = json.loads(printed)
    assert "Steep it briefly." in document["page_content"]
    assert document["metadata"] == {
        "source": web.url("/#green"),
        "title": "Tea",
        "headings": ["Tea", "Green"],
    }
