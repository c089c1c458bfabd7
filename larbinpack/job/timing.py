"""The time."""

from __future__ import annotations

from time import monotonic, time

_epoch = time() - monotonic()


def now() -> float:
    """The time of day, which can be stored, but counted on a clock that nobody can set."""
    return _epoch + monotonic()


def move_past(moment: float) -> None:
    """A job's times must not lie in the future because the machine's clock was put back."""
    global _epoch
    _epoch += max(0.0, moment - now())
