"""The labelled pages, and the measure that each of their benchmarks uses."""

import json
import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from zlib import crc32

from tldextract import TLDExtract
from w3lib.encoding import html_to_unicode

SETS = ("mixed", "articles", "passages")
FOLDS = 4

_split_host = TLDExtract(suffix_list_urls=(), cache_dir=None)

Tally = tuple[int, int, int]  # rightly kept, wrongly kept, wrongly dropped


@dataclass
class Page:
    """`text` is the whole content. The passages set gives only samples: `wanted` and `unwanted`."""

    set: str
    key: str
    kind: str
    site: str
    html: str
    text: str
    wanted: list[str]
    unwanted: list[str]

    @property
    def fold(self) -> int:
        return fold_of(self.site)


def fold_of(site: str) -> int:
    """All pages of a site are in one fold, whichever sets, subdomains and country domains they are in."""
    return crc32(site.encode()) % FOLDS


def read_pages(folder: Path) -> Iterator[Page]:
    for name in SETS:
        with tarfile.open(folder / f"{name}.tar.xz") as archive:
            files = {entry.name: file.read() for entry in archive if (file := archive.extractfile(entry))}
        truth = json.loads(files["truth.json"])
        content_type = f"text/html; charset={truth['charset']}" if truth["charset"] else None
        for key, labels in truth["pages"].items():
            yield Page(
                set=name,
                key=key,
                kind=labels["type"],
                site=_split_host(labels["url"] or "").domain or key,
                html=html_to_unicode(content_type, files[f"{key}.html"])[1],
                text=labels.get("text") or "",
                wanted=labels.get("with", []),
                unwanted=labels.get("without", []),
            )


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def tally(page: Page, text: str) -> Tally:
    """Count passages, words (mixed) or runs of four words (articles)."""
    if page.set == "passages":
        text = " ".join(text.split())
        found = sum(" ".join(passage.split()) in text for passage in page.wanted)
        leaked = sum(" ".join(passage.split()) in text for passage in page.unwanted)
        return found, leaked, len(page.wanted) - found
    units = _shingles if page.set == "articles" else _lower_words
    kept, wanted = units(text), units(page.text)
    return (kept & wanted).total(), (kept - wanted).total(), (wanted - kept).total()


def summarize(name: str, tallies: list[Tally]) -> tuple[float, float, float]:
    """Return F1, precision and recall, averaged as the set's own benchmark does it."""
    if name == "passages":
        return _figures(*map(sum, zip(*tallies, strict=True)))
    if name == "mixed":
        f1, precision, recall = map(fmean, zip(*(_figures(*each) for each in tallies), strict=True))
        return f1, precision, recall
    precision = fmean(right / (right + extra) for right, extra, _ in tallies if right + extra)
    recall = fmean(right / (right + lost) for right, _, lost in tallies if right + lost)
    return 2 * precision * recall / (precision + recall), precision, recall


def _figures(right: int, extra: int, lost: int) -> tuple[float, float, float]:
    if right == 0:
        return (0, 0, 0) if extra or lost else (1, 1, 1)
    return 2 * right / (2 * right + extra + lost), right / (right + extra), right / (right + lost)


def _lower_words(text: str) -> Counter[str]:
    return Counter(words_of(text.lower()))


def _shingles(text: str) -> Counter[str]:
    words = words_of(text)
    return Counter(" ".join(words[start : start + 4]) for start in range(max(len(words) - 3, bool(words))))
