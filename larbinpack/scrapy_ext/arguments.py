"""Spider arguments that are given more than once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from larbinpack.errors import JobError
from larbinpack.options import ARGUMENTS, DECLARED
from larbinpack.values import header_lines, sources


def is_pattern(name: str) -> bool:
    return "Pattern" in str(DECLARED[ARGUMENTS[name]].type)


def adds_up(name: str) -> bool:
    """Lists and patterns do. Of any other argument, the last value counts."""
    return name in ARGUMENTS and (is_pattern(name) or isinstance(DECLARED[ARGUMENTS[name]].default, tuple))


def merged(name: str, values: Sequence[str]) -> Any:
    if len(values) == 1 or not adds_up(name):
        return values[-1]
    takes_list = is_pattern(name) or DECLARED[ARGUMENTS[name]].metadata["parse"] in (sources, header_lines)
    return list(filter(None, values)) if takes_list else ",".join(values)


def gather(pairs: Iterable[str]) -> dict[str, Any]:
    """Read each ``NAME=VALUE`` that came after an ``-a``."""
    given: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise JobError("-a takes NAME=VALUE")
        given.setdefault(name, []).append(value)
    return {name: merged(name, values) for name, values in given.items()}
