"""Have the garbage collector and the allocator do less while any crawl runs."""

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


def keep_freed_memory() -> None:
    """Or glibc would give each batch of bodies back to the system, only to ask for it again.

    It keeps up to twice the largest block that was ever freed: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(16 << 20)


def restore() -> None:
    gc.set_threshold(*_before.pop())
    gc.unfreeze()


def skip_at_exit() -> None:
    """That saves a fifth of a small crawl's time. But a file that nobody has closed would stay unflushed."""
    atexit.register(gc.freeze)
