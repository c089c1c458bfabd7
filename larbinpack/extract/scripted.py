"""Links that a script takes over: to ask "Are you sure?", or to send them with another method than GET."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import frostwork

_METHODS = ("data-method", "data-turbo-method", "data-ajax-method", "data-http-method", "up-method", "method")
_SENDS = [
    *(f"[{name}]:not([{name}=get i])" for name in _METHODS),
    *(f"[{prefix}hx-{verb}]" for prefix in ("", "data-") for verb in ("post", "put", "patch", "delete")),
    "[data-post]:not([data-post=false])",
    '[onclick*="submit(" i]',
    '[onclick*="post(" i]',
]
_CONFIRMS = [
    *(
        f"[{prefix}confirm]"
        for prefix in ("data-", "data-turbo-", "data-ajax-", "hx-", "data-hx-", "up-", "")
    ),
    *(f"[data-confirm-{what}]" for what in ("message", "text", "title")),
    "[data-toggle=confirmation]",
    "[onclick*=confirm i]",
    "[class*=confirm i]",
]


class Scripted(NamedTuple):
    sent_otherwise: list[str]  # one href for each such anchor
    confirmed: list[str]


def scripted_links(body: bytes, encoding: str) -> Scripted:
    found = _plan().extract(body, encoding).to_dict()
    return Scripted(found["sent"], found["confirmed"])


@cache
def _plan() -> frostwork.Page:
    def hrefs(tests: list[str]) -> str:
        return ", ".join(f"a{test}::attr(href)" for test in tests)

    return frostwork.Page().field_all("sent", hrefs(_SENDS)).field_all("confirmed", hrefs(_CONFIRMS))
