"""Parameters that prove a request to come from a logged-in user. They are part of the login."""

from __future__ import annotations

import re
from urllib.parse import unquote

PAIR = re.compile(r"[^&;]+")
is_token = re.compile(
    r"(?!.*(?:page|paging|pagination|next|prev|continu|cursor|scroll|sync))"
    r"[\w.\[\]-]*(?:token|nonce|csrf|xsrf|sesskey|sectok|form_?key|formhash|post_?key|logout_?key|seckey)"
    r"[\w\]]{0,8}=.+|hash=[\da-f]{8}|t=\d{10},[\da-f]+|[\da-f]{32}=1|[\da-f]{7,12}=[\da-f]{32}",
    re.IGNORECASE | re.DOTALL,
).fullmatch


def without_tokens(url: str) -> str:
    def masked(pair: re.Match[str]) -> str:
        name = pair[0].partition("=")[0]
        return (
            pair[0] if not is_token(unquote(pair[0])) else "TOKEN=1" if len(name) == 32 else f"{name}=TOKEN"
        )

    start, mark, query = url.partition("?")
    return start + mark + PAIR.sub(masked, query)
