"""The functions ``crawl`` and ``acrawl``, which run the larbin spider in a process of its own."""
