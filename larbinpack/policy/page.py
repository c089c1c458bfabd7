"""The larbin spider's item, made with the fields that were asked for and no others."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from larbinpack.errors import JobError
from larbinpack.extract.document import Document, Wanted, text_of
from larbinpack.frontier.robots import product_tokens
from larbinpack.net.messages import Fetched
from larbinpack.options import Options
from larbinpack.policy.link import Link

TEXT_FIELDS = ("text", "markdown")


class Page(dict[str, Any]):
    """A fetched page: a dict of the chosen fields, which can also be read as attributes.

    Whatever the fields, ``response`` is the Scrapy response that it was made from. ``file`` is set when
    the body went straight to disk.
    """

    fetched: Fetched | None = None
    link: Link | None = None
    file: Path | None = None
    digest: int | None = None  # equal for pages that are duplicates
    make_response: Callable[[Fetched], Any] | None = None

    @property
    def response(self) -> Any:
        return self.make_response(self.fetched) if self.make_response and self.fetched else None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Page, (dict(self),)

    def __repr__(self) -> str:
        return f"<Page {self.link.url if self.link else self.get('url')}>"


class PageMaker:
    def __init__(self, options: Options, *, anchor_texts: bool = False) -> None:
        self._fields = options.fields
        has_text = any(name in options.fields for name in TEXT_FIELDS)
        if not options.fields:
            raise JobError("LARBIN_FIELDS names no field")
        if options.select:
            from larbinpack.extract.content import check_selector  # its parser takes long to import

            if not has_text:
                raise JobError("select chooses the content of text and markdown: add one of them to fields")
            try:
                check_selector(options.select)
            except ValueError as error:
                raise JobError(f"LARBIN_SELECT is wrong: {error}") from None
        self.wanted = Wanted(
            fields=options.fields,
            agents=product_tokens(options.scrapy.robots_user_agent),
            select=options.select,
            anchor_texts=anchor_texts or bool(options.audit),
            references=options.images or bool(options.audit),
        )

    def make(self, link: Link, fetched: Fetched, document: Document) -> Page:
        known: dict[str, Any] = {
            "url": link.url,
            "redirects": link.redirects if link.hops else [],
            "status": fetched.status,
            "content_type": fetched.content_type or None,
            "fetched_at": _timestamp(int(time.time())),
            "depth": link.depth,
            "referrer": link.referrer,
            "seed": link.seed,
            "tag": link.tag,
            "noindex": "noindex" in document.directives,
            **document.fields,
        }
        if "html" in self._fields and document.encoding and not fetched.file:
            known["html"] = text_of(fetched.body, document.encoding)
        if "headers" in self._fields:
            known["headers"] = {
                name.lower().decode("latin-1"): b",".join(values).decode(errors="replace")
                for name, values in fetched.headers.items()
            }
        page = Page({name: known.get(name) for name in self._fields})
        page.fetched, page.link, page.file = fetched, link, fetched.file
        return page


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
