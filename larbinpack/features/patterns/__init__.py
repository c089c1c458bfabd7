"""``pages=content``: learn which of a host's URLs are worth a request, and which pages are worth writing."""
