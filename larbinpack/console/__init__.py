"""Watching and steering a crawl: progress, the status server and commands."""
