"""Bytes in, values out: links, content, metadata, sitemaps, PDFs and challenges. No Scrapy."""
