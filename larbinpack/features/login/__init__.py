"""A crawl in the user's name: links that act, and sessions that end."""
