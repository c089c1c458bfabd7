"""Digests of a page: to tell a duplicate, and in a refresh to tell a change."""

from __future__ import annotations

from pathlib import Path
from zlib import crc32

import orjson
import xxhash

from larbinpack.crawling.page import Page
from larbinpack.extract.document import Document
from larbinpack.extract.steady import steady_text
from larbinpack.net.messages import Fetched
from larbinpack.options import DEFAULT_FIELDS, Options
from larbinpack.stores.tables import Record
from larbinpack.urls.key import hash128

# These say how a page was come by, and nothing of the page.
OF_THE_FETCH = {*DEFAULT_FIELDS, "headers"} - {"title", "noindex", "html"}


def digest_of_title(document: Document) -> str:
    return f"{crc32((document.fields.get('title') or '').encode(errors='replace')):x}"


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
        texts = () if "html" in options.fields else ("text", "markdown", "chunks")
        self.texts = [name for name in texts if name in options.fields]
        self._is_recorded = is_recorded

    def of(self, page: Page, fetched: Fetched, document: Document, body: int) -> tuple[int, Record]:
        """What duplicates of the page have in common, and its record."""
        digest, record = body, Record(status=fetched.status, body=f"{body:x}")
        if self.texts and page[self.texts[0]] is not None:
            fields = {name: value for name, value in page.items() if name not in OF_THE_FETCH}
            if "chunks" in fields:  # without their URLs, which copies of a page do not share
                fields["chunks"] = "\n\n".join(chunk["text"] for chunk in page["chunks"])
            content = orjson.dumps(fields, str, orjson.OPT_SORT_KEYS)
            content = content.replace(
                f"]({fetched.url}#".encode(), b"](#"
            )  # a footnote is the same at any address
            if any(fields[name].strip() for name in self.texts):
                digest = hash128(content)
            if self._is_recorded:
                record["content"], record["digest"] = f"{hash128(steady_text(content)):x}", f"{digest:x}"
        if self._is_recorded:
            record |= validators_of(fetched)
            record["title"], record["size"] = digest_of_title(document), len(fetched.body)
        if page.get("noindex"):
            record["noindex"] = True
        return digest, record


def validators_of(fetched: Fetched) -> Record:
    record = Record()
    if (etag := fetched.header(b"Etag")) and etag.isascii():
        record["etag"] = etag
    if (modified := fetched.header(b"Last-Modified")) and modified.isascii():
        record["modified"] = modified
    return record
