"""Digests of a page: to tell a duplicate, and in a refresh to tell a change."""

from __future__ import annotations

import re
from pathlib import Path

import orjson
import xxhash

from larbinpack.crawling.page import Page
from larbinpack.crawling.wanted import TEXT_FIELDS
from larbinpack.net.messages import Fetched
from larbinpack.options import DEFAULT_FIELDS, Options
from larbinpack.stores.tables import Record
from larbinpack.urls.key import hash128

# These say how a page was come by, and nothing of the page.
OF_THE_FETCH = {*DEFAULT_FIELDS, "headers"} - {"title", "noindex", "html"}
# What rotates in an address while the thing stays the same: an image's host, and keys and times in a query.
_IMAGE_HOST = re.compile(rb"(!\[[^\]]{0,1000}\]\()https?://[^/)]+")
_QUERY = re.compile(rb'(?:\]\(|"url":")[^\s()"?]{1,2083}\?[^\s()"]+')
_KEY = re.compile(
    rb"(?<==)(?:1\d{9}(?:\d{3})?|[\w%.~+/-]*?(?=[a-zA-Z]*\d)[a-zA-Z\d]{10}[\w%.~+/=-]*)(?=&|#|$)"
)


def digest_of_body(fetched: Fetched) -> int:
    return _digest_of_file(fetched.file) if fetched.file else hash128(fetched.body)


def _digest_of_file(path: Path) -> int:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.intdigest() - (1 << 127)


class Digests:
    def __init__(self, options: Options, *, is_recorded: bool) -> None:
        self.texts = [name for name in TEXT_FIELDS if name in options.fields and "html" not in options.fields]
        self._is_recorded = is_recorded

    def of(self, page: Page, fetched: Fetched, body: int) -> tuple[int, Record]:
        """What duplicates of the page have in common, and its record."""
        digest, record = body, Record(status=fetched.status, body=f"{body:x}")
        if self.texts and page[self.texts[0]] is not None:
            fields = {name: value for name, value in page.items() if name not in OF_THE_FETCH}
            content = orjson.dumps(fields, str, orjson.OPT_SORT_KEYS)
            if any(page[name].strip() for name in self.texts):
                digest = hash128(content)
            if self._is_recorded:
                record["content"], record["digest"] = f"{hash128(_steady(content)):x}", f"{digest:x}"
        if (etag := fetched.header(b"Etag")) and etag.isascii():
            record["etag"] = etag
        if (modified := fetched.header(b"Last-Modified")) and modified.isascii():
            record["modified"] = modified
        if page.get("noindex"):
            record["noindex"] = True
        return digest, record


def _steady(content: bytes) -> bytes:
    if b"![" in content:
        content = _IMAGE_HOST.sub(rb"\1", content)
    return (
        _QUERY.sub(lambda address: _KEY.sub(b"", address[0][:4096]), content) if b"?" in content else content
    )
