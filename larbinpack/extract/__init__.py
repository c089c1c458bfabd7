"""Bytes in, values out: links, content, metadata and sitemaps. No Scrapy."""
