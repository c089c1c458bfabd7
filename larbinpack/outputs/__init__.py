"""Where pages and reports go, besides Scrapy's feeds."""
