"""What can go wrong: with one URL, or with the whole job."""

from enum import StrEnum

from larbinpack.summary import Summary


class JobError(Exception):
    """The job cannot start or go on. The message is one line that names the cause."""

    summary: Summary | None = None  # from crawl() and acrawl(), if the crawl got so far


def missing_extra(what: str, extra: str) -> JobError:
    return JobError(
        f"{what} needs an extra: install larbinpack again with it, as in pip install 'PATH[{extra}]'"
    )


class Reason(StrEnum):
    """Why a URL gave no page. Each has a stat, ``larbin/error/<reason>``."""

    NO_DNS = "no_dns"
    NO_CONNECTION = "no_connection"
    BAD_CERTIFICATE = "bad_certificate"
    PRIVATE_ADDRESS = "private_address"
    FORBIDDEN_ROBOTS = "forbidden_robots"
    ROBOTS_UNAVAILABLE = "robots_unavailable"
    SET_ASIDE = "set_aside"
    TIMEOUT = "timeout"
    EARLY_STOP = "early_stop"
    BAD_TYPE = "bad_type"
    TOO_BIG = "too_big"
    BAD_REDIRECT = "bad_redirect"
    HTTP_ERROR = "http_error"
    BLOCKED = "blocked"
    NEEDS_JAVASCRIPT = "needs_javascript"
    NEEDS_LOGIN = "needs_login"
    TOO_COSTLY = "too_costly"
    BAD_DOCUMENT = "bad_document"
    IGNORED = "ignored"
    CODE_ERROR = "code_error"
    PARTIAL = "partial"
    NOTICE = "notice"
    VANISHED = "vanished"
    DUPLICATE = "duplicate"
    NOINDEX = "noindex"
    BARREN = "barren"
    RESERVED = "reserved"
    OVER_BUDGET = "over_budget"
    # Links refused for the reasons below are only counted, unless a redirect leads to them.
    URL_DUP = "url_dup"
    OUT_OF_SCOPE = "out_of_scope"
    TOO_DEEP = "too_deep"
    BAD_EXTENSION = "bad_extension"
    TRAP = "trap"
    FILTERED = "filtered"
    NOFOLLOW = "nofollow"
    ACTS = "acts"


UNWRITTEN = (Reason.DUPLICATE, Reason.NOINDEX, Reason.RESERVED)  # it is left out on purpose
NO_ANSWER = (Reason.NO_DNS, Reason.NO_CONNECTION, Reason.TIMEOUT, Reason.EARLY_STOP)


class FetchError(Exception):
    """A URL that gave no page, and why."""

    def __init__(
        self,
        reason: Reason,
        detail: str = "",
        *,
        url: str = "",
        status: int | None = None,
        referrer: str | None = None,
        seed: str | None = None,
        tag: str | None = None,
        is_left: bool = False,
    ) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
        self.url = url
        self.status = status
        self.referrer = referrer
        self.seed = seed
        self.tag = tag
        self.is_left = is_left  # the trouble was not the URL's, and the crawl is not complete without it
        self.cause: Exception | None = None  # what Scrapy raised, if it did

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


class PageTrouble(FetchError):
    """The host has answered, but the page could not be had whole. Another try may do better."""


class SessionEnded(Exception):
    """The login is no longer taken. The message says how that showed."""
