"""Every use of a private Scrapy or aiohttp name. tests/test_private_names.py covers each."""
