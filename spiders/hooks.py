"""Larbin's four hooks and its link filter: which pages lack a description, and which links are dead.

scrapy crawl descriptions -a seeds=https://example.com -o undescribed.csv
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from scrapy.http import HtmlResponse

from larbinpack import FetchError, LarbinSpider, NewLink, Page, Reason


class DescriptionsSpider(LarbinSpider):
    name = "descriptions"

    def init_output(self) -> None:
        self.tally: Counter[str] = Counter()

    def filter_link(self, link: NewLink) -> NewLink | None:
        return None if link.url.endswith("/print") else link

    def loaded(self, page: Page) -> Iterator[dict[str, Any]]:
        self.tally["pages"] += 1
        if isinstance(page.response, HtmlResponse) and not page.response.css("meta[name=description]"):
            self.tally["undescribed"] += 1
            yield {"url": page.url, "title": page.title}

    def failure(self, error: FetchError) -> None:
        if error.reason is Reason.HTTP_ERROR:
            self.tally["dead"] += 1
            self.logger.warning("%s links to %s: %s", error.referrer, error.url, error.detail)

    def output_stats(self) -> dict[str, int]:
        return dict(self.tally)
