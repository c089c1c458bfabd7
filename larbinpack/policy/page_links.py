"""Which of a page's links and references are followed, and what they inherit from it."""

from __future__ import annotations

from dataclasses import replace

from larbinpack.errors import Reason
from larbinpack.extract.document import Document
from larbinpack.net.slices import TimeSlices
from larbinpack.options import Options
from larbinpack.policy.audit import Audit
from larbinpack.policy.follow import Follower
from larbinpack.policy.link import NO_REFERRER, PRIVATE, Link
from larbinpack.policy.referrers import referrer_flags
from larbinpack.policy.traps import Traps

LINKS_AT_ONCE = 3000


class PageLinks:
    def __init__(self, options: Options, follower: Follower, slices: TimeSlices, audit: Audit | None) -> None:
        self._options, self._follower, self._slices, self._audit = options, follower, slices, audit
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
            self._follower.count(Reason.TRAP)  # a chain of pages that all have one body
        elif options.scope != "seeds" and not (
            options.scrapy.obeys_robots and "nofollow" in document.directives
        ):
            followed.add("link")
            await self._follow_anchors(page, document)
            if options.images:
                followed.add("image")
                images = [reference.href for reference in document.references if reference.kind == "image"]
                await self._follow_anchors(page, replace(document, hrefs=images, texts=None))
        if self._audit and document.is_html:
            self._audit.add_page(page, document, followed)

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
