"""``refresh=AGE`` and ``since=JOB``: check pages again, and write only what is new, changed or gone."""
