"""Render pages in Chromium, which has no network of its own. Only a crawl that renders imports this."""
