"""Sketches that tell a lightly edited copy of a page from another page on the same template.

A sketch has three parts, and a copy agrees in all of them:

- the names: title and first heading. Pages written from one form (release notes, product variants)
  can differ in little else, while an edit seldom touches both;
- the prose: the smallest hashes of its word pairs, a fair sample from which overlap is estimated;
- the link texts, sampled apart, so that a long menu cannot outweigh the prose and a shared
  introduction cannot outweigh a listing.

Sketches are stored. They depend only on standard HTML parsing, CRC-32, XXH32, XXH3 and this file:
changing how one is made means changing _FORMAT, after which old ones are simply never looked up.
"""

import base64
import heapq
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import turbohtml
from xxhash import xxh3_64_hexdigest, xxh32_intdigest

_FORMAT = 1
_HEADER = struct.Struct("<BBII")  # format, size of the prose sample, title, heading
_PROSE_SAMPLE = 96
_LINK_SAMPLE = 32
_MIN_WORD_PAIRS = 30
_BANDS = 6
_HASHES_PER_BAND = 3

_PROSE_OVERLAP = 0.8
_PROSE_OVERLAP_IF_RENAMED = 0.84
_LINK_OVERLAP = 0.6
_STRAY_LINKS = 4  # room for a swapped advert or two on a page with few links

_MAX_ADVERTS = 16
_MAX_ADVERT_LENGTH = 300

_TEMPLATE = (
    "script, style, noscript, iframe, noframes, svg, select, nav, aside, footer, "
    "[role=navigation], [role=banner], [role=contentinfo], #sidebar, #footer, .sidebar, .footer, "
    ".ad, .ads, .advert, .advertisement, .adsbygoogle, .sponsored"
)
# Scripts without spaces are cut into words by their letters alone, so an edit moves no other cut:
# after each Chinese character or kana, and after one letter in four of Thai, Lao, Tibetan, Burmese and Khmer.
_UNSPACED_ALPHABETS = (*range(0x0E00, 0x10A0, 4), *range(0x1780, 0x1800, 4))
_WORD_END = re.compile(f"([\u3000-\u9fff\U00020000-\U0003ffff{''.join(map(chr, _UNSPACED_ALPHABETS))}])")
_UNSPACED_LEAD_BYTES = b"\xe0\xe1\xe3\xe4\xe5\xe6\xe7\xe8\xe9\xf0"


@dataclass(frozen=True, slots=True)
class Sketch:
    title: int
    heading: int
    prose: tuple[int, ...]
    links: tuple[int, ...]

    @classmethod
    def of(cls, html: str) -> Self | None:
        """Sketch a page, or return None if it has too little prose to judge. Plain text works too."""
        document = turbohtml.parse(html, positions=False)
        title = document.select_one("title")
        root = document.select_one("main, [role=main]") or document.select_one("body")
        if root is None:
            return None
        root.remove(_TEMPLATE)
        headings = root.select("h1, h2")[:2]
        # A first heading that is a link is usually the site's name.
        heading = next((h for h in headings if not _is_link(h)), headings[0] if headings else title)
        names = _name(title or heading), _name(heading)
        links = set(map(_name, root.select("a[href]")))
        for box in _advert_boxes(root):
            box.decompose()
        words = _words(" ".join(root.remove("a[href]").strings))
        pairs = set(map(xxh32_intdigest, words[1:], map(crc32, words)))
        if len(pairs) < _MIN_WORD_PAIRS:
            return None
        return cls(*names, _smallest(pairs, _PROSE_SAMPLE), _smallest(links, _LINK_SAMPLE))

    def bands(self, site: str) -> list[str]:
        """Return lookup keys. A copy on the same site almost always shares one; confirm with `resembles`."""
        bins = _BANDS * _HASHES_PER_BAND
        least = {value % bins: value for value in reversed(self.prose)}
        keys = []
        for band in range(_BANDS):
            # With a name in the key, pages that share much prose do not overwrite each other's entries.
            name = self.heading if band % 2 else self.title
            hashes = " ".join(str(least.get(index, "")) for index in range(band, bins, _BANDS))
            keys.append(xxh3_64_hexdigest(_bytes(f"{_FORMAT} {band} {name} {hashes} {site}")))
        return keys

    def resembles(self, other: "Sketch") -> bool:
        same_names = (self.title == other.title) + (self.heading == other.heading)
        needed = _PROSE_OVERLAP if same_names == 2 else _PROSE_OVERLAP_IF_RENAMED
        return (
            same_names > 0
            and _overlap(self.prose, other.prose, _PROSE_SAMPLE) >= needed
            and (
                len(set(self.links) ^ set(other.links)) <= _STRAY_LINKS
                or _overlap(self.links, other.links, _LINK_SAMPLE) >= _LINK_OVERLAP
            )
        )

    def encode(self) -> str:
        hashes = self.prose + self.links
        header = _HEADER.pack(_FORMAT, len(self.prose), self.title, self.heading)
        return base64.b64encode(header + struct.pack(f"<{len(hashes)}I", *hashes)).decode()

    @classmethod
    def decode(cls, encoded: str) -> Self:
        """Reverse `encode`. Raise ValueError for anything else."""
        data = base64.b64decode(encoded, validate=True)
        try:
            version, prose_size, title, heading = _HEADER.unpack_from(data)
            hashes = tuple(value for (value,) in struct.iter_unpack("<I", data[_HEADER.size :]))
        except struct.error:
            raise ValueError("the sketch is cut short") from None
        if version != _FORMAT or not 0 < prose_size <= len(hashes):
            raise ValueError(f"not a sketch in format {_FORMAT}")
        return cls(title, heading, hashes[:prose_size], hashes[prose_size:])


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _words(text: str) -> list[bytes]:
    data = _bytes(text)
    if any(lead in data for lead in _UNSPACED_LEAD_BYTES):  # far cheaper than the regex
        data = _bytes(" ".join(_WORD_END.split(text)))
    return data.split()


def _advert_boxes(root: turbohtml.Element) -> list[turbohtml.Node]:
    """Find what is shaped like an advert: a few words in a box of their own, round a link to a full URL."""
    links = root.select('div > a:is([href^="http"], [href^="//"])')[:_MAX_ADVERTS]
    boxes = dict.fromkeys(link.parent for link in links)
    return [box for box in boxes if box and len(box.text) <= _MAX_ADVERT_LENGTH]


def _is_link(heading: turbohtml.Element) -> bool:
    link = heading.select_one('a[href]:not([href^="#"])')
    return link is not None and link.text.strip() == heading.text.strip()


def _name(element: turbohtml.Element | None) -> int:
    return xxh32_intdigest(b" ".join(_bytes(element.text).split())) if element else 0


def _smallest(hashes: Iterable[int], count: int) -> tuple[int, ...]:
    return tuple(heapq.nsmallest(count, hashes))


def _overlap(first: tuple[int, ...], second: tuple[int, ...], sample: int) -> float:
    """Estimate the Jaccard index: the smallest hashes of the union are a fair sample of it."""
    union = _smallest({*first, *second}, sample)
    return len(set(first).intersection(second, union)) / len(union)
