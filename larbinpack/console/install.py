from scrapy.crawler import Crawler


def install_console(crawler: Crawler) -> None: ...
