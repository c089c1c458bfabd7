"""A job while it runs: its queue, tables and workers, and the commits that store them. No Scrapy."""
