"""The TLS context of the client."""

from __future__ import annotations

import ssl


def context(
    *, verifies: bool, ciphers: str | None, min_version: str | None, max_version: str | None
) -> ssl.SSLContext:
    made = ssl.create_default_context()
    if not verifies:
        made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
    if ciphers:
        made.set_ciphers(ciphers)
    if min_version:
        made.minimum_version = ssl.TLSVersion[min_version.replace(".", "_")]
    if max_version:
        made.maximum_version = ssl.TLSVersion[max_version.replace(".", "_")]
    return made
