"""``scrapy larbin why``: what the job's history, queue, tables and rules say of one URL, in that order."""

from __future__ import annotations

import argparse
import pickletools
from collections.abc import Iterator
from contextlib import suppress

import orjson
from scrapy import Request, Spider
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.request import RequestFingerprinter

from larbinpack.cli.jobs import add_job_arguments, open_job, settings_of
from larbinpack.crawl.robots import stored_file
from larbinpack.errors import JobError, Reason
from larbinpack.frontier.shard import Queue, home_of
from larbinpack.job.queue import seen_table
from larbinpack.monitor.wording import counted, printable
from larbinpack.options import Options, ScrapyOptions
from larbinpack.outputs.chains import Chains
from larbinpack.policy.link import CHECK, Link
from larbinpack.policy.link_filter import LinkFilter, Refusal
from larbinpack.policy.seeder import Input
from larbinpack.policy.seeds import parse_seed
from larbinpack.seen.keys import Keys
from larbinpack.stores.base import Store
from larbinpack.stores.migration import link_in
from larbinpack.stores.tables import HAS_HISTORY, IDENTITY, ROBOTS, RULES, SEED_COUNT, SEEDS, Record
from larbinpack.urls.key import hash128
from larbinpack.urls.parse import host_of, split
from larbinpack.urls.scope import IN_WORDS, Owner

INPUT_SEARCHED = 100_000
SEEDS_NAMED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(
        parser,
        "The answer is one of: fetched, redirected, duplicate, failed, queued, added, seen, skipped (out of"
        " scope, a pattern, an extension, a trap or a robots.txt rule) and not found. Nothing is downloaded.",
    )
    parser.add_argument("urls", nargs="+", metavar="URL", help="a URL that you expected in the output")


def run(command: ScrapyCommand, opts: argparse.Namespace) -> None:
    settings = settings_of(command, opts)
    with open_job(settings, opts.spider) as store:
        inquiry = Inquiry(store, settings)
        for text in opts.urls:
            if not (text.isprintable() and (seed := parse_seed(text))):
                raise JobError(f"'{printable(text)}' is not an http(s) URL or host name")
            print("\n  ".join(map(printable, [seed.url, *inquiry.explain(seed.url)])))


class Inquiry:
    def __init__(self, store: Store, project_settings: Settings) -> None:
        self._store, self._rules = store, store.value(RULES) or {}  # only the larbin spider has rules
        seen = (store.value(IDENTITY) or {}).get("LARBIN_SEEN")
        scrapy = ScrapyOptions(max_url_length=self._rules.get("URLLENGTH_LIMIT", 0))
        self._options = Options.from_settings(self._rules | {"LARBIN_SEEN": seen}, scrapy)
        kind = load_object(project_settings["REQUEST_FINGERPRINTER_CLASS"])
        fingerprint = build_from_crawler(kind, Crawler(Spider, project_settings.copy())).fingerprint
        self._keys = Keys(
            self._options.ignored_params if self._rules else (),
            is_classic=seen == "classic",
            custom=None if kind is RequestFingerprinter else lambda url: hash128(fingerprint(Request(url))),
        )
        self._chains = Chains(store, self._keys.spell)

    def explain(self, url: str) -> list[str]:
        ending = self._chains.follow(url)
        lines = [f"redirected: {status} to {target}" for status, target in ending.hops]
        if ending.url != url and not lines:
            lines.append(f"redirected: it did not answer, so {ending.url} was tried")
        url = ending.url
        if ending.record:
            return [*lines, *_outcome(ending.record)]
        return lines + (self._queued(url) or self._added(url) or self._seen(url) or self._unmet(url))

    def _queued(self, url: str) -> list[str]:
        store, host, spelling = self._store, host_of(split(url)[0]), self._keys.spell(url)
        for lane, clock in [pair for pair in store.lanes() if home_of(pair[0]) == host]:
            for place, entry in enumerate(store.entries(lane)):
                if (found := _url_in(entry.record)) and self._keys.spell(found) == spelling:
                    queue, ahead = Queue(entry.queue).name.lower(), counted(place, "request")
                    lines = [f"queued: in the {queue} queue, behind {ahead} for {host}"]
                    if clock and clock.aside:
                        lines.append(f"its host was set aside: {clock.aside}")
                    if rule := self._robots_rule(url):
                        lines.append(f"it will be refused: {rule}")
                    return lines
        return []

    def _added(self, url: str) -> list[str]:
        spelling = self._keys.spell(url)
        for line in self._store.read_input(INPUT_SEARCHED):
            with suppress(ValueError):
                if (seed := parse_seed(Input.parse(line).url)) and self._keys.spell(seed.url) == spelling:
                    return ["added: it is queued when the crawl next reads its input"]
        return []

    def _seen(self, url: str) -> list[str]:
        store, options = self._store, self._options
        logs = store.logs(store.shard_of(host_of(split(url)[0])))
        if self._keys.of_url(url) not in seen_table(options, store.shards, "urls", logs):
            return []
        if not self._rules:
            then = "no failure is recorded; pages are recorded only for the larbin spider"
        elif not store.value(HAS_HISTORY):
            then = "with LARBIN_HISTORY off, the job does not record what became of it"
        elif options.max_pages or options.max_host_pages:
            budgets = {"max_pages": options.max_pages, "LARBIN_MAX_HOST_PAGES": options.max_host_pages}
            limits = ", ".join(f"{name} is {limit}" for name, limit in budgets.items() if limit)
            then = f"it was dropped when its page budget was spent ({limits})"
        else:
            then = "no outcome is recorded, so another URL that has the same key was taken for it"
        return [f"seen: it passed the seen test, and {then}"]

    def _unmet(self, url: str) -> list[str]:
        """It never came into the queue."""
        if self._rules and (refusal := self._refusal(url)):
            return refusal
        if rule := self._robots_rule(url):
            return [f"skipped: {Reason.FORBIDDEN_ROBOTS}: {rule}"]
        if not self._rules:
            return ["not found: the spider has not asked for it"]
        lines = ["not found: no rule forbids it, but no link to it has been followed"]
        if limit := self._rules["DEPTH_LIMIT"] or self._options.depth_in_site:
            lines.append(f"it may lie beyond the depth limit of {limit}")
        return [*lines, "to fetch it, use: scrapy larbin add"]

    def _refusal(self, url: str) -> list[str]:
        scope, (origin, path) = self._options.scope, split(url)
        link_filter = LinkFilter(self._options)
        owners = list(dict.fromkeys(self._owners(url)))
        verdicts = (
            link_filter.judge(url, host_of(origin), path, owner) for owner in owners if scope != "seeds"
        )
        for verdict in verdicts:
            if not isinstance(verdict, Refusal):
                return []
            if verdict.reason is not Reason.OUT_OF_SCOPE:
                return [f"skipped: {verdict.reason}: {verdict.detail}"]
        lines = [f"skipped: {Reason.OUT_OF_SCOPE}: the scope is {IN_WORDS[scope]}"]
        if scope != "seeds" and (roots := list(dict.fromkeys(owner.root for owner in owners))):
            more = f" and {len(roots) - SEEDS_NAMED:,} more" if len(roots) > SEEDS_NAMED else ""
            lines.append(f"that is {', '.join(roots[:SEEDS_NAMED])}{more}")
        if (known := len(self._store.value(SEEDS) or ())) < (self._store.value(SEED_COUNT) or 0):
            lines.append(f"only the first {known:,} seeds, and the pages above this one, were compared")
        return lines

    def _owners(self, url: str) -> Iterator[Owner]:
        """The seeds that could lead to a URL. A page's record tells if a redirect has moved their root."""
        if self._options.scope == "web":
            yield Owner("", None, "")
            return
        origin, path = split(url)
        folders = [origin + path[: at + 1] for at, sign in enumerate(path.partition("?")[0]) if sign == "/"]
        seeds = [Owner(*seed) for seed in self._store.value(SEEDS) or ()]
        for start, owner in [*((seed.seed, seed) for seed in seeds), *((folder, None) for folder in folders)]:
            if record := self._chains.follow(start).record.get("link"):
                yield Link.from_record(record.encode()).owner
            elif owner:
                yield owner

    def _robots_rule(self, url: str) -> str | None:
        origin, path = split(url)
        row = self._store.row(ROBOTS, origin)
        pattern = stored_file(row).rules.forbidding(path) if row else None
        return pattern and f"{origin}/robots.txt says Disallow: {pattern}"


def _outcome(record: Record) -> Iterator[str]:
    if not (reason := record.get("reason")):
        yield f"fetched: status {record.get('status')}"
    elif reason == Reason.DUPLICATE:
        yield f"duplicate: it was fetched but not written: {record['detail']}"
    else:
        verdict = "skipped" if reason == Reason.FORBIDDEN_ROBOTS else "failed"
        yield ": ".join(filter(None, (verdict, reason, record.get("detail"))))
    if "link" in record:
        link = Link.from_record(record["link"].encode())
        yield f"found on {link.referrer}, at depth {link.depth}" if link.referrer else "it came from a seed"
    elif record.get("referrer"):
        yield f"found on {record['referrer']}"


def _url_in(record: bytes) -> str | None:
    """The URL of a queued request. Looking into a job must not unpickle anything."""
    if queued := link_in(record):
        link = Link.from_record(queued)
        return None if link.flags & CHECK else link.url
    if record[:1] == b"J":
        return str(orjson.loads(record[1:])["url"])
    texts = (value for _, value, _ in pickletools.genops(record[1:]) if isinstance(value, str))
    return next(texts, None) if "url" in texts else None
