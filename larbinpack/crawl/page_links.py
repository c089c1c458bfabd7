"""Which of a page's links and references are followed, and what they inherit from it."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from larbinpack.crawl.follow import Follower
from larbinpack.crawl.link_filter import LinkFilter, Refusal
from larbinpack.crawl.referrers import referrer_flags
from larbinpack.crawl.traps import Traps
from larbinpack.errors import Reason
from larbinpack.extract.document import Document
from larbinpack.features.assets.feature import MAX_NESTING, Assets
from larbinpack.features.audit.feature import Audit
from larbinpack.fetch.session import Session
from larbinpack.job.link import ASSET, NO_REFERRER, PRIVATE, Link
from larbinpack.net.slices import TimeSlices
from larbinpack.options import Options
from larbinpack.urls.parse import split

LINKS_AT_ONCE = 3000
_SAME_BODY = Refusal(Reason.TRAP, "it ends a chain of pages that all have one body")


class PageLinks:
    def __init__(
        self,
        options: Options,
        follower: Follower,
        link_filter: LinkFilter,
        slices: TimeSlices,
        assets: Assets,
        audit: Audit | None,
        session: Session,
    ) -> None:
        self._options, self._follower, self._filter, self._slices = options, follower, link_filter, slices
        self._assets, self._audit, self._session = assets, audit, session
        self._obeys_nofollow = options.scrapy.obeys_robots and options.nofollow == "obey"
        self._traps = Traps()

    async def follow(self, link: Link, document: Document, body_digest: int) -> None:
        flags = link.flags & PRIVATE | referrer_flags(document.referrer_policy)
        page = Link(
            link.url, link.depth, link.site_depth, link.referrer, link.seed, link.tag, link.root, flags
        )
        page.repeated_body = 0 if link.again else self._traps.repeated_body(body_digest)
        self._traps.watch(link)
        options, followed = self._options, set()
        if page.repeated_body and page.repeated_body == link.repeated_body:
            self._follower.pass_over(page, document, _SAME_BODY)
        elif self._is_nofollow(link, document):
            self._follower.pass_over(page, document, Refusal(Reason.NOFOLLOW, f"{link.url} says nofollow"))
        elif options.scope != "seeds":
            followed |= {"link", "frame"}
            await self._follow_anchors(page, document)
            if options.images:
                followed.add("image")
                images = [reference.href for reference in document.references if reference.kind == "image"]
                await self._follow_anchors(page, replace(document, hrefs=images, texts=None))
        if self._audit or options.assets:
            assets = await self._queue_assets(page, document, followed)
            if self._audit and document.is_html:
                self._audit.add_target(link, document)
                await self._audit.add_links(page, document, followed, assets)

    def _is_nofollow(self, link: Link, document: Document) -> bool:
        """Behind a login it is meant for search engines, and every page may say it."""
        if "nofollow" not in document.directives or self._options.scope == "seeds":
            return False
        return self._obeys_nofollow and not self._session.is_logged_in(link.url, link.seed)

    async def follow_check(self, link: Link, document: Document) -> None:
        """Of what is not crawled, only an asset's own assets are followed."""
        if self._audit and document.is_html:
            self._audit.add_target(link, document)
        is_stylesheet = not document.is_html
        if link.flags & ASSET and (is_stylesheet or self._options.assets):
            assets = await self._queue_assets(link, document, ())
            if self._audit and is_stylesheet:
                await self._audit.add_links(link, document, (), assets)

    async def _queue_assets(self, page: Link, document: Document, followed_kinds: Container[str]) -> set[str]:
        nesting, queued = page.nesting + 1 if page.flags & ASSET else 0, set[str]()
        if nesting <= MAX_NESTING:
            for kind, url in self._assets.wanted_of(document):
                if not (kind in followed_kinds and self._is_sure_to_be_crawled(page, url)):
                    self._follower.check(page, url, ASSET, nesting)
                    queued.add(url)
                await self._slices.wait()
        return queued

    def _is_sure_to_be_crawled(self, page: Link, url: str) -> bool:
        if self._filter.limits_depth or self._options.max_pages or self._options.max_host_pages:
            return False
        return not isinstance(self._filter.judge(*split(url), page.owner), Refusal)

    async def _follow_anchors(self, page: Link, document: Document) -> None:
        hrefs, texts = document.hrefs, document.texts
        if document.no_referrer and not page.flags & NO_REFERRER:
            quiet = [at for at, href in enumerate(hrefs) if href in document.no_referrer]
            part = replace(
                document, hrefs=[hrefs[at] for at in quiet], texts=texts and [texts[at] for at in quiet]
            )
            await self._follow_anchors(replace(page, flags=page.flags | NO_REFERRER), part)
        if len(hrefs) <= LINKS_AT_ONCE:
            return self._follower.follow(page, document)
        for at in range(0, len(hrefs), LINKS_AT_ONCE):
            span = slice(at, at + LINKS_AT_ONCE)
            self._follower.follow(page, replace(document, hrefs=hrefs[span], texts=texts and texts[span]))
            await self._slices.next_turn()
        return None
