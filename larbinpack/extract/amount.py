"""How much a page holds of its own, outside its menus. Quick on any body."""

from functools import cache
from typing import NamedTuple

import frostwork

from larbinpack.extract.markup import HIDDEN_FORM, tags_in, without

_MAX_TAGS = 4000
_MAX_BYTES = 2 << 20


class Amount(NamedTuple):
    text: int  # characters, without white space
    passwords: int  # fields that ask for one
    links: int  # in the menus too
    words: str  # the text itself


def amount_in(body: bytes) -> Amount | None:
    """None for a page of much markup."""
    if len(body) > _MAX_BYTES or tags_in(body) > _MAX_TAGS:
        return None
    found = _plan().extract(body, "utf-8").to_dict()
    text, around = (len("".join("".join(found[name]).split())) for name in ("text", "text_around"))
    return Amount(
        text - around,
        len(found["passwords"]) - len(found["passwords_around"]),
        len(found["links"]),
        " ".join(" ".join(without(found["text"], found["text_around"])).split()),
    )


@cache
def _plan() -> frostwork.Page:
    shown = ":not(script):not(style):not(title):not(option)"
    around = ":is(nav, header, footer, aside, dialog, noscript)"
    password = "input[type=password i]::attr(type)"
    return (
        frostwork.Page()
        .field_all("text", f"{shown}::text")
        .field_all("text_around", f"{around}::text, {around} {shown}::text")
        .field_all("passwords", password)
        .field_all("passwords_around", f"{around} {password}, {HIDDEN_FORM} {password}")
        .field_all("links", "a::attr(href)")
    )
