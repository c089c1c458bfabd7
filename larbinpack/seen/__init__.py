"""What has been met before: URLs and content. No Scrapy, no I/O."""
