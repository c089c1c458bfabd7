"""Two small things that many parts need."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def clear_if_full(cache: set[Any] | dict[Any, Any], most: int) -> None:
    """For a cache that is cheap to fill again, and too hot to keep in order of use."""
    if len(cache) >= most:
        cache.clear()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write. It takes the file's place only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
