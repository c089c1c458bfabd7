"""URLs as text: parsing, keys, scope and traps. No Scrapy, no I/O."""
