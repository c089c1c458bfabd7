"""Follow only a site's news pages, and keep the text of each article in MongoDB.

scrapy crawl news -a seeds=https://paper.example/news/ -s LARBIN_MONGO_URL=mongodb://localhost/press
"""

import re

from larbinpack import LarbinSpider, Page

ARTICLE = re.compile(r"/news/(\d{4})/(\d\d)/(\d\d)/")


class NewsSpider(LarbinSpider):
    name = "news"
    allow = r"/news/"
    fields = "url,title,text,fetched_at"
    custom_settings = {"LARBIN_DEDUP": "near"}  # one story often has several URLs

    def loaded(self, page: Page) -> list[Page]:
        if not (date := ARTICLE.search(page.url)):
            return []  # a list of articles: its links are followed all the same
        page["published"] = "-".join(date.groups())
        return [page]
