"""Bytes in, values out: links, content, metadata, sitemaps, PDFs and walls. No Scrapy."""


class Unreadable(Exception):
    """A document gives no text. The message says why."""
