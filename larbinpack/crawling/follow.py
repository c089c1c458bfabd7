"""From the links on a page to the queue. This is the spider's hottest loop.

Nine links in ten were on the last pages too, so two caches come before any rule: hrefs that were dealt with
in the same context, and URLs that the seen table holds. A link that passes the rules is offered to that
table.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from larbinpack.crawling.feature import Features
from larbinpack.crawling.link_filter import TOO_DEEP, LinkFilter, Refusal
from larbinpack.crawling.referrers import referrer_flags
from larbinpack.errors import Reason
from larbinpack.extract.document import Document
from larbinpack.frontier.shard import Offer
from larbinpack.job.job import Job
from larbinpack.job.kinds import Kind
from larbinpack.job.link import INHERITED, Link, NewLink
from larbinpack.plumbing import clear_if_full
from larbinpack.urls.key import variant
from larbinpack.urls.parse import Base, host_of, normalize, split
from larbinpack.urls.recent import RecentLinks, same_throughout_origin
from larbinpack.urls.scope import Owner

logger = logging.getLogger("larbinpack")

LinkHook = Callable[[NewLink], NewLink | str | None]
AFTER_LINKS = -1  # the priority of sitemaps and what they list
BEHIND = 2  # what a doubtful link loses of its priority
KNOWN_URLS = 50_000
_FILTERED = Refusal(Reason.FILTERED, "filter_link dropped it")
_SEEN = f"larbin/error/{Reason.URL_DUP}"


class Follower:
    def __init__(self, job: Job, features: Features, hook: LinkHook | None) -> None:
        options, self._queue, self._keys, self._counts = job.options, job.queue, job.keys, job.counts
        self.filter = LinkFilter(options)
        self._features, self._hook, self._prefer = features, hook, options.prefer
        self._referrer_flags = referrer_flags(options.scrapy.referrer_policy)
        self._follows_routes = options.render != "never"
        self._gaps, self._allowed_actions = job.gaps, options.allow_actions
        self._ignores_nofollow = options.nofollow == "ignore"
        self.needs_texts = bool(hook or self._prefer)
        self._forget()
        job.queue.on_reset.append(self._forget)

    def _forget(self) -> None:
        self._recent = RecentLinks()
        self._known: set[str] = set()

    def follow(self, page: Link, document: Document, priority: int = 0) -> None:
        """Queue the document's new links. They inherit from ``page``."""
        folder = self.filter.scope.folder_at(split(page.url)[0], page.root)
        source = _Source(page, priority, page.flags & INHERITED | self._referrer_flags, folder)
        context = (
            split(document.base_url)[0],
            source.host,
            page.root,
            source.flags,
            self.filter.level(page.depth, page.site_depth),
        )
        # A hook may judge the same link differently on another page.
        recent = set() if self._hook else self._recent.within(context)
        # A URL that the table holds is dealt with on any page, unless a shorter path can revive it.
        known = set() if self.filter.limits_depth else self._known
        clear_if_full(known, KNOWN_URLS)
        anchors = self._anchors(document, recent)
        urls = list(map(self.resolver_for(document.base), anchors))
        repeats = len(document.hrefs) - len(anchors)
        for (href, text), url in zip(anchors.items(), urls, strict=True):
            if url in recent or url in known:
                repeats += 1
            elif url and self._consider(source, url, text):
                known.add(url)
                continue  # most links that are new never come again, and would only fill the cache
            elif url:
                recent.add(url)
            if same_throughout_origin(href):
                recent.add(href)
        self._counts[_SEEN] += repeats

    def pass_over(self, page: Link, document: Document, refusal: Refusal) -> None:
        """Record that none of a page's links is followed. Those that are known from elsewhere are no gap."""
        source = _Source(page, 0, page.flags & INHERITED | self._referrer_flags)
        for url in filter(None, dict.fromkeys(map(self.resolver_for(document.base), document.hrefs))):
            host = host_of(split(url)[0])
            if url not in self._known and not self._queue.has_seen(host, self._keys.of_url(url)):
                verdict = self.filter.judge(url, source.owner)
                self._skip(source, url, verdict if type(verdict) is Refusal else refusal)

    def reconsider(self, record: bytes, reason: Reason) -> bool:
        """Queue a link that an earlier run skipped, if today's rules let it in."""
        link = Link.from_record(record)
        if isinstance(owner := self.filter.judge_again(link), Refusal):
            return False
        if reason is Reason.NOFOLLOW and not self._ignores_nofollow:
            return False
        if reason is Reason.ACTS and not (self._allowed_actions and self._allowed_actions.search(link.url)):
            return False
        link.seed, link.tag, link.root = owner
        source = _Source(
            replace(
                link, url=link.referrer or link.url, depth=link.depth - 1, site_depth=link.site_depth - 1
            ),
            0,
            link.flags,
        )
        self._consider(source, link.url, "")
        return True

    def _anchors(self, document: Document, recent: set[str]) -> dict[str, str]:
        """Each href that is not recent, with its text. A URL is queued once, so the best come first."""
        if not document.texts:
            hrefs: Iterable[str] = filterfalse(recent.__contains__, document.hrefs)
            if not self._follows_routes:  # a manual links to dozens of places in each page
                hrefs = [href[: href.index("#") + 1] if "#" in href else href for href in hrefs]
            return dict.fromkeys(hrefs, "")
        pairs = [pair for pair in zip(document.hrefs, document.texts, strict=True) if pair[0] not in recent]
        if prefer := self._prefer:
            pairs.sort(key=lambda pair: not prefer.search(pair[1]))
        anchors: dict[str, str] = {}
        for href, text in pairs:
            anchors.setdefault(href, text)
        return anchors

    def _consider(self, source: _Source, url: str, text: str, filtered: NewLink | None = None) -> bool:
        link_filter = self.filter
        if source.folder and url.startswith(source.folder):
            host, owner = source.host, link_filter.refusal_of(url, url[source.path_at :]) or source.owner
        else:
            host, owner = host_of(split(url)[0]), link_filter.judge(url, source.owner)
        if type(owner) is Refusal:
            return self._refuse(source, url, owner)
        level, site_depth = None, source.site_depth if host == source.host else 0
        if link_filter.limits_depth:
            if link_filter.is_too_deep(source.depth, site_depth):
                return self._refuse(source, url, TOO_DEEP)
            level = link_filter.level(source.depth, site_depth)
        key, priority = self._keys.of_url(url), source.priority
        if filtered:
            is_lowered = priority != filtered.priority < 0  # it then goes behind doubtful links too
            priority = filtered.priority * (2 * BEHIND if is_lowered else 1)
        elif self.needs_texts or link_filter.wanted_extensions:
            if priority == 0 and self._is_preferred(url, split(url)[0] if host == source.host else "", text):
                priority = 1
            if self._hook and (level is not None or not self._queue.has_seen(host, key)):
                return self._ask_hook(
                    source, NewLink(url, text, source.page.url, source.depth, source.page.tag, priority)
                )
        record = source.head(owner, site_depth) + url.encode()  # type: ignore[arg-type]
        if self._queue.offer(Offer(host, key, record, priority, priority > 0, level)):
            return True
        self._counts[_SEEN] += 1
        if level is None:
            self._known.add(url)
        return False

    def _is_preferred(self, url: str, own_origin: str, text: str) -> bool:
        if url.partition("?")[0].lower().endswith(self.filter.wanted_extensions):
            return True
        if not (prefer := self._prefer):
            return False
        # On aboutus.com, "about" must not match every link.
        return bool(prefer.search(text)) or any(
            found.end() > len(own_origin) for found in prefer.finditer(url)
        )

    def prefers(self, url: str) -> bool:
        return self._is_preferred(url, split(url)[0], "")

    def hook_takes(self, page: Link, url: str) -> bool:
        """For a URL that stands in the place of ``page``."""
        answer = self._hook(NewLink(url, "", page.url, page.depth, page.tag)) if self._hook else url
        return url == (answer.url if isinstance(answer, NewLink) else answer)

    def _ask_hook(self, source: _Source, link: NewLink) -> bool:
        assert self._hook
        original = link.url
        try:
            answer = self._hook(link)
        except Exception:
            logger.exception("filter_link failed on %s", original)
            return self._refuse(source, original, Refusal(Reason.FILTERED, "filter_link failed on it"))
        kept = replace(link, url=answer) if isinstance(answer, str) else answer
        if kept is None or not (url := normalize(kept.url) and self.resolver_for(Base(original))(kept.url)):
            return self._refuse(source, original, _FILTERED)
        return self._consider(source, url, kept.text, kept)

    def _refuse(self, source: _Source, url: str, refusal: Refusal) -> bool:
        self._skip(source, url, refusal)
        if refusal.reason is Reason.BAD_EXTENSION and url.partition("?")[0].lower().endswith(".pdf"):
            self._counts["larbin/skipped_pdfs"] += 1
        self.refused(source.page, url)
        return False

    def refused(self, source: Link, url: str) -> None:
        for hook in self._features.link_refused:
            hook(source, url)

    def _skip(self, source: _Source, url: str, refusal: Refusal) -> None:
        is_own = host_of(split(url)[0]) == source.host
        if refusal.reason is Reason.OUT_OF_SCOPE and not is_own:
            self._gaps.skip(refusal.reason, url)
        else:
            head = source.head(source.owner, source.site_depth if is_own else 0)
            self._gaps.skip(refusal.reason, url, refusal.detail, head + url.encode())

    def resolver_for(self, base: Base) -> Callable[[str], str | None]:
        return base.resolve_page if self._follows_routes else base.resolve

    def count_repeat(self) -> None:
        self._counts[_SEEN] += 1

    def offer_reference(self, page: Link, url: str, kind: Kind, nesting: int = 0) -> None:
        flags = kind.flags | page.flags & INHERITED | self._referrer_flags
        self.offer(Link(url, page.depth + 1, 0, page.url, *page.owner, flags, nesting=nesting))

    def key_of(self, link: Link, url: str) -> int:
        salt = link.kind.key_salt
        return variant(self._keys.of_url(url), salt) if salt else self._keys.of_url(url)

    def is_same(self, link: Link, url: str) -> bool:
        return self.key_of(link, url) == self.key_of(link, link.url)

    def offer(self, link: Link, priority: int = 0, **how: Any) -> bool:
        """Queue a link that needs no filtering. ``how`` are further fields of the Offer."""
        level = self.filter.level(link.depth, link.site_depth) if link.kind.is_crawled else None
        fields: dict[str, Any] = {
            "key": self.key_of(link, link.url),
            "urgent": priority > 0,
            "level": level,
        } | how
        return self._queue.offer(Offer(link.host, record=link.record(), priority=priority, **fields))


class _Source:
    """A page, as its links need it. Those below ``folder`` are sure to be in scope, and most are."""

    def __init__(self, page: Link, priority: int, flags: int, folder: str | None = None) -> None:
        self.page, self.priority, self.owner = page, priority, page.owner
        self.host, self.flags = page.host, flags
        self.folder, self.path_at = folder, len(split(page.url)[0])
        self.depth, self.site_depth = page.depth + 1, page.site_depth + 1
        self._heads: dict[tuple[Owner, int], bytes] = {}

    def head(self, owner: Owner, site_depth: int) -> bytes:
        """A link's record, up to its URL."""
        if (head := self._heads.get((owner, site_depth))) is None:
            link = Link("", self.depth, site_depth, self.page.url, *owner, self.flags)
            link.repeated_body = self.page.repeated_body
            head = self._heads[owner, site_depth] = link.record()
        return head
