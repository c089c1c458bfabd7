"""Have the garbage collector run less often while any crawl does."""

from __future__ import annotations

import atexit
import gc

# Most objects of a crawl live for one download, which is long enough to be scanned many times over.
THRESHOLDS = (30_000, 4, 2)
_before: list[tuple[int, int, int]] = []  # as each running crawl found them


def slow_down() -> None:
    _before.append(gc.get_threshold())
    gc.set_threshold(*THRESHOLDS)
    gc.freeze()  # nor need the modules be scanned


def restore() -> None:
    gc.set_threshold(*_before.pop())
    gc.unfreeze()


def skip_at_exit() -> None:
    """That saves a fifth of a small crawl's time. But a file that nobody has closed would stay unflushed."""
    atexit.register(gc.freeze)
