"""Turn a request that Chromium has paused into one of ours, and our answer into one of its own."""

import re
from base64 import b64decode, b64encode
from typing import Any

from larbinpack.net.messages import Fetched, Request
from larbinpack.urls.parse import normalize
from larbinpack.urls.reach import Reach

Message = dict[str, Any]

ASSETS = ("Script", "Stylesheet")
DATA = ("XHR", "Fetch", "Preflight", "Other")
# The client speaks for itself, and never asks for a part or for what has changed.
_NOT_SENT = re.compile(
    r"user-agent|accept-encoding|host|connection|content-length|sec-ch-|if-", re.IGNORECASE
)
_NOT_SERVED = frozenset(
    {
        b"Content-Disposition",
        b"Content-Length",
        b"Cross-Origin-Opener-Policy",  # would cost a new process for each page
        b"Link",
        b"Refresh",
        b"Transfer-Encoding",
        b"Www-Authenticate",
    }
)
_is_long_poll = re.compile(r"[?&]transport=(?:long)?polling", re.IGNORECASE).search


def request_of(paused: Message, reach: Reach) -> Request | None:
    """None for what adds nothing to a page's text: images, fonts, media, frames, beacons, prefetches."""
    asked = paused["request"]
    headers = {name.title(): value for name, value in asked["headers"].items() if not _NOT_SENT.match(name)}
    url = normalize(asked["url"].partition("#")[0])
    if not url or paused["resourceType"] not in ASSETS + DATA or _is_long_poll(url):
        return None
    if "Sec-Purpose" in headers or headers.get("Accept", "").startswith(("image/", "text/event-stream")):
        return None
    return Request(
        url,
        {name.encode(): [value.encode()] for name, value in headers.items()},
        reach,
        method=asked["method"],
        body=b"".join(b64decode(part.get("bytes", "")) for part in asked.get("postDataEntries", ())),
    )


def answer_of(fetched: Fetched) -> Message:
    lines = [
        b"%b: %b" % (name, value)
        for name, values in fetched.headers.items()
        if name not in _NOT_SERVED
        for value in values
    ]
    return {
        "responseCode": fetched.status,
        "responsePhrase": "-",
        "binaryResponseHeaders": b64encode(b"\0".join(lines)).decode(),
        "body": b64encode(fetched.body).decode(),
    }
