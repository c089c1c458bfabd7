"""What a crawl does only when asked. Each folder is switched on in ``build.py``."""
