"""Why: what the job's history, queue, tables and rules say of one URL, in that order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from larbinpack.crawling.link_filter import LinkFilter, Refusal
from larbinpack.crawling.requeue import link_in_line
from larbinpack.crawling.seeds.seeder import Input
from larbinpack.crawling.seeds.sources import parse_seed
from larbinpack.errors import JobError, Reason
from larbinpack.fetch.robots import stored_file
from larbinpack.frontier.clock import ClockState
from larbinpack.frontier.shard import Entry, Queue, home_of
from larbinpack.job.chains import Chains
from larbinpack.job.gaps import SKIPPED, gap_in, kind_of
from larbinpack.job.link import Link
from larbinpack.job.queue import seen_table
from larbinpack.job.side_queues import LAST_TRY, kept_for
from larbinpack.monitor import listing
from larbinpack.monitor.reasons import MEANINGS
from larbinpack.monitor.steps import Steps
from larbinpack.monitor.wording import counted, moment, printable
from larbinpack.options import Options, ScrapyOptions
from larbinpack.seen.keys import Keys
from larbinpack.seen.table import SeenTable
from larbinpack.stores.base import Store
from larbinpack.stores.migration import link_in, rules_in
from larbinpack.stores.tables import (
    HAS_HISTORY,
    IDENTITY,
    ROBOTS,
    ROUND,
    RULES,
    SEED_COUNT,
    SEEDS,
    SKIPPED_LINKS,
    TRACKED,
    Record,
)
from larbinpack.urls.parse import host_of, split
from larbinpack.urls.scope import IN_WORDS, Owner
from larbinpack.urls.tokens import without_tokens

INPUT_SEARCHED = 100_000
SEEDS_NAMED = 3


def options_of(store: Store) -> Options:
    """Those that the job's last run had, as far as they decide what is followed."""
    rules, seen = rules_in(store), (store.value(IDENTITY) or {}).get("LARBIN_SEEN")
    scrapy = ScrapyOptions(max_url_length=rules.get("URLLENGTH_LIMIT", 0))
    return Options.from_settings(rules | {"LARBIN_SEEN": seen}, scrapy)


class Inquiry:
    def __init__(self, store: Store, keys: Keys, has_key: Callable[[str, int], bool] | None = None) -> None:
        """``has_key`` is the seen test for a host and a key, if the tables are at hand in RAM."""
        self._store, self._rules = store, store.value(RULES) or {}  # only the larbin spider has rules
        self._options, self._keys, self._chains = options_of(store), keys, Chains(store, keys.canonicalize)
        table = cache(self._load_table)
        self._has_key = has_key or (lambda host, key: key in table(store.shard_of(host)))

    def _load_table(self, shard: int) -> SeenTable:
        return seen_table(self._options, self._store.shards, "urls", self._store.logs(shard))

    def has_seen(self, url: str) -> bool:
        return self._has_key(host_of(split(url)[0]), self._keys.of_url(url))

    def answer(self, text: str) -> Steps[list[str]]:
        """The URL that was meant, and then what became of it."""
        if not (text.isprintable() and (seed := parse_seed(text))):
            raise JobError(f"'{printable(text)}' is not an http(s) URL or host name")
        url = self._with_scheme(seed.url) if seed.is_guess else seed.url
        return list(map(printable, [url, *(yield from self._explain(url))]))

    def _with_scheme(self, guess: str) -> str:
        """The spelling that the job has met, or else one whose site it has."""
        rest = guess.removeprefix("https://")
        starts = ("https://", "http://", "https://www.", "http://www.")
        urls = [seed.url for start in starts if (seed := parse_seed(start + rest))]
        origins = {split(seed[0])[0] for seed in self._store.value(SEEDS) or ()}
        return max(
            urls,
            key=lambda url: (
                self.has_seen(url),
                bool(self._store.row(ROBOTS, split(url)[0])),
                split(url)[0] in origins,
            ),
        )

    def _explain(self, url: str) -> Steps[list[str]]:
        ending = self._chains.follow(url)
        lines = [f"redirected: {status} to {target}" for status, target in ending.hops]
        if ending.url != url and not lines:
            lines.append(f"redirected: it did not answer, so {ending.url} was tried")
        url = ending.url
        if ending.record and not gap_in(ending.record):
            return [*lines, *_outcome(ending.record), *self._checks(url)]
        waiting = (yield from self._queued(url)) or (yield from self._added(url))
        if ending.record:
            return [*lines, *_outcome(ending.record), *self._checks(url), *waiting]
        return lines + (waiting or self._skipped(url) or self._seen(url) or self._unmet(url))

    def _checks(self, url: str) -> Iterator[str]:
        """What a refresh knows of it."""
        row, last = self._store.row(TRACKED, self._keys.canonicalize(url)), self._store.value(ROUND)
        if row and last:
            yield f"checked: {moment(row['checked'])}"
            if "changed" in row:
                yield f"{'changed' if 'page' in row else 'gone'}: {moment(row['changed'])}"
            due = min(row.get("due", 0), row["checked"] + last["age"])
            if "page" in row or row.get("is_queued"):
                is_now = row.get("is_queued") or due <= row["checked"]
                yield f"due: {'in the next run' if is_now else moment(due)}"

    def _skipped(self, url: str) -> list[str]:
        """If the URL has passed the seen test since, its row is out of date."""
        row = self._store.row(SKIPPED_LINKS, self._keys.canonicalize(without_tokens(url)))
        if not row or ("link" in row and self.has_seen(url)):
            return []
        first, *rest = _outcome(row)
        return [*((row["reason"] == Reason.OUT_OF_SCOPE and self._refusal(url)) or [first]), *rest]

    def obstacle(self, url: str) -> str | None:
        """What is known to keep a URL that is added from being fetched."""
        return self._denial(url) or self._robots_rule(url)

    def _queued(self, url: str) -> Steps[list[str]]:
        store, host, spelling = self._store, host_of(split(url)[0]), self._keys.canonicalize(url)
        for host_queue, clock in store.host_queues():
            yield
            for place, entry in enumerate(store.entries(host_queue) if home_of(host_queue) == host else ()):
                yield
                if (found := _url_in(entry.record)) and self._keys.canonicalize(found) == spelling:
                    return self._waiting(found, host_queue, clock, entry, place)
        return []

    def _waiting(
        self, url: str, host_queue: str, clock: ClockState | None, entry: Entry, place: int
    ) -> list[str]:
        if denial := self._denial(url):
            return [f"held: {denial}"]
        if (kept := kept_for(host_queue)) and kept.reason == Reason.BARREN and (lines := self._skipped(url)):
            return lines
        if kept and kept.queue is Queue.HELD:
            why = self._budgets() if kept.reason == Reason.OVER_BUDGET else MEANINGS.get(kept.reason, "")
            return [f"held: {kept.reason}: {why}", "the job keeps it, for a run that allows it"]
        if kept:
            return [f"kept: {kept.reason} is temporary, so the next run tries it again, and so does retry"]
        link = Link.from_record(record) if (record := link_in(entry.record)) else None
        tried = [f"its last try failed: {link.last_error}"] if link and link.last_error else []
        if host_queue.endswith(LAST_TRY):
            return ["queued: it has failed so far, and gets a last try before the crawl ends", *tried]
        queue, ahead = Queue(entry.queue).name.lower(), counted(place, "request")
        lines = [f"queued: in the {queue} queue, behind {ahead} for {home_of(host_queue)}", *tried]
        if clock and clock.aside:
            lines.append(f"its host was set aside: {clock.aside}")
        if rule := self._robots_rule(url):
            lines.append(f"it will be refused: {rule}")
        return lines

    def _denial(self, url: str) -> str | None:
        matching = (each.pattern for each in listing.denials(self._store) if each.search(url))
        return next((f"{Reason.FILTERED}: {pattern} was denied" for pattern in matching), None)

    def _budgets(self) -> str:
        budgets = {
            "max_pages": self._options.max_pages,
            "LARBIN_MAX_HOST_PAGES": self._options.max_host_pages,
        }
        return ", ".join(f"{name} is {limit}" for name, limit in budgets.items() if limit)

    def _added(self, url: str) -> Steps[list[str]]:
        spelling = self._keys.canonicalize(url)
        for line in self._store.read_input(INPUT_SEARCHED):
            yield
            with suppress(LookupError, ValueError):
                given = link_in_line(line) or parse_seed(Input.parse(line).url)
                if given and self._keys.canonicalize(given.url) == spelling:
                    return ["added: it is queued when the crawl next reads its input"]
        return []

    def _seen(self, url: str) -> list[str]:
        if not self.has_seen(url):
            return []
        if not self._rules:
            then = "no failure is recorded; pages are recorded only for the larbin spider"
        elif not self._store.value(HAS_HISTORY):
            then = "with LARBIN_HISTORY off, the job does not record what became of it"
        elif denial := self._denial(url):
            return [f"skipped: {denial}"]
        elif limits := self._budgets():
            then = f"it was dropped when its page budget was spent ({limits})"
        else:
            then = "no outcome is recorded: it was only just found, or another URL has the same key"
        return [f"seen: it passed the seen test, and {then}"]

    def _unmet(self, url: str) -> list[str]:
        """It never came into the queue."""
        if self._rules and (refusal := self._refusal(url)):
            return refusal
        if denial := self._denial(url):
            return [f"skipped: {denial}"]
        if rule := self._robots_rule(url):
            return [f"skipped: {Reason.FORBIDDEN_ROBOTS}: {rule}"]
        if not self._rules:
            return ["not found: the spider has not asked for it"]
        lines = ["not found: no rule forbids it, but no link to it has been followed"]
        if limit := self._rules["DEPTH_LIMIT"] or self._options.depth_in_site:
            lines.append(f"it may lie beyond the depth limit of {limit}")
        return [*lines, "to fetch it, add it to the job"]

    def _refusal(self, url: str) -> list[str]:
        scope, link_filter = self._options.scope, LinkFilter(self._options)
        owners = list(dict.fromkeys(self._owners(url)))
        verdicts = (
            link_filter.judge_again(Link(url, 0, 0, None, *owner)) for owner in owners if scope != "seeds"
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
        if "lacks" in record:
            yield f"failed: {Reason.PARTIAL}: {record['lacks']}"
    elif reason == Reason.DUPLICATE:
        yield f"duplicate: it was fetched but not written: {record['detail']}"
    else:
        kind = kind_of(reason, record.get("is_left", False))
        yield ": ".join(filter(None, (kind.value, reason, record.get("detail"))))
    if "link" in record:
        link = Link.from_record(record["link"].encode())
        yield f"found on {link.referrer}, at depth {link.depth}" if link.referrer else "it came from a seed"
    elif record.get("referrer"):
        yield f"found on {record['referrer']}"
    if reason in SKIPPED and reason != Reason.FORBIDDEN_ROBOTS:
        yield f"to have it fetched, {SKIPPED[Reason(reason)]}"


def _url_in(record: bytes) -> str | None:
    """The URL of a queued request. Looking into a job must not unpickle anything."""
    if queued := link_in(record):
        link = Link.from_record(queued)
        return None if link.kind.is_reference else link.url
    return listing.url_of_request(record)
