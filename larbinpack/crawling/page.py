"""The larbin spider's item, made with the fields that were asked for and no others."""

from __future__ import annotations

import time
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from larbinpack.extract.document import Document, text_of
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched
from larbinpack.options import Options

if TYPE_CHECKING:
    from larbinpack.seen.near import Sketch


@dataclass(frozen=True, slots=True)
class Undecoded:
    """Stands for ``html`` where only JSON Lines feeds can see it, which need it as UTF-8 anyway."""

    body: bytes


class Page(dict[str, Any]):
    """A fetched page: a dict of the chosen fields, which can also be read as attributes.

    Whatever the fields, ``response`` is the Scrapy response that it was made from. ``file`` is set when
    the body went straight to disk.
    """

    fetched: Fetched | None = None
    link: Link | None = None
    file: Path | None = None
    digest: int | None = None  # equal for pages that are duplicates
    sketch: Sketch | None = None  # alike for pages that are nearly so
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
    def __init__(self, options: Options) -> None:
        self._fields = (*options.fields, *(options.extract or ()))
        self.wants_html = "html" in options.fields

    def make(self, link: Link, fetched: Fetched, document: Document, *, decodes: bool = True) -> Page:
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
        if self.wants_html and document.encoding and not fetched.file:
            body = fetched.body
            is_decoded = (
                decodes or document.encoding != "utf-8" or body.startswith(BOM_UTF8) or body.isascii()
            )
            known["html"] = text_of(body, document.encoding) if is_decoded else Undecoded(body)
        if "headers" in self._fields:
            known["headers"] = {
                name.lower().decode("latin-1"): b",".join(values).decode(errors="replace")
                for name, values in fetched.headers.items()
            }
        page = Page({name: known.get(name) for name in self._fields})
        page.fetched, page.link, page.file = fetched, link, fetched.file
        page.sketch = document.sketch
        return page


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
