"""Note what each page refers to, and have the targets checked that are not crawled."""

from __future__ import annotations

from collections.abc import Container

from larbinpack.extract.document import Document
from larbinpack.job.tables import Tables
from larbinpack.policy.follow import Follower
from larbinpack.policy.link import Link
from larbinpack.stores.tables import LINKS
from larbinpack.urls.parse import without_credentials


class Audit:
    def __init__(self, tables: Tables, follower: Follower) -> None:
        self._tables, self._follower = tables, follower

    def add_page(self, page: Link, document: Document, followed_kinds: Container[str]) -> None:
        anchors = [("link", *pair) for pair in zip(document.hrefs, document.texts or (), strict=False)]
        base, targets = document.base, dict[str, tuple[str, str, bool]]()
        for kind, href, text in (*anchors, *document.references):
            url = base.resolve(href)
            if url or base.join(href) is None:
                target = url or without_credentials(href)
                if url and target not in targets and kind not in followed_kinds:
                    self._follower.check(page, url)
                if target not in targets or not targets[target][0]:
                    targets[target] = (text, kind, bool(url))
        self._tables.put(LINKS, page.url, targets)
