"""Dates as pages write them, in ISO 8601."""

import re
from datetime import datetime

_is_iso = re.compile(
    r"(?!000)\d{4}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
).fullmatch
_BLANKS = datetime(2000, 1, 1), datetime(2001, 2, 2, 1)


def iso_date(candidates: list[str], lang: str | None) -> str | None:
    """The first that is in ISO 8601 already, or else the first that names a day."""
    dates = [" ".join(each.split())[:100] for each in candidates if re.search(r"[12]\d{3}", each)]
    return next(filter(_is_iso, dates), None) or next(
        filter(None, (_parsed(each, lang) for each in dates)), None
    )


def _parsed(date: str, lang: str | None) -> str | None:
    from dateutil import parser  # it takes long to import

    is_american = "/" in date and (lang or "en").lower() in ("en", "en-us")
    is_day_first = not (is_american or re.match(r"\D*\d{4}", date))
    date = re.sub(r"(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3 ", date).replace(" - ", " ")
    date = re.sub(r"\b(?![AP]M|UTC|GMT)[A-Z]{3,4}$", "", date)  # other zones' names are ambiguous
    try:
        one, other = (parser.parse(date, default=blank, dayfirst=is_day_first) for blank in _BLANKS)
        if one.date() != other.date() or one.year < 1000:
            return None
        return one.isoformat() if one.hour == other.hour else one.date().isoformat()
    except (ValueError, OverflowError):
        return None
