"""A small HTTP/1.1 client on httptools: it connects only where it is told to, and never resends."""
