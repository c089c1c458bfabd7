"""Between Scrapy's exceptions and ours."""

from __future__ import annotations

import copy

from scrapy.exceptions import DropItem, IgnoreRequest

from larbinpack.errors import FetchError, Reason
from larbinpack.job.in_flight import Requeued
from larbinpack.urls.parse import without_credentials

# By name, since Scrapy's releases and download handlers each have some of these.
_BY_CLASS = {
    Reason.NO_DNS: "CannotResolveHostError DNSLookupError",
    Reason.TIMEOUT: "DownloadTimeoutError TimeoutError TCPTimedOutError",
    Reason.NO_CONNECTION: "DownloadConnectionRefusedError UnsupportedURLSchemeError ConnectError OSError",
    Reason.EARLY_STOP: "DownloadFailedError ResponseDataLossError DecompressionError ResponseFailed",
    Reason.TOO_BIG: "DownloadCancelledError CancelledError",
    Reason.IGNORED: "IgnoreRequest StopDownload",
}
# Scrapy's middlewares tell these apart only in words.
_BY_WORDS = {
    "exceeded DOWNLOAD_MAXSIZE": Reason.TOO_BIG,
    "max redirections": Reason.BAD_REDIRECT,
    "certificate verify failed": Reason.BAD_CERTIFICATE,
    "Filtered offsite": Reason.OUT_OF_SCOPE,
}


class Refused(FetchError, IgnoreRequest):
    """What an errback gets for a request that we do not send."""


class NotSent(Requeued, IgnoreRequest):
    pass


class Duplicate(DropItem):
    pass


def explain(error: BaseException) -> FetchError:
    if isinstance(error, FetchError):
        return copy.copy(error)
    detail, classes = without_credentials(str(error)), {kind.__name__ for kind in type(error).__mro__}
    by_words = (reason for words, reason in _BY_WORDS.items() if words in detail)
    by_class = (reason for reason, names in _BY_CLASS.items() if not classes.isdisjoint(names.split()))
    reason = next(by_words, None) or next(by_class, None)
    explained = FetchError(reason, detail or type(error).__name__) if reason else code_error(error)
    explained.cause = error if isinstance(error, Exception) else None
    return explained


def code_error(error: BaseException | None) -> FetchError:
    return FetchError(Reason.CODE_ERROR, without_credentials(repr(error)))


def for_scrapy(error: FetchError) -> Exception:
    """The same exception as without us, where there is one."""
    if error.cause:
        return error.cause.with_traceback(None)  # that of a robots.txt is raised for each request in turn
    return Refused(error.reason, error.detail, status=error.status)
