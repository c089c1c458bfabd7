"""Each way of saying what a page may be used for. A function gives what one of them says, by use.

Several are drafts. docs/consent.md names the versions.
"""

import re
from collections.abc import Iterable

import orjson

from larbinpack.frontier.robots import matches, spelled
from larbinpack.options import USES

Said = dict[str, bool]

_SIGNAL = re.compile(r"(?<![\w-])([\w-]+)\s*=\s*(yes|no)(?![\w-])")
_USAGE_NAMES = {"search": "search", "train-ai": "ai-train", "ai-use": "ai-input"}
_KEY = r"[a-z*][a-z\d_.*-]*+"
_ITEM = r'(?:"(?:[^"\\]|\\["\\])*+"|[^\s,;()"]++)'
_PARAMETERS = rf"(?:; *{_KEY}(?:={_ITEM})?)*+"
_MEMBER = re.compile(rf"({_KEY})(?:=({_ITEM}|\([^()]*+\)))?{_PARAMETERS}(?:[ \t]*,[ \t]*(?!\Z)|\Z)")


def combined(statements: Iterable[Said]) -> Said:
    """Any no wins."""
    whole: Said = {}
    for said in statements:
        whole |= {use: is_allowed and whole.get(use, True) for use, is_allowed in said.items()}
    return whole


def content_signal(value: str) -> Said:
    return combined({use: word == "yes"} for use, word in _SIGNAL.findall(value.lower()) if use in USES)


def content_usage(value: str) -> Said:
    """A dictionary of RFC 9651. One that does not parse says nothing, and of one key the last counts."""
    members, at, value = {}, 0, value.strip()
    while at < len(value):
        if not (member := _MEMBER.match(value, at)):
            return {}
        members[member[1]], at = member[2], member.end()
    return {use: members[key] == "y" for key, use in _USAGE_NAMES.items() if members.get(key) in ("y", "n")}


def signal_in_robots_txt(lines: list[str], path: str) -> Said:
    """For each use, the longest path that speaks of it."""
    said: Said = {}
    for _, values in sorted(_by_length(lines, path).items()):
        said |= combined(map(content_signal, values))
    return said


def usage_in_robots_txt(lines: list[str], path: str) -> Said:
    """Only the longest path counts."""
    found = _by_length(lines, path)
    return combined(map(content_usage, found[max(found)])) if found else {}


def _by_length(lines: list[str], path: str) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for line in lines:
        pattern, *rest = line.split(maxsplit=1) if line.startswith(("/", "*")) else ("", line)
        if not pattern or matches(spelled(pattern), path):
            found.setdefault(len(pattern), []).extend(rest)
    return found


def tdmrep_rules(body: bytes) -> list[tuple[str, bool]]:
    """Each location, and whether it is reserved. A file that is no such list says nothing."""
    try:
        entries = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError:
        return []
    rules = []
    for entry in entries if isinstance(entries, list) else ():
        location = isinstance(entry, dict) and entry.get("location")
        if isinstance(location, str) and location and entry.get("tdm-reservation") in (0, 1, "0", "1"):
            rules.append((spelled(location), int(entry["tdm-reservation"]) == 1))
    return rules


def tdm_in_file(rules: list[tuple[str, bool]], path: str) -> Said:
    """The first match counts."""
    return next(
        ({"ai-train": not is_reserved} for pattern, is_reserved in rules if matches(pattern, path)), {}
    )


def tdm_reservation(values: Iterable[str]) -> Said:
    return combined({"ai-train": value == "0"} for value in map(str.strip, values) if value in ("0", "1"))
