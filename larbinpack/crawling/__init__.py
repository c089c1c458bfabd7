"""The larbin spider: what it asks for, follows and writes. Start at ``visitor.py``."""
