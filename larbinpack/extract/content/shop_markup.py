"""Mend what is left of a shop page: it says some things twice, and others only to machines."""

import re
from collections import Counter
from collections.abc import Iterator

import turbohtml
from turbohtml import Element, Node, Text

from larbinpack.extract import jsonld
from larbinpack.extract.content.blocks import take_out
from larbinpack.extract.content.features import PRICE

_LEAST_DESCRIPTION = 80  # characters
# Elsewhere such words may be all that tells "Included" from "Not included".
_SPOKEN_LABELS = (
    ":is(.sr-only, [class*=visually i], [class*=screen-reader], [class*=screenreader i], .blind)"
    ":is([aria-hidden=true], :is([class*=price i], [class*=rating i], [class*=star], a, button, label) *)"
)
_WORD = re.compile(r"\w+")


def say_once(root: Element) -> None:
    """A shop says its prices and stars a second time, for screen readers."""
    for shown in root.select("[aria-hidden=true]"):
        if (words := set(_WORD.findall(shown.text))) and (
            _repeats(words, shown.previous_siblings) or _repeats(words, shown.next_siblings)
        ):
            take_out(shown)
    for label in root.select(_SPOKEN_LABELS):
        # What is shown of a price may be in pieces, so that this is the only place where it is whole.
        if label.attr("aria-hidden") == "true" or not PRICE.search(label.text):
            take_out(label)


def add_description(root: Element, json_ld: list[str]) -> None:
    """Many shops leave a product's description for a script to show, and state it in JSON-LD."""
    nodes = jsonld.nodes_of(jsonld.blocks_in(json_ld, Counter()))
    stated = {
        jsonld.text_of(node.get("description")) for node in nodes if "Product" in str(node.get("@type"))
    }
    if len(stated := stated - {""}) != 1:
        return
    description = " ".join(turbohtml.parse(stated.pop()).stripped_strings)
    words, shown = set(_WORD.findall(description)), _WORD.findall(" ".join(root.stripped_strings))
    if len(description) >= _LEAST_DESCRIPTION and 2 * len(words.intersection(shown)) < len(words):
        root.append(Element("p", children=[Text(description)]))


def _repeats(words: set[str], siblings: Iterator[Node]) -> bool:
    """Whether the nearest text says the same, with few words more."""
    said = next(filter(None, (_WORD.findall(sibling.text) for sibling in siblings)), [])
    return words.issubset(said) and len(said) <= 2 * len(words) + 1
