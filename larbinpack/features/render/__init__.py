"""Pages that need a browser."""

USES = ("login",)
