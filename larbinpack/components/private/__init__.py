"""Every use of a private Scrapy name. tests/test_private_names.py covers each."""
