"""From Scrapy's exceptions to larbin's reasons."""

from __future__ import annotations

import ssl

from scrapy.exceptions import (
    CannotResolveHostError,
    DecompressionError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    IgnoreRequest,
    ResponseDataLossError,
    UnsupportedURLSchemeError,
)

from larbinpack.errors import FetchError, Reason
from larbinpack.urls.parse import without_credentials

UNREACHABLE = {Reason.NO_DNS, Reason.NO_CONNECTION, Reason.TIMEOUT, Reason.EARLY_STOP}
_BY_TYPE: list[tuple[type[BaseException] | tuple[type[BaseException], ...], Reason]] = [
    (CannotResolveHostError, Reason.NO_DNS),
    ((DownloadTimeoutError, TimeoutError), Reason.TIMEOUT),
    ((DownloadConnectionRefusedError, UnsupportedURLSchemeError, OSError), Reason.NO_CONNECTION),
    ((DownloadFailedError, ResponseDataLossError, DecompressionError), Reason.EARLY_STOP),
    (DownloadCancelledError, Reason.TOO_BIG),
    (IgnoreRequest, Reason.IGNORED),
]
# Scrapy's middlewares tell these apart only in words.
_BY_WORDS = {
    "exceeded DOWNLOAD_MAXSIZE": Reason.TOO_BIG,
    "max redirections": Reason.BAD_REDIRECT,
    "certificate verify failed": Reason.BAD_CERTIFICATE,
    "Filtered offsite": Reason.OUT_OF_SCOPE,
}


def explain(error: BaseException) -> FetchError:
    """A new FetchError that says what ``error`` means."""
    if isinstance(error, FetchError):
        return FetchError(error.reason, error.detail, status=error.status)
    detail = without_credentials(str(error)) or type(error).__name__
    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        return FetchError(Reason.BAD_CERTIFICATE, detail)
    reason = next((reason for words, reason in _BY_WORDS.items() if words in detail), None)
    reason = reason or next((reason for kinds, reason in _BY_TYPE if isinstance(error, kinds)), None)
    return FetchError(reason, detail) if reason else FetchError(Reason.CODE_ERROR, f"{error!r}")
