"""Make a Page, with the fields that were asked for and no others."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy.http import HtmlResponse, Response, TextResponse

from larbinpack.components.client.download import FILE
from larbinpack.components.page import Page
from larbinpack.errors import JobError
from larbinpack.options import Options
from larbinpack.spider.link import Link
from larbinpack.spider.markup import Markup
from larbinpack.urls.parse import without_credentials

if TYPE_CHECKING:
    from larbinpack.extract.content import Content


class PageMaker:
    def __init__(self, options: Options) -> None:
        self._fields, self._select = options.fields, options.select
        self._texts = [name for name in ("text", "markdown") if name in options.fields]
        self.is_text_only = bool(self._texts) and "html" not in options.fields
        if not options.fields:
            raise JobError("LARBIN_FIELDS names no field")
        if options.select and not self._texts:
            raise JobError("select chooses the content of text and markdown: add one of them to fields")
        if self._texts:
            from larbinpack.extract import content  # only when needed: its parser takes long to import

            self._content: Callable[[str, str, str | None], Content] = content.Content
            try:
                content.check_selector(options.select or "body")
            except ValueError as error:
                raise JobError(f"LARBIN_SELECT is wrong: {error}") from None

    def make(self, link: Link, response: Response, markup: Markup | None, noindex: bool = False) -> Page:
        known: dict[str, Any] = {
            "url": link.url,
            "redirects": link.redirects if link.hops else [],
            "status": response.status,
            "content_type": content_type(response) or None,
            "fetched_at": _timestamp(int(time.time())),
            "depth": link.depth,
            "referrer": link.referrer,
            "seed": link.seed,
            "tag": link.tag,
            "title": markup.title if markup else None,
            "noindex": noindex,
        }
        file = response.meta.get(FILE)
        if response.status < 300 and isinstance(response, TextResponse) and not file:
            if "html" in self._fields:
                known["html"] = response.text
            if self._texts and isinstance(response, HtmlResponse):
                content = self._content(response.text, link.url, self._select)
                known |= {name: getattr(content, name) for name in self._texts}
            elif self._texts:
                known |= dict.fromkeys(self._texts, response.text)
        if "links" in self._fields:
            known["links"] = links_on(markup) if markup else []
        if "headers" in self._fields:
            known["headers"] = {
                name.lower(): value for name, value in response.headers.to_unicode_dict().items()
            }
        page = Page({name: known.get(name) for name in self._fields})
        page.response, page.file = response, Path(file) if file else None
        return page

    def text_of(self, page: Page) -> str:
        return "\n".join(page[name] or "" for name in self._texts)


def content_type(response: Response) -> str:
    return (response.headers.get(b"Content-Type") or b"").decode("latin-1")


def links_on(markup: Markup) -> list[dict[str, str]]:
    """Every link that a browser could follow, of any scheme."""
    links = []
    for href, text in zip(markup.hrefs, markup.texts or (), strict=True):
        if (url := markup.base.join(href)) and not url.startswith("javascript:"):
            if "@" in url and "//" in url and (plain := markup.base.resolve(href)):
                url = plain + "".join(url.partition("#")[1:])
            elif "@" in url and "//" in url:
                url = without_credentials(url)
            links.append({"url": url, "text": text})
    return links


@lru_cache(maxsize=1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
