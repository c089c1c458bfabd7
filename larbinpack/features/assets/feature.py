"""Fetch what pages need in order to be shown: for an archive all of it, and for an audit the stylesheets.

An asset is a reference whose body is wanted. So no scope or budget holds it, and it gives no item.
"""

from dataclasses import replace

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.follow import Follower
from larbinpack.crawling.link_filter import Refusal
from larbinpack.crawling.reading import Reading, is_web_page
from larbinpack.crawling.visit import Visit
from larbinpack.extract.document import Wanted
from larbinpack.job.job import Job
from larbinpack.job.kinds import ASSET
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Outcome

MAX_NESTING = 5  # of frames and imported stylesheets


class Assets(Feature):
    kinds = (ASSET,)

    def __init__(self, job: Job, follower: Follower, reading: Reading) -> None:
        self._job, self._options, self._follower, self._reading = job, job.options, follower, reading

    def prepare(self, visit: Visit) -> None:
        visit.request.accept, visit.wanted = ("",), Wanted()

    async def before_fetch(self, visit: Visit) -> None:
        if self._options.assets:
            visit.wanted = replace(visit.wanted, references=True)

    async def handle(self, visit: Visit) -> Outcome:
        fetched = visit.fetched
        for listener in self._job.on_asset if self._options.assets else ():
            await listener(fetched, visit.link)
        if is_web_page(fetched) or fetched.content_type.lower().startswith("text/css"):
            visit.document = await self._reading.read(fetched, visit.wanted)
            if self._options.assets or not visit.document.is_html:
                await self._queue(visit, visit.link.nesting + 1)
        return await super().handle(visit)

    async def after_follow(self, visit: Visit) -> None:
        await self._queue(visit, 0)

    async def _queue(self, visit: Visit, nesting: int) -> None:
        options, base = self._options, visit.document.base
        for kind, href, _ in visit.document.references if nesting <= MAX_NESTING else ():
            url = base.resolve(href) if options.assets or kind == "stylesheet" else None
            if not url or (not options.assets and options.ignore and options.ignore.search(url)):
                continue
            if not (kind in visit.followed and self._is_sure_to_be_crawled(visit.source, url)):
                self._follower.offer_reference(visit.source, url, ASSET, nesting)
                visit.queued.add(url)
            await self._job.slices.wait()

    def _is_sure_to_be_crawled(self, page: Link, url: str) -> bool:
        link_filter = self._follower.filter
        if link_filter.limits_depth or self._options.max_pages or self._options.max_host_pages:
            return False
        return not isinstance(link_filter.judge(url, page.owner), Refusal)
