"""From a queued entry to its outcome. No Scrapy."""
