"""Main content on sites that were held out of training, beside two other extractors, with the cost of each.

Usage: python -m benchmarks.content PAGES   (training/README.md describes the folder)

The sites are split into four folds, and each page is read with weights trained on the other three.
Needs torch, trafilatura and pagesift, and Debian's python3.11-doc, python-django-doc and postgresql-doc-15.
"""

import argparse
import io
import re
import tempfile
import textwrap
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import lxml.html
import pagesift
import trafilatura

from larbinpack.extract.chunks import plain_text
from larbinpack.extract.content import Content, selection
from larbinpack.extract.content.network import Model
from training.examples import examples_of
from training.fit import fit
from training.pages import FOLDS, SETS, Page, Tally, fold_of, read_pages, summarize, tally

URL = "https://docs.example/page.html"
# The site's name, its folder, then XPaths for the content and for the menus, read off its template.
MANUALS = {
    "python": ("python3.11/html", "//*[@role='main']", "//*[@role='navigation'] | //div[@class='footer']"),
    "djangoproject": (
        "python-django-doc/html",
        "//*[@id='yui-main']",
        "//*[@id='hd' or @id='sidebar' or @id='ft']",
    ),
    "postgresql": (
        "postgresql-doc-15/html",
        "//body/div[not(starts-with(@class, 'nav'))]",
        "//div[@class='navheader' or @class='navfooter']",
    ),
}
Extractor = Callable[[str], str]
# Each gives text, then Markdown.
EXTRACTORS: dict[str, tuple[Extractor, Extractor]] = {
    "larbinpack": (lambda html: Content(html, URL).text, lambda html: Content(html, URL).markdown),
    "trafilatura": (
        lambda html: trafilatura.extract(html, include_comments=False) or "",
        lambda html: trafilatura.extract(html, include_comments=False, output_format="markdown") or "",
    ),
    "pagesift": (  # it gives only Markdown
        lambda html: plain_text(pagesift.convert(html, URL).markdown or ""),
        lambda html: pagesift.convert(html, URL).markdown or "",
    ),
}


def held_out_models(pages: list[Page], folder: Path) -> list[Model]:
    paths = [folder / f"{fold}.npz" for fold in range(FOLDS)]
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        examples = examples_of(pages)
        for fold, path in enumerate(paths):
            fit([example for example in examples if example.page.fold != fold], path)
    return [Model(io.BytesIO(path.read_bytes())) for path in paths]


def using(model: Model) -> AbstractContextManager[object]:
    return patch.object(selection, "shipped_model", lambda: model)


def timed(extract: Extractor, html: str) -> tuple[str, float]:
    """Return the output, and the CPU milliseconds that it took."""
    started = time.process_time()
    output = extract(html)
    return output, (time.process_time() - started) * 1000


def score_sets(name: str, pages: list[Page], models: list[Model]) -> Iterator[str]:
    for set_name in SETS:
        tallies: dict[str, list[Tally]] = defaultdict(list)
        cost = 0.0
        for page in pages:
            if page.set == set_name:
                with using(models[page.fold]):
                    text, milliseconds = timed(EXTRACTORS[name][0], page.html)
                cost += milliseconds
                for kind in ("all", page.kind):
                    tallies[kind].append(tally(page, text))
        yield f"{name}, {set_name}: {cost / len(tallies['all']):.1f} CPU ms a page"
        for kind, rows in tallies.items():
            figures = "F1 {:.3f}  precision {:.3f}  recall {:.3f}".format(*summarize(set_name, rows))
            yield f"  {kind:14}{len(rows):5} pages  {figures}"


def score_manuals(name: str, models: list[Model], step: int) -> Iterator[str]:
    to_text, to_markdown = EXTRACTORS[name]
    for site, (folder, content_path, menu_path) in MANUALS.items():
        paths = sorted(Path("/usr/share/doc", folder).rglob("*.html"))[::step]
        if not paths:
            raise SystemExit(f"No pages under /usr/share/doc/{folder}: install its documentation package.")
        total: Counter[str] = Counter()
        cost = 0.0
        with using(models[fold_of(site)]):
            for path in paths:
                html = path.read_text(errors="replace")
                markdown, milliseconds = timed(to_markdown, html)
                cost += milliseconds
                total.update(score(html, content_path, menu_path, to_text(html), markdown))
        shares = [
            f"{total[kind]} {kind}: text {total[f'text_{kind}'] / total[kind]:.1%}, "
            f"Markdown {total[f'markdown_{kind}'] / total[kind]:.1%}"
            for kind in ("headings", "code")
        ]
        yield (
            f"{name}, {site}, {len(paths)} pages | {' | '.join(shares)} | "
            f"menus {total['leaked_labels'] / total['labels']:.1%} | {cost / len(paths):.1f} CPU ms a page"
        )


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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pages", type=Path, help="the folder of labelled pages")
    parser.add_argument(
        "--folds", type=Path, help="keep each fold's weights here, and use those that are here"
    )
    parser.add_argument("--only", choices=EXTRACTORS, help="measure one extractor")
    parser.add_argument("--step", type=int, default=1, help="read every STEP-th page of the manuals")
    args = parser.parse_args()
    pages = list(read_pages(args.pages))
    with tempfile.TemporaryDirectory() as scratch:
        models = held_out_models(pages, args.folds or Path(scratch))
    for name in [args.only] if args.only else EXTRACTORS:
        for line in chain(score_sets(name, pages, models), score_manuals(name, models, args.step)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
