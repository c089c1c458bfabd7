"""Which of a page's links and references are followed, and what they inherit from it."""

from dataclasses import replace
from itertools import compress

from larbinpack.crawling.follow import Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.referrers import referrer_flags
from larbinpack.crawling.traps import Traps
from larbinpack.crawling.visit import Visit
from larbinpack.errors import Reason
from larbinpack.extract.document import Document
from larbinpack.fetch.session import Session
from larbinpack.job.job import Job
from larbinpack.job.link import NO_REFERRER, PRIVATE, Link

LINKS_AT_ONCE = 3000
_SAME_BODY = Refusal(Reason.TRAP, "it ends a chain of pages that all have one body")


class PageLinks:
    def __init__(self, job: Job, follower: Follower, session: Session) -> None:
        self._options = options = job.options
        self._follower, self._slices, self._session = follower, job.slices, session
        self._obeys_nofollow = options.scrapy.obeys_robots and options.nofollow == "obey"
        self._traps = Traps()

    async def follow(self, visit: Visit) -> None:
        link, document = visit.link, visit.document
        flags = link.flags & PRIVATE | referrer_flags(document.referrer_policy)
        visit.source = page = Link(
            link.url, link.depth, link.site_depth, link.referrer, link.seed, link.tag, link.root, flags
        )
        page.repeated_body = 0 if link.again else self._traps.repeated_body(visit.body_digest)
        if self._options.pages == "all":
            self._traps.watch(link)
        options, followed = self._options, visit.followed
        if not (visit.has_new_links or options.images):
            followed |= {"link", "frame"}
        elif page.repeated_body and page.repeated_body == link.repeated_body:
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

    def _is_nofollow(self, link: Link, document: Document) -> bool:
        """Behind a login it is meant for search engines, and every page may say it."""
        if "nofollow" not in document.directives or self._options.scope == "seeds":
            return False
        return self._obeys_nofollow and not self._session.is_logged_in(link.url, link.seed)

    async def _follow_anchors(self, page: Link, document: Document) -> None:
        hrefs, texts = document.hrefs, document.texts
        if document.no_referrer and not page.flags & NO_REFERRER:
            quiet = list(map(document.no_referrer.__contains__, hrefs))
            part = replace(
                document, hrefs=list(compress(hrefs, quiet)), texts=texts and list(compress(texts, quiet))
            )
            await self._follow_anchors(replace(page, flags=page.flags | NO_REFERRER), part)
        if len(hrefs) <= LINKS_AT_ONCE:
            return self._follower.follow(page, document)
        for at in range(0, len(hrefs), LINKS_AT_ONCE):
            span = slice(at, at + LINKS_AT_ONCE)
            self._follower.follow(page, replace(document, hrefs=hrefs[span], texts=texts and texts[span]))
            await self._slices.next_turn()
        return None
