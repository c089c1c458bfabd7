from scrapy.crawler import Crawler


def install_reports(crawler: Crawler) -> None: ...
