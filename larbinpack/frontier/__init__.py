"""What to fetch next, and when. No Scrapy, no I/O; the caller supplies the time."""
