"""All that a job stores besides its queue and seen tables. Each row is JSON, under a key of text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NotRequired, TypedDict, TypeVar

V = TypeVar("V")


@dataclass(frozen=True)
class Table(Generic[V]):
    name: str


@dataclass(frozen=True)
class Timeline(Table[float]):
    """Each row is a time, and the rows are read in that order."""


@dataclass(frozen=True)
class Value(Generic[V]):
    """One row about the job as a whole."""

    key: str


class Record(TypedDict, total=False):
    """What became of a URL."""

    link: str  # its record in the queue; a project's own request has a referrer instead
    referrer: str | None
    status: int | None
    next: str  # where it redirects
    reason: str  # why it gave no page
    detail: str
    body: str  # digests: of the body,
    content: str  # of the written fields, without what rotates,
    digest: str  # of what duplicates share, if that is not the body,
    text: str  # and in format 1, of the text
    title: str  # and of the title
    size: int
    at: int  # when it was fetched
    noindex: bool
    is_copy: bool  # a duplicate that pages=all would write
    items: int  # how many a hook made of it
    is_shell: bool  # it needs JavaScript, and was written as it is
    etag: str
    modified: str
    gone: bool
    is_queued: bool  # the failure may pass, and the link is in the failed queue
    is_left: bool  # the trouble was not its own
    lacks: str  # what is missing of a page or a sitemap that was read in part


class Missing(TypedDict):
    status: int  # 200 if it has turned noindex
    to: str | None
    round: float
    reservation: NotRequired[str]  # if that is why


class Tracked(TypedDict, total=False):
    """What a refresh knows of a URL."""

    link: str
    page: Record  # as it was last written, unless it has gone since
    listing: Record  # if it is a sitemap or a feed
    settings: list[str]  # digests of those that it was read and followed under
    links: str  # a digest
    checked: float  # 0 if that is not known
    changed: float
    due: float
    rate: tuple[float, float, int]
    is_queued: bool
    is_unsettled: bool  # its sitemap cannot tell of a second change on the same day
    missing: Missing
    doubted_at: float  # when it first looked like a notice
    misses: int  # failures in a row
    is_spent: bool  # it is not there, or no longer
    is_copy: bool


class Round(TypedDict):
    """One refresh of the job, however many runs it takes."""

    began: float
    gaps: list[float]  # between the last rounds
    age: float
    settings: str
    is_whole: bool  # every row is looked at, as the settings are new
    has_adopted: NotRequired[bool]  # what ``since`` names


class Tally(TypedDict):
    """One run's counts of what it left out, by reason. They are part of its row in STATUS."""

    failures: dict[str, int]  # also those that are left
    retried: dict[str, int]  # failures, of this run or an earlier one, that were queued again
    left: dict[str, int]  # less those that were queued again
    skipped: dict[str, int]
    examples: dict[str, list[str]]
    held: dict[str, tuple[int, str]]  # by pattern: how many links, and one of them


class PrivatePage(TypedDict):
    """A page as it looked with the login, to test later whether the session still holds."""

    link: str
    title: str
    size: int
    offers_logout: bool
    needs_login: bool  # it is known to be refused without


class Selection(TypedDict):
    """Some of the failures. An empty list stands for any."""

    reasons: list[str]
    statuses: list[int]


class TargetPage(TypedDict, total=False):
    """What the audit knows of a web page that links lead to."""

    is_not_found: bool
    is_nofollow: bool
    ids: list[str]  # if all its anchors are known


class StoredRobots(TypedDict, total=False):
    rules: list[tuple[str, bool]]
    delay: float
    sitemaps: list[str]
    rare: dict[str, Any]  # further fields of its rules
    expires: float
    reach: int  # of the answer, which its sitemaps inherit


class SeedRow(TypedDict):
    id: str | None
    input: str
    url: str | None


JOB = Table[Any]("job")
HISTORY = Table[Record]("urls")  # by each URL's canonical spelling
CHECKS = Table[Record]("checks")  # the same for URLs that the audit only checked
SKIPPED_LINKS = Table[Record]("skipped")  # and for links that a rule kept from being requested
ANSWERED = Table[bool]("answered")  # the origins that have, at any time in this job
TEST_PAGES = Table[PrivatePage]("test pages")  # by host
INHERITED = Table[Record]("inherited")  # what an earlier job knew; it stands in for pages not reached
PATTERNS = Table[Any]("patterns")  # by host: what its URLs have given
TRACKED = Table[Tracked]("tracked")  # by each URL's canonical spelling, as are these three:
PAGE_CHECKS, OTHER_CHECKS, DUE = TIMELINES = (
    Timeline("page checks"),
    Timeline("other checks"),
    Timeline("due"),
)
OWNERS = Table[list[str]]("owners")  # by site and content: the page that has it, and some of its copies
LISTINGS = Table[dict[str, str]]("listings")  # by sitemap or feed: the date of each entry
HABITS = Table[Any]("habits")  # by host
ADDED_SEEDS = Table[bool]("added seeds")  # that came as input
ROBOTS = Table[StoredRobots]("robots")  # by origin
TDMREP = Table[tuple[float, list[tuple[str, bool]]]]("tdmrep")  # by origin: when it expires, and its rules
SEED_ROWS = Table[SeedRow]("rows")  # by file and line
SPENT_BUDGETS = Table[str]("stopped")  # by seed: the setting that ended its crawl
LINKS = Table[dict[str, tuple[str, str, bool]]]("links")  # by page and target: text, kind, and "is a URL"
DENIED = Table[float]("denied")  # by pattern: when an operator denied it, or 0 if that was undone
RETRIES = Table[Selection]("retries")  # by request: what an operator wants tried again
CRAWLED_PAGES = Table[TargetPage]("crawled pages")  # by each URL's canonical spelling
CHECKED_PAGES = Table[TargetPage]("checked pages")
SKETCHES = Table[str | None]("sketches")  # by URL
BANDS = Table[str]("bands")  # the URL of the latest sketch that has each
MIRROR_NAMES = Table[str]("mirror")  # the URL that has each file name
# By digest of the body: URL, date, record id, payload digest, its size and whether it is gzipped.
WARC_ORIGINALS = Table[list[Any]]("warc originals")
FILE_LENGTHS = Table[int]("file lengths")  # of packed feeds and spools: how much of each is acknowledged
WARC_LENGTHS = Table[int]("warc lengths")  # by file: how much of it is whole records
SUSPECTS = Table[tuple[str, str, str, str] | None]("suspects")  # database, key, URL, and the item in base64
SIZES = Table[dict[str, int]]("sizes")  # by run
STATUS = Table[Any]("status")  # by run

FORMAT_VERSION = Value[int]("format")  # in Redis; SQLite has its user_version
SHARD_COUNT = Value[int]("shards")  # in Redis
SHARD_STATE = Value[dict[str, Any]]("shard")  # in SQLite
IDENTITY = Value[dict[str, str]]("identity")
RULES = Value[dict[str, Any]]("rules")  # the settings that decide which links are followed
READING = Value[dict[str, Any]]("reading")  # and those that decide what is written of a page
CHANGED_RULES = Value[list[str]]("changed rules")  # in any run
WIDENED_RULES = Value[list[str]]("widened rules")
LISTS_SKIPPED = Value[bool]("lists skipped")  # whether every run has filled SKIPPED_LINKS
MUST_RECONSIDER = Value[bool]("reconsider")  # a rule has come to allow more than when links were skipped
MUST_WRITE_MORE = Value[bool]("write more")  # the same for pages that were fetched and left out
ROUND = Value[Round]("refresh")
IS_TRACKED = Value[bool]("tracked")  # whether the last run was a refresh
HAS_FINISHED = Value[bool]("finished")  # whether the last run ran out of work
HAS_HISTORY = Value[bool]("history")
IS_AUDIT = Value[bool]("audit")
HAS_ANSWER = Value[bool]("answered")
SEED_FAILURE = Value[str]("seed_failure")
SEEDS = Value[list[tuple[str, str | None, str]]]("seeds")  # the first of them, with tag and root
SEED_COUNT = Value[int]("seed_count")
FEEDS = Value[Any]("feeds")
START_ROUND = Value[tuple[int, bool]]("start_round")  # of a spider's start(), and whether it is finished
ROUND_BEGAN = Value[float]("round began")
HAS_EVERY_RUN = Value[bool]("every run")  # its start() has yielded a request that every run needs
LOOSE_ATTRIBUTES = Value[list[str]]("loose attributes")  # that a spider changed, and a resumed one lacks
SPIDER_STATE = Value[str]("spider.state")  # a pickle, in base64
IS_PAUSED = Value[bool]("is paused")
