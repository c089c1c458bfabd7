"""The kinds of value that a setting takes. Each parser checks what was given, and says what it expected."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from itertools import combinations
from os import PathLike, fspath
from typing import Any

Parser = Callable[[Any], Any]
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_REFERS_BACK = re.compile(r"(?<!\\)\\[1-9]").search


def text(value: Any) -> str:
    if not isinstance(value, str | int | PathLike):
        raise ValueError("expected text")
    return fspath(value) if isinstance(value, PathLike) else str(value)


def flag(value: Any) -> bool:
    return choice("true", "false", "1", "0", "yes", "no", "on", "off")(value) in {"true", "1", "yes", "on"}


def number(kind: type[int | float], least: int = 0, most: float = math.inf) -> Parser:
    def parse(value: Any) -> float:
        try:
            parsed = kind(str(value))
        except ValueError:
            parsed = math.nan
        if not (least <= parsed <= most and math.isfinite(parsed)):
            bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
            raise ValueError(f"expected a {'whole ' if kind is int else ''}number {bounds}")
        return parsed

    return parse


def duration(value: Any) -> float:
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])|0(?:\.0+)?", str(value).strip().lower())):
        raise ValueError("expected 0, or a number with its unit, such as 90s, 30m, 12h or 7d")
    return float(found[1]) * _SECONDS[found[2]] if found[1] else 0.0


def choice(*allowed: str) -> Parser:
    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in allowed:
            raise ValueError(f"{word!r} is not one of {', '.join(allowed)}")
        return word

    return parse


def words(each: Parser = str) -> Parser:
    def parse(value: Any) -> tuple[str, ...]:
        parts = value.replace(",", " ").split() if isinstance(value, str) else value
        return tuple(dict.fromkeys(map(each, parts)))

    return parse


def extension(value: Any) -> str:
    return "." + text(value).lower().lstrip(".")


def pattern(flags: int = 0) -> Parser:
    """One regular expression or several, as text or compiled. None of them is the same as unset."""

    def parse(value: Any) -> re.Pattern[str] | None:
        given = [value] if isinstance(value, str | re.Pattern) else value
        try:
            parts = [re.compile(part, flags) if isinstance(part, str) else part for part in given if part]
            if any(
                earlier.groups and _REFERS_BACK(later.pattern) for earlier, later in combinations(parts, 2)
            ):
                raise ValueError(r"among several patterns, refer to a group by its name, not as \1")
            texts = list(map(_with_own_flags, parts))
            source = texts[0] if len(texts) == 1 else "|".join(f"(?:{each})" for each in texts)
            return re.compile(source) if parts else None
        except AttributeError:
            raise ValueError("expected regular expressions") from None
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None

    return parse


def _with_own_flags(part: re.Pattern[str]) -> str:
    """A pattern's flags as part of its text, so that it can be joined to others, and stored."""
    letters = "".join(letter for letter in "aimsx" if part.flags & getattr(re, letter.upper()))
    source = re.sub(r"\A(?:\(\?[aiLmsux]+\))+", "", part.pattern) + "\n" * ("x" in letters)
    return f"(?{letters}:{source})" if letters else source


def sources(value: Any) -> tuple[str, ...]:
    return tuple(map(text, [value] if isinstance(value, str | PathLike) else value))


def types_with_extensions(value: Any) -> dict[str, str]:
    pairs = json.loads(value) if isinstance(value, str) else value
    if not isinstance(pairs, Mapping):
        raise ValueError('expected content types with their extensions, such as {"application/pdf": ".pdf"}')
    return {text(kind).lower(): extension(suffix) for kind, suffix in pairs.items()}


def verdicts(value: Any) -> tuple[str, ...]:
    value = re.sub(r"not[ -]checked", "not_checked", value.lower()) if isinstance(value, str) else value
    known = words(choice("broken", "suspect", "redirected", "not_checked", "not checked"))(value)
    return tuple(verdict.replace("_", " ") for verdict in known)


def names_with_selectors(value: Any) -> dict[str, Any]:
    pairs = json.loads(value) if isinstance(value, str) else value
    if not isinstance(pairs, Mapping):
        raise ValueError('expected field names with their CSS selectors, such as {"price": ".price"}')
    return dict(pairs)


def header_lines(value: Any) -> tuple[tuple[str, str], ...]:
    """``Name: value``, a line each; a list of those; or a dict, also as JSON."""
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith(("{", "[")) else value.strip().splitlines()
    lines = [f"{name}: {each}" for name, each in value.items()] if isinstance(value, Mapping) else value
    found = [
        re.fullmatch(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:([^\r\n\0]*)", text(line), re.ASCII) for line in lines
    ]
    if not all(found):  # the message must not show a secret
        raise ValueError("expected headers such as 'X-Token: secret'")
    return tuple((match[1], match[2].strip()) for match in found if match)
