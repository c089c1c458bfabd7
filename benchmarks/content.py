"""How much of Debian's documentation the content extractor keeps, and how much of its menus.

Needs python3.11-doc, python-django-doc and postgresql-doc-15. Pages are split by a hash of their
path: tune with --tuning, and report the other two thirds. --compare adds other installed extractors.
"""

import argparse
import re
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zlib import crc32

import lxml.html
import turbohtml

from larbinpack.extract.content import Content

URL = "https://docs.example/page.html"
# Folder, then XPaths for the content and for the menus, read off each site's template.
SITES = {
    "Python": ("python3.11/html", "//*[@role='main']", "//*[@role='navigation'] | //div[@class='footer']"),
    "Django": ("python-django-doc/html", "//*[@id='yui-main']", "//*[@id='hd' or @id='sidebar' or @id='ft']"),
    "PostgreSQL": (
        "postgresql-doc-15/html",
        "//body/div[not(starts-with(@class, 'nav'))]",
        "//div[@class='navheader' or @class='navfooter']",
    ),
}
Extractor = Callable[[str], tuple[str, str]]


def pages(folder: Path, tuning: bool) -> Iterator[str]:
    paths = sorted(folder.rglob("*.html"))
    if not paths:
        raise SystemExit(f"No pages under {folder}: install its documentation package.")
    for path in paths:
        if (crc32(str(path.relative_to(folder)).encode()) % 3 == 0) == tuning:
            yield path.read_text(errors="replace")


def extractors() -> Iterator[tuple[str, Extractor]]:
    def ours(html: str) -> tuple[str, str]:
        content = Content(html, URL)
        return content.text, content.markdown

    def best_block(html: str) -> tuple[str, str]:
        block = turbohtml.parse(html).main_content()
        return (block.to_text(), block.to_markdown()) if block else ("", "")

    yield "larbinpack", ours
    yield "turbohtml alone", best_block
    with suppress(ImportError):
        from resiliparse.extract.html2text import extract_plain_text

        yield "resiliparse", lambda html: (extract_plain_text(html, main_content=True), "")
    with suppress(ImportError):
        from trafilatura import extract

        yield "trafilatura", lambda html: (extract(html) or "", extract(html, output_format="markdown") or "")


def letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def without_targets(markdown: str) -> str:
    return re.sub(r"\]\([^ )]*( \".*?\")?\)", "]", markdown)


def lines_of(code: str) -> str:
    """Make code comparable at any depth of list, keeping its line breaks and relative indentation."""
    lines = code.replace("\xa0", " ").splitlines()
    return textwrap.dedent("\n".join(line.rstrip() for line in lines)).strip("\n")


def score(html: str, content_path: str, menu_path: str, text: str, markdown: str) -> Counter[str]:
    """Judge with lxml, so that the extractor's parser does not mark its own work."""
    tree = lxml.html.fromstring(html.encode(), parser=lxml.html.HTMLParser(encoding="utf-8"))
    parts = tree.xpath(content_path)
    headings = Counter(letters(h.text_content()) for p in parts for h in p.iter(*(f"h{n}" for n in "123456")))
    del headings[""]
    code = Counter(lines_of(pre.text_content()) for part in parts for pre in part.iter("pre"))
    del code[""]
    marked = re.findall(r"^[ >*-]*#{1,6} (.*)", without_targets(markdown), re.M)
    fences = re.findall(r"^([ >*\d.-]*)(`{3,})[^`\n]*\n(.*?)^[ >]*\2$", markdown, re.M | re.S)
    fenced = ["\n".join(line[len(margin) :] for line in block.splitlines()) for margin, _, block in fences]
    text_lines = Counter(map(letters, text.splitlines()))
    squeezed, kept = "".join(text.split()), letters(text)
    # Only a label that the content lacks can show that a menu leaked.
    wanted = letters("".join(part.text_content() for part in parts))
    labels = {letters(label) for menu in tree.xpath(menu_path) for label in menu.itertext()}
    labels = {label for label in labels if len(label) > 3 and label not in wanted}
    return Counter(
        headings=headings.total(),
        text_headings=(headings & text_lines).total(),
        markdown_headings=(headings & Counter(map(letters, marked))).total(),
        code=code.total(),
        text_code=sum(count for block, count in code.items() if "".join(block.split()) in squeezed),
        markdown_code=(code & Counter(map(lines_of, fenced))).total(),
        labels=len(labels),
        leaked_labels=sum(label in kept for label in labels),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the third of the pages meant for tuning")
    parser.add_argument("--compare", action="store_true", help="measure the other extractors too")
    args = parser.parse_args()
    for name, extract in islice(extractors(), None if args.compare else 1):
        for site, (folder, content_path, menu_path) in SITES.items():
            total: Counter[str] = Counter()
            seconds = 0.0
            for html in pages(Path("/usr/share/doc", folder), args.tuning):
                started = time.process_time()
                text, markdown = extract(html)
                seconds += time.process_time() - started
                total.update(score(html, content_path, menu_path, text, markdown), pages=1)
            shares = [
                f"{total[kind]} {kind}: text {total[f'text_{kind}'] / total[kind]:.1%}, "
                f"Markdown {total[f'markdown_{kind}'] / total[kind]:.1%}"
                for kind in ("headings", "code")
            ]
            print(
                f"{name}, {site}, {total['pages']} pages | {' | '.join(shares)} | "
                f"menus {total['leaked_labels'] / total['labels']:.1%} | "
                f"{seconds / total['pages'] * 1000:.1f} ms a page"
            )


if __name__ == "__main__":
    main()
