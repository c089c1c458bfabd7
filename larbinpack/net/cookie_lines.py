"""Leave out of a Set-Cookie line what RFC 6265, section 5.2, says to ignore.

The standard library's jar keeps every byte of a cookie, but drops one that has a bad attribute.
"""

import calendar
import re
import time
from contextlib import suppress
from datetime import datetime

_MONTHS = "janfebmaraprmayjunjulaugsepoctnovdec"
_DATE_TOKEN = re.compile(r"[\x00-\x08\x0a-\x1f\d:a-zA-Z\x7f-\U0010ffff]+")
_DATE_PARTS = {
    "time": re.compile(r"(\d\d?):(\d\d?):(\d\d?)(?!\d)", re.ASCII),
    "day": re.compile(r"\d\d?(?!\d)", re.ASCII),
    "month": re.compile("|".join(_MONTHS[at : at + 3] for at in range(0, 36, 3)), re.IGNORECASE),
    "year": re.compile(r"\d{2,4}(?!\d)", re.ASCII),
}


def tidied(line: str) -> str:
    """Of each attribute, the last good value counts. An expiry is given as Max-Age."""
    cookie, *attributes = line.split(";")
    kept: dict[str, object] = {}
    flags = set()
    for attribute in attributes:
        name, _, value = (part.strip(" \t") for part in attribute.partition("="))
        name = name.lower()
        if name == "expires" and (moment := _moment(value)) is not None:
            kept[name] = moment - int(time.time())
        elif name == "path" and not value.startswith("/"):
            kept.pop(name, None)
        elif name in ("secure", "httponly"):
            flags.add(name)
        elif (
            name == "path"
            or (name == "domain" and value)
            or (name == "max-age" and re.fullmatch(r"-?[0-9]{1,18}", value))
        ):
            kept[name] = value
    if "expires" in kept:
        kept.setdefault("max-age", kept.pop("expires"))
    return "; ".join([cookie, *flags, *(f"{name}={value}" for name, value in kept.items())])


def _moment(date: str) -> int | None:
    """Section 5.1.1: each token is the first part that it can be, of those that are still missing."""
    found: dict[str, re.Match[str]] = {}
    for token in _DATE_TOKEN.findall(date):
        parts = ((name, part.match(token)) for name, part in _DATE_PARTS.items() if name not in found)
        found |= [(name, match) for name, match in parts if match][:1]
    with suppress(KeyError, ValueError):
        year, month = int(found["year"][0]), _MONTHS.index(found["month"][0].lower()) // 3 + 1
        year += 2000 if year < 70 else 1900 if year < 100 else 0
        hour, minute, second = map(int, found["time"].groups())
        moment = datetime(year, month, int(found["day"][0]), hour, minute, second)
        return calendar.timegm(moment.timetuple()) if year > 1600 else None
    return None
