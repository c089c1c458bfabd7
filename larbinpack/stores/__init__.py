"""Where a job is kept: one interface, with SQLite and Redis behind it."""
