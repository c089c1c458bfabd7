"""The docs say what the code does."""

import re

import pytest
import pytest_twisted
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings

from larbinpack import Addon, LarbinSpider, Reason
from larbinpack.options import ARGUMENTS, DECLARED
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "reference.md").read_text()


def rows(text, heading):
    section = text.partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in section.splitlines()
        if line.startswith("| `")
    ]


def test_the_settings():
    listed = {name: rest for name, *rest in rows(REFERENCE, "Settings")}
    assert list(listed) == list(DECLARED)
    for name, declared in DECLARED.items():
        argument, default, meaning = listed[name]
        assert argument == next((each for each, setting in ARGUMENTS.items() if setting == name), "")
        assert meaning == declared.metadata["meaning"].strip("`")
        if isinstance(declared.default, tuple) and declared.default:
            assert " ".join(declared.default) in " ".join(REFERENCE.split())
        else:
            assert default == ("" if declared.default in (None, ()) else str(declared.default))


def test_the_reasons():
    assert sorted(row[0] for row in rows(REFERENCE, "Reasons")) == sorted(Reason)


def test_the_stats_and_commands(project, web):
    web.tree(3)
    log = project.crawl(seeds=f"{web.url()},{web.url('/missing')},bad").wait().log
    ours = re.findall(r"'((?:larbin/(?!error)|hashdup/|dupefilter/|scheduler/(?!..queued))[\w/]+)': ", log)
    assert len(ours) > 12 and not [name for name in ours if f"`{name}`" not in REFERENCE]
    usage = project.scrapy("larbin", "--help").wait().log
    assert set(re.findall(r"^ {4}(\w+) ", usage, re.MULTILINE)) == set(
        re.findall(r"`scrapy larbin (\w+)`", REFERENCE)
    )


@pytest.mark.parametrize("is_larbin", [False, True])
@pytest_twisted.ensureDeferred
async def test_exactly_what_the_add_on_changes(is_larbin):
    before, kind = Settings(), LarbinSpider if is_larbin else type("Own", (Spider,), {"name": "own"})
    crawler = Crawler(kind, before)
    crawler.spider = kind.from_crawler(crawler, **({"seeds": "site.localhost"} if is_larbin else {}))
    Addon.update_pre_crawler_settings(after := crawler.settings)
    Addon(crawler).update_settings(after)
    before, after = before.copy_to_dict(), after.copy_to_dict()
    changed = {
        name: value for name, value in after.items() if value != before.get(name) and name != "LARBIN_SEEDS"
    }
    text = (ROOT / "docs" / "projects.md").read_text()
    listed = dict(rows(text, "For every spider") + rows(text, "For the larbin spider, also") * is_larbin)
    assert changed.keys() == listed.keys()
    assert all(
        listed[name] == str(value) for name, value in changed.items() if not isinstance(value, dict | list)
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_and_links_exist(page):
    text = page.read_text()
    assert set(re.findall(r"LARBIN_[A-Z_]*[A-Z]", text)) <= DECLARED.keys()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                anchor
            )
