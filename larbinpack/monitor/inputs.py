"""Read the URLs that an operator adds, over HTTP or with ``scrapy larbin add``."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from larbinpack.crawling.seeds.seeder import Input

ONLY_LARBIN = "only the larbin spider and its subclasses take URLs while they run"


def read_inputs(entries: Iterable[Any], defaults: Mapping[str, Any]) -> list[Input]:
    """Each entry is a URL, an object, or a line of either. One that is wrong raises ValueError."""
    inputs = []
    for number, entry in enumerate(entries, 1):
        try:
            if isinstance(entry, bytes):
                if not (line := entry.removeprefix(b"\xef\xbb\xbf").strip()) or line.startswith(b"#"):
                    continue
                entry = orjson.loads(line) if line.startswith(b"{") else line.decode()
            inputs.append(Input.parse({**defaults, **(entry if isinstance(entry, dict) else {"url": entry})}))
        except RecursionError:
            raise ValueError(f"entry {number}: it is nested too deeply; nothing was added") from None
        except ValueError as error:
            raise ValueError(f"entry {number}: {error}; nothing was added") from None
    if not inputs:
        raise ValueError("there is no URL to add")
    return inputs
