"""Bytes in, values out: links, content, metadata, sitemaps, PDFs and walls. No Scrapy."""
