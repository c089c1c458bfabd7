"""The TLS context that the client connects with."""

import os
import ssl

from larbinpack.errors import JobError

VERSIONS = {
    "TLSv1.0": ssl.TLSVersion.TLSv1,
    "TLSv1.1": ssl.TLSVersion.TLSv1_1,
    "TLSv1.2": ssl.TLSVersion.TLSv1_2,
    "TLSv1.3": ssl.TLSVersion.TLSv1_3,
}
_LEGACY_SERVER_CONNECT = 0x4  # ssl has a name for it from Python 3.12


def context(
    *,
    verifies: bool = True,
    ciphers: str | None = None,
    min_version: str | None = None,
    max_version: str | None = None,
) -> ssl.SSLContext:
    """Not ``ssl.create_default_context``: from Python 3.13 it refuses certificates that browsers take."""
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.options |= _LEGACY_SERVER_CONNECT  # servers without secure renegotiation, as in Scrapy
    made.set_alpn_protocols(["http/1.1"])
    if verifies:
        made.load_default_certs()
    else:
        made.check_hostname = False
        made.verify_mode = ssl.CERT_NONE
    if min_version:
        made.minimum_version = _version(min_version, "DOWNLOAD_TLS_MIN_VERSION")
    if max_version:
        made.maximum_version = _version(max_version, "DOWNLOAD_TLS_MAX_VERSION")
    if ciphers:
        try:
            made.set_ciphers(ciphers)
        except ssl.SSLError:
            raise JobError(f"DOWNLOADER_CLIENT_TLS_CIPHERS names no cipher: {ciphers!r}") from None
    if key_log := os.environ.get("SSLKEYLOGFILE"):
        try:
            made.keylog_filename = key_log
        except OSError as error:
            raise JobError(f"cannot write SSLKEYLOGFILE, {key_log}: {error.strerror}") from None
    return made


def _version(name: str, setting: str) -> ssl.TLSVersion:
    if name not in VERSIONS:
        raise JobError(f"{setting} must be one of {', '.join(VERSIONS)}, not {name!r}")
    return VERSIONS[name]
