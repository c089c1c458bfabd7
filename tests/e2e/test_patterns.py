"""pages=content as users meet it: the summary, why, the archives, and workers."""

from warcio import ArchiveIterator

from tests.e2e.test_commands import larbin
from tests.unit.features.test_patterns import wiki


def test_nothing_is_silent_and_the_archives_keep_all_that_was_fetched(project, web):
    job = {"JOBDIR": "job"}
    wiki(web)
    run = project.crawl(seeds=web.url(), LARBIN_WARC_DIR="warc", LARBIN_MIRROR_DIR="mirror", **job).wait()
    pattern, asked = web.url("/wiki/*?do=edit"), set(map(web.url, web.asked()))
    assert f"of {pattern}, such as" in run.log
    assert f"of {pattern}, such as" in larbin(project, "status", **job)

    held = next(url for n in range(40) if (url := web.url(f"/wiki/note{n}?do=edit")) not in asked)
    assert f"skipped: barren: {pattern}: the last" in larbin(project, "why", held, **job)
    with next((project.folder / "warc").glob("*.gz")).open("rb") as file:
        assert asked <= {record.rec_headers["WARC-Target-URI"] for record in ArchiveIterator(file)}
    assert sum(path.is_file() for path in (project.folder / "mirror").rglob("*")) == len(asked) < 65
