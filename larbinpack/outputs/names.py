"""File names that are legal on any disk, and that cannot lead out of their folder."""

import re

from xxhash import xxh3_64_hexdigest

_DEVICE = r"(?:con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]|conin\$|conout\$) *(?:\.|\Z)"
# What Windows refuses, or reads as more than a name: these signs, a final dot or blank, and its devices.
_ILLEGAL = re.compile(rf'[\\/:*?"<>|\x00-\x1f\x7f]|[. ]\Z|\A(?={_DEVICE}).', re.IGNORECASE)


def legal(name: str) -> str:
    """What is not allowed is escaped as in a URL. That also takes care of ``.`` and ``..``."""
    return _ILLEGAL.sub(lambda found: f"%{ord(found[0]):02X}", name)


def mark_of(text: str) -> str:
    """Tells apart things that would have one name."""
    return xxh3_64_hexdigest(text.encode())
