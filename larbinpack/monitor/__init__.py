"""Watching and steering a crawl: progress and the status server."""
