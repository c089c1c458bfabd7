"""Recall, wrong drops and cost of near-duplicate sketches on Debian's documentation.

Uses the manuals of benchmarks.content, a third of whose pages are for tuning, or any folders of HTML named as
arguments. Every page counts as distinct, so true copies within a folder count as wrong drops. The cost is
that of sketching a page, looking it up in a job's SQLite store, and committing it there. Filling that store
with a million pages takes minutes, and 2.5 GB in the temporary folder.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from zlib import crc32

import orjson
import turbohtml

from benchmarks.content import MANUALS
from larbinpack.seen.near import Sketch
from larbinpack.stores.base import Batch
from larbinpack.stores.sqlite import SqliteStore

WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+")
MONTHS = ["January", "March", "June", "August", "November"]
PAGES_PER_COMMIT = 200  # half a second of a fast crawl


class Index:
    """The rows that HashDupPipeline keeps, in a real job's store."""

    def __init__(self, store: SqliteStore) -> None:
        self._store, self._batch = store, Batch(rows={"bands": {}, "sketches": {}})

    def _recall(self, table: str, keys: list[str]) -> list[str]:
        fresh, stored = self._batch.rows[table], self._store.raw_values(table, keys)
        values = (fresh.get(key, value) for key, value in zip(keys, stored, strict=True))
        return [orjson.loads(value) for value in values if value]

    def match(self, sketch: Sketch, bands: list[str]) -> str | None:
        urls = list(dict.fromkeys(self._recall("bands", bands)))
        others = zip(urls, self._recall("sketches", urls), strict=True)
        return next((url for url, other in others if sketch.resembles(Sketch.decode(other))), None)

    def add(self, url: str, encoded: str, bands: list[str], per_commit: int = PAGES_PER_COMMIT) -> None:
        self._batch.rows["bands"].update(dict.fromkeys(bands, orjson.dumps(url)))
        self._batch.rows["sketches"][url] = orjson.dumps(encoded)
        if len(self._batch.rows["sketches"]) >= per_commit:
            self.commit()

    def commit(self) -> None:
        self._store.commit(self._batch)
        self._batch = Batch(rows={"bands": {}, "sketches": {}})

    def fill(self, count: int, rng: random.Random) -> None:
        """Stand in for earlier pages with random entries of the real size."""
        for number in range(count):
            url = f"https://host{rng.randrange(10_000)}.example/earlier/page-{number}.html"
            self.add(url, rng.randbytes(348).hex(), [rng.randbytes(8).hex() for _ in range(6)], 100_000)
        self.commit()


def nonsense(rng: random.Random, words: int) -> str:
    return " ".join(rng.randbytes(3).hex() for _ in range(words))


def variant(html: str, date: int, advert: int, edit: bool = False, notice: int = 0) -> str:
    """Put a date and a 20-word advert inside the content, with no class, id or role to name them."""
    document = turbohtml.parse(html)
    if edit:
        rng = random.Random(html)
        document.remove("script, style")
        for node in list(document.descendants):
            if isinstance(node, turbohtml.Text):
                node.data = WORD.sub(lambda m: nonsense(rng, 1) if rng.random() < 0.02 else m[0], node.data)
    if root := document.select_one("main, [role=main]") or document.select_one("body"):
        rng = random.Random(advert)
        root.insert_adjacent_html(
            "beforeend",
            f"<p>Updated {date + 1} {MONTHS[date]} {2020 + date}</p>"
            f"<div><a href='https://ads.example/{advert}'>{nonsense(rng, 8)}</a> {nonsense(rng, 12)}</div>"
            f"<p>{nonsense(rng, notice)}</p>",
        )
    return document.html


def measure(site: str, htmls: list[str], index: Index) -> list[float]:
    counts: Counter[str] = Counter()
    seconds = []
    kept = {}
    for number, html in enumerate(htmls):
        url, page = f"{site}/{number}", variant(html, 0, 0)
        started = time.process_time()
        if sketch := Sketch.of(page):
            bands = sketch.bands(site)
            if index.match(sketch, bands):
                counts["dropped"] += 1
            else:
                index.add(url, sketch.encode(), bands)
                kept[url] = html
        else:
            counts["unjudged"] += 1
        if number == len(htmls) - 1:
            index.commit()
        seconds.append(time.process_time() - started)
    changes = {
        "date": (1, 0),
        "advert": (0, 1),
        "2% of words": (0, 0, True),
        "20 added words with no link": (0, 0, False, 20),
    }
    for url, html in kept.items():
        for kind, change in changes.items():
            sketch = Sketch.of(variant(html, *change))
            counts[kind] += sketch is not None and index.match(sketch, sketch.bands(site)) == url
    recall = ", ".join(f"{kind} {counts[kind] / max(1, len(kept)):.1%}" for kind in changes)
    print(
        f"{site}, {len(htmls)} pages, {counts['unjudged']} too short | caught: {recall} | "
        f"wrongly dropped {counts['dropped']} ({counts['dropped'] / len(htmls):.2%}) | "
        f"{statistics.mean(seconds) * 1000:.2f} ms a page"
    )
    return seconds


def pages(folder: Path, is_tuning: bool) -> list[str]:
    if not (paths := sorted(folder.rglob("*.html"))):
        raise SystemExit(f"No pages under {folder}: install its documentation package.")
    chosen = (path for path in paths if (crc32(bytes(path.relative_to(folder))) % 3 == 0) == is_tuning)
    return [path.read_text(errors="replace") for path in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--tuning", action="store_true", help="use the third of the pages meant for tuning")
    parser.add_argument("--indexed", type=int, default=1_000_000, help="pages in the index at the start")
    args = parser.parse_args()
    seconds = []
    with tempfile.TemporaryDirectory() as job, closing(SqliteStore.for_crawl(job)) as store:
        index = Index(store)
        index.fill(args.indexed, random.Random(0))
        size = sum(file.stat().st_size for file in Path(job).glob("*.sqlite"))
        print(f"{args.indexed:,} pages indexed, in {size / 1e6:,.0f} MB", flush=True)
        for folder in args.folders or [Path("/usr/share/doc", site[0]) for site in MANUALS.values()]:
            seconds += measure(str(folder), pages(folder, args.tuning), index)
    milliseconds = [second * 1000 for second in seconds]
    print(
        f"CPU ms a page: mean {statistics.mean(milliseconds):.2f}, "
        f"median {statistics.median(milliseconds):.2f}, "
        f"99th percentile {statistics.quantiles(milliseconds, n=100)[-1]:.2f}"
    )


if __name__ == "__main__":
    main()
