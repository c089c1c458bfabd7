"""How a job in format 1 is read as format 2. Every step may be cut short and taken again.

Format 2 adds two queues, and fields at the end of clocks and links, which have defaults. In format 1, a
link that was being retried was stored as a Request; it becomes a link again as it is read.
"""

from __future__ import annotations

import pickletools
from base64 import b64decode

import orjson

SQLITE_TO_FORMAT_2 = "BEGIN; INSERT INTO lengths VALUES (4, 0), (5, 0); PRAGMA user_version = 2; COMMIT;"
_LINK = "larbin_link"  # the key of meta that held the link


def link_in(record: bytes) -> bytes | None:
    """The record of a queued link, or None for a project's own request. Nothing is unpickled."""
    if record[0] in b"[+":
        return record
    if _LINK.encode() not in record:
        return None
    if record.startswith(b"J"):
        tagged = orjson.loads(record[1:]).get("meta", {}).get(_LINK)
        return b64decode(tagged["value"]) if tagged else None
    values = (value for _, value, _ in pickletools.genops(record[1:]) if isinstance(value, str | bytes))
    return next((value for value in values if isinstance(value, bytes)), None) if _LINK in values else None
