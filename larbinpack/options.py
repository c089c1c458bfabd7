"""Every ``LARBIN_*`` setting, declared once with its type, default and meaning."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from larbinpack.errors import JobError
from larbinpack.values import (
    Parser,
    choice,
    duration,
    extension,
    flag,
    header_lines,
    names_with_selectors,
    number,
    pattern,
    sources,
    text,
    types_with_extensions,
    verdicts,
    words,
)

PREFIX = "LARBIN_"
DEFAULT_FIELDS = (
    "url", "redirects", "status", "content_type", "fetched_at", "depth",
    "referrer", "seed", "tag", "title", "noindex", "html",
)  # fmt: skip
METADATA_FIELDS = ("description", "lang", "canonical", "author", "published", "modified", "jsonld")
PAGE_FIELDS = (*DEFAULT_FIELDS, "text", "markdown", "chunks", "links", "headers", "usage", *METADATA_FIELDS)
USES = ("search", "ai-input", "ai-train")
BINARY_EXTENSIONS = """
    7z aac apk avi avif bin bmp bz2 class css deb dmg doc docx eot epub exe flac flv gif gz ico iso jar
    jpeg jpg m4a m4v mkv mov mp3 mp4 mpeg mpg msi odp ods odt ogg otf pdf png ppt pptx ps rar rpm svg
    swf tar tgz tif tiff ttf wasm wav webm webp whl wma wmv woff woff2 xls xlsx xz zip zst
"""
SESSION_AND_TRACKING = """
    phpsessid jsessionid aspsessionid* cfid cftoken oscsid zenid sessionid session_id sessid
    utm_* gclid gbraid wbraid dclid fbclid msclkid yclid twclid igshid mc_cid mc_eid _ga _gl _hsenc _hsmi
"""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    return f"did you mean {difflib.get_close_matches(word, list(known), n=1, cutoff=0)[0]}?"


def option(parse: Parser, default: Any, meaning: str, *, argument: bool | str = False) -> Any:
    """Declare a setting. With ``argument``, ``-a name=...`` is shorthand for it, perhaps by another name."""
    return field(default=default, metadata={"parse": parse, "meaning": meaning, "argument": argument})


def argument(parse: Parser, default: Any, meaning: str) -> Any:
    return option(parse, default, meaning, argument=True)


@dataclass(frozen=True, repr=False)
class ScrapyOptions:
    """What the crawl goes by of Scrapy's own settings."""

    spider: str = "larbin"
    is_larbin: bool = True  # or a subclass of the larbin spider
    jobdir: str = ""
    has_our_scheduler: bool = True
    concurrency: int = 256
    may_use_proxy: bool = False
    obeys_robots: bool = True
    user_agent: str = ""
    robots_user_agent: str = ""
    headers: dict[bytes, list[bytes]] = field(default_factory=dict)
    compresses: bool = True
    referrer_policy: str = ""
    depth_limit: int = 0
    max_url_length: int = 2083
    max_size: int = 16 << 20
    retry_times: int = 2
    retry_statuses: frozenset[int] = frozenset()
    max_redirects: int = 20
    redirect_priority: int = 2
    follows_refresh: bool = True


@dataclass(frozen=True, repr=False)  # some values hold passwords
class Options:
    """The checked settings of one crawl: ``options.ip_delay`` is ``LARBIN_IP_DELAY``."""

    scrapy: ScrapyOptions = field(default_factory=ScrapyOptions)

    # What the larbin spider crawls
    seeds: tuple[str, ...] = argument(sources, (), "URLs or host names, a file of them, or `-` for stdin")
    url_column: str | None = argument(text, None, "Name or number of the seed file's URL column")
    id_column: str | None = argument(text, None, "Name or number of the column that becomes `tag`")
    scope: str = argument(
        choice("site", "domain", "seeds", "web"), "site", "`site`, `domain`, `seeds` or `web`"
    )
    allow: re.Pattern[str] | None = argument(pattern(), None, "Follow only URLs that match this pattern")
    deny: re.Pattern[str] | None = argument(pattern(), None, "Never request URLs that match this pattern")
    prefer: re.Pattern[str] | None = argument(
        pattern(re.IGNORECASE), None, "Links whose URL or anchor text matches go first"
    )
    pages: str = argument(
        choice("content", "all"), "content", "`content` leaves out what adds nothing; `all` does not"
    )
    nofollow: str = argument(
        choice("obey", "ignore"), "obey", "`obey` or `ignore` a page's `nofollow`; a login ignores it"
    )
    max_pages: int = argument(number(int), 0, "Pages per seed; 0 is no limit")
    max_host_pages: int = option(number(int), 0, "Pages per host; 0 is no limit")
    depth_in_site: int = option(number(int), 0, "Depth limit that restarts on each new host; 0 is no limit")
    sitemaps: bool | None = option(
        flag, None, "Read the sitemaps in a seed host's robots.txt; unset, only without a depth limit"
    )
    forbidden_extensions: tuple[str, ...] = option(
        words(extension), words(extension)(BINARY_EXTENSIONS), "Links that end in these are not followed"
    )
    ignored_params: tuple[str, ...] = option(
        words(), words()(SESSION_AND_TRACKING), "Query parameters that do not make a URL new"
    )
    max_repeats: int = option(
        number(int), 3, "Times in a row that a path may repeat its segments; 0 is no limit"
    )
    images: bool = option(flag, False, "Follow `img` links and accept images")
    any_type: bool = option(flag, False, "Accept every content type and extension")
    specific: Mapping[str, str] | None = option(
        types_with_extensions, None, "Content types to hunt for, each with its extension"
    )
    documents: tuple[str, ...] = argument(
        words(choice("pdf", "office")), (), "`pdf` and `office` follow such files, and give their text"
    )
    assets: bool = argument(flag, False, "Also store what pages need in order to be shown")

    # Browsers and logins
    render: str = argument(
        choice("never", "auto", "always"), "never", "Use a browser: `never`, `auto` or `always`"
    )
    wait_for: str | None = argument(text, None, "CSS selector of what a rendered page must hold to be ready")
    browser: str | None = option(text, None, "The Chromium to use; unset, the one on PATH or Playwright's")
    tabs: int = option(number(int, 1, 64), 4, "Pages that the browser renders at once")
    render_timeout: float = option(
        number(float, 1), 30.0, "Seconds that a page's scripts may take, without waits for the network"
    )
    scrolls: int = option(number(int), 20, "Times that a rendered page is scrolled to its end for more")
    headers: tuple[tuple[str, str], ...] = option(
        header_lines, (), "Headers for the seeds' sites, each as `Name: value`, or a dict", argument="header"
    )
    cookies: str | None = argument(text, None, "A cookies.txt file for the seeds' sites")
    allow_actions: re.Pattern[str] | None = argument(
        pattern(), None, "With a login, follow links that match though they seem to act"
    )

    # What it writes
    fields: tuple[str, ...] = argument(words(choice(*PAGE_FIELDS)), DEFAULT_FIELDS, "The fields of `Page`")
    chunk_size: int = argument(number(int, 50), 2000, "The most characters in one of the `chunks`")
    select: str | None = argument(text, None, "CSS selector of the content for `text` and `markdown`")
    exclude: str | None = argument(text, None, "CSS selector of what to leave out of them")
    extract: Mapping[str, Any] | None = argument(
        names_with_selectors, None, "Further fields, each with its CSS selector, as JSON"
    )
    refresh: float | None = argument(
        duration, None, "Keep the job fresh: no page goes unchecked for longer, as `0`, `30m`, `12h` or `7d`"
    )
    since: str | None = argument(text, None, "An earlier job: write only what is new, changed or gone")
    audit: str | None = argument(
        text, None, "Check every link, and write the report to this CSV or HTML file"
    )
    ignore: re.Pattern[str] | None = argument(pattern(), None, "Targets that the audit leaves alone")
    fail_on: tuple[str, ...] = argument(verdicts, (), "Verdicts of the audit that make the exit code 2")
    seed_report: str | None = argument(text, None, "CSV file with one row for each row of the seeds")
    failures: str | None = option(text, None, "JSON Lines file of failed URLs, with reason and referrer")
    history: bool = option(flag, True, "Keep each URL's outcome in the job, for a refresh and `why`")

    # Outputs besides Scrapy's feeds
    corpus_dir: str | None = option(
        text, None, "Folder for a Markdown file of each page, as with `-o corpus/`"
    )
    parquet_dir: str | None = option(text, None, "Folder for a table in Parquet, as with `-o pages.parquet`")
    packed_feeds: tuple[str, ...] = option(sources, (), "JSON Lines files that end in `.gz` or `.zst`")
    replaces_outputs: bool = option(flag, False, "A new job empties those tables and files, as with `-O`")
    save_dir: str | None = option(text, None, "Folder for larbin's simple save: numbered files and an index")
    mirror_dir: str | None = option(text, None, "Folder for larbin's mirror: one file for each URL's path")
    specific_dir: str = option(text, "specific", "Folder for the files of `LARBIN_SPECIFIC`")
    size_stats: bool = option(flag, False, "Keep larbin's statistics of page sizes")
    warc_dir: str | None = option(text, None, "Folder for WARC files")
    warc_size: int = option(number(int, 1), 1_000_000_000, "Bytes after which a new WARC file is begun")
    mongo_url: str | None = option(text, None, "MongoDB to store items in: `mongodb://host/database`")
    mongo_collection: str | None = option(text, None, "Its collection; unset, the spider's name")
    elastic_url: str | None = option(
        text, None, "Elasticsearch or OpenSearch index: `https://host:9200/index`"
    )
    elastic_api_key: str | None = option(text, None, "Its API key, in place of a password in the URL")
    elastic_ca: str | None = option(text, None, "File of the certificates to trust for it")
    item_key: tuple[str, ...] = option(words(), (), "Fields that identify a project's own item in a database")

    # Watching
    progress: bool = option(flag, True, "Show progress: live in a terminal, else as periodic lines")
    status_port: int | None = option(number(int, 0, 65535), None, "Port of the status server; 0 picks one")
    status_host: str = option(text, "127.0.0.1", "Its address; any but loopback needs a token")
    status_token: str | None = option(text, None, "The token that it asks for")

    # Politeness
    ip_delay: float | None = option(
        number(float), None, "Seconds between requests to one address; unset, an eighth of the host's delay"
    )
    max_wait: float = option(
        number(float), 300.0, "The longest wait, in seconds, for a host or for the network"
    )
    bandwidth: int = option(number(int), 0, "Bytes per second for this process; 0 is no limit")

    purpose: tuple[str, ...] = argument(
        words(choice(*USES)), (), "Leave out the pages that reserve `search`, `ai-input` or `ai-train`"
    )
    signing_key: str | None = option(text, None, "File of the key with which each request is signed")
    signature_agent: str | None = option(text, None, "The https site that serves its public part")

    # Seen URLs and content
    seen: str = option(choice("safe", "classic"), "safe", "The URL table: `safe` or `classic`")
    dedup: str = option(
        choice("exact", "near", "classic", "off"), "exact", "`exact`, `near`, `classic` or `off`"
    )
    dedup_fields: tuple[str, ...] = option(words(), (), "Compare a project's own items by these fields")
    dedup_across_sites: bool = option(flag, False, "Compare content across sites, not within each")

    # The frontier
    frontier: str = option(choice("local", "redis"), "local", "`local` (SQLite) or `redis`")
    job: str | None = option(text, None, "The crawl's name in Redis; unset, the spider's name")
    shards: int | None = option(
        number(int, 1, 4096), None, "Most workers that a new Redis job can use; unset, 64"
    )
    readers: int | None = option(
        number(int, 0, 256), None, "Processes that read costly pages; unset, one for each core"
    )
    ram_urls: int = option(number(int, 100), 100_000, "Queued requests held in RAM")
    keep_open: bool = option(flag, False, "Wait for more input when there is no work")

    @property
    def is_refresh(self) -> bool:
        return self.refresh is not None or bool(self.since)

    @classmethod
    def from_settings(cls, settings: Mapping[Any, Any], scrapy: ScrapyOptions | None = None) -> Self:
        values = {}
        for name in settings:
            if not (isinstance(name, str) and name.upper().startswith(PREFIX)):
                continue
            if name not in DECLARED:
                raise JobError(f"{name} is not a setting; {did_you_mean(name.upper(), DECLARED)}")
            declared, value = DECLARED[name], settings[name]
            # An empty value unsets a setting, but for a list that has a default it is the empty list.
            if value is None or (value == "" and not isinstance(declared.default, tuple)):
                continue
            try:
                values[declared.name] = declared.metadata["parse"](value)
            except (TypeError, ValueError) as error:
                raise JobError(f"{name} is wrong: {error}") from None
        return cls(scrapy or ScrapyOptions(), **values)


DECLARED = {PREFIX + declared.name.upper(): declared for declared in fields(Options) if declared.metadata}
ARGUMENTS: dict[str, str] = {
    declared.name if given is True else given: name
    for name, declared in DECLARED.items()
    if (given := declared.metadata["argument"])
}
