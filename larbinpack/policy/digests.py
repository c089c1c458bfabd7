"""Digests of a page: to tell a duplicate, and in a refresh to tell a change."""

from __future__ import annotations

from larbinpack.net.messages import Fetched
from larbinpack.options import Options
from larbinpack.policy.page import TEXT_FIELDS, Page
from larbinpack.stores.tables import Record
from larbinpack.urls.key import hash128


class Digests:
    def __init__(self, options: Options) -> None:
        self._texts = [
            name for name in TEXT_FIELDS if name in options.fields and "html" not in options.fields
        ]

    def record_of(self, page: Page, fetched: Fetched, body_digest: int) -> Record:
        record = Record(status=fetched.status, body=f"{body_digest:x}")
        if self._texts:
            text = "\n".join(page[name] or "" for name in self._texts)
            record["text"] = f"{hash128(text.encode(errors='replace')):x}"
        if (etag := fetched.header(b"Etag")) and etag.isascii():
            record["etag"] = etag
        if (modified := fetched.header(b"Last-Modified")) and modified.isascii():
            record["modified"] = modified
        return record

    def change(self, earlier: Record | None, record: Record) -> str | None:
        """``new``, ``changed``, or None for a page that need not be written."""
        if not earlier:
            return "new"
        if "text" in record and "text" in earlier:
            return "changed" if record["text"] != earlier["text"] else None
        return "changed" if record["body"] != earlier["body"] else None
