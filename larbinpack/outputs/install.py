from scrapy.crawler import Crawler


def install_outputs(crawler: Crawler) -> None: ...
