"""JSON-LD as pages really write it."""

import re
from collections.abc import Iterable
from html import unescape
from typing import Any

import orjson

from larbinpack.extract.markup import Cut, tidy

Node = dict[str, Any]

SCRIPT = 'script[type*="ld+json" i]'
MAX_NODES = 1000  # that are searched
_OPENING = re.compile(r"<!--|(?://|/\*)? ?<!\[CDATA\[ ?(?:\*/)?|")
_CLOSING = re.compile(r"(?:-->|(?://|/\*)? ?\]\]> ?(?:\*/)?|;)\Z")
_LONGEST_WRAPPER = len("/* <![CDATA[ */")


def blocks_in(scripts: Iterable[str], cut: Cut) -> list[Node]:
    blocks: list[Node] = []
    for script in scripts:
        # Raw line breaks in strings are the commonest fault.
        if text := _unwrapped(re.sub(r"[\x00-\x1f]", " ", script).strip()):
            try:
                value = orjson.loads(text)
                orjson.dumps([[value]])  # refuses what is nested too deeply to be written
            except (orjson.JSONDecodeError, orjson.JSONEncodeError):
                cut["jsonld"] += 1
            else:
                blocks += _objects(value)
    return blocks


def _unwrapped(script: str) -> str:
    opening, closing = _OPENING.match(script), _CLOSING.search(script, len(script) - _LONGEST_WRAPPER)
    return script[opening and opening.end() : closing and closing.start()]


def nodes_of(blocks: list[Node]) -> list[Node]:
    nodes = [node for block in blocks[:MAX_NODES] for node in (block, *_objects(block.get("@graph")))]
    del nodes[MAX_NODES:]
    return nodes + [entity for node in nodes for entity in _objects(node.get("mainEntity"))[:1]]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def text_of(value: Any) -> str:
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("@value")
    if not isinstance(value, str):
        return ""
    return tidy(value if re.search(r"&#\d{9}", value) else unescape(value))  # it raises on huge numbers


def _objects(value: Any) -> list[Node]:
    return [each for each in listed(value) if isinstance(each, dict)]
