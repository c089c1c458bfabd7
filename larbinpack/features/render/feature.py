"""Give the pages that need it to the browser, and make its requests as the crawl makes its own.

The rendered page takes the plain one's place in the visit, so all later steps see only that.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakSet

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.reading import Reading
from larbinpack.crawling.redirects import REDIRECTS, Redirects
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, PageTrouble, Reason
from larbinpack.extract.amount import amount_in
from larbinpack.extract.challenges import challenge_in
from larbinpack.extract.document import UNTYPED, Document
from larbinpack.features.render.absent import Absent
from larbinpack.features.render.choice import RenderChoice, has_scripts
from larbinpack.fetch.network import Network
from larbinpack.job.in_flight import Requeued
from larbinpack.job.job import Job
from larbinpack.job.kinds import ASSET
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Later, Outcome
from larbinpack.job.timing import now
from larbinpack.net.browser.browser import Browser, BrowserSettings, Rendered
from larbinpack.net.browser.traffic import UNREACHABLE
from larbinpack.net.messages import Fetched, Request
from larbinpack.urls.key import hash128, variant
from larbinpack.urls.parse import Base, domain_of, host_of, normalize, split

if TYPE_CHECKING:
    from larbinpack.features.login.feature import Login

LEAST_TEXT = 30  # characters; a page with fewer is only a way to another
MOST_HOPS = 3
_forbids_scripts = re.compile(r"(?:^|[;,])\s*sandbox(?![^;,]*allow-scripts)", re.IGNORECASE).search


class Render(Feature):
    """Raises JobError if there is no browser."""

    def __init__(
        self,
        job: Job,
        network: Network,
        reading: Reading,
        redirects: Redirects,
        login: Callable[[], Login | None],
    ) -> None:
        options, self._counts, self._session = job.options, job.counts, network.session
        self._politeness, self._side_requests = network.politeness, network.side_requests
        self._reading, self._redirects, self._login = reading, redirects, login
        self._choice = RenderChoice() if options.render == "auto" else None
        self._job, self._absent = job, Absent(job.counts, options.scrolls)
        self._room_for_body = network.client.budget.share
        self._routes: WeakSet[Visit] = WeakSet()  # whose shell came with status 404
        self._browser = Browser(
            BrowserSettings(
                program=options.browser,
                tabs=options.tabs,
                timeout=options.render_timeout,
                wait_for=options.wait_for,
                scrolls=options.scrolls,
                max_size=options.scrapy.max_size,
                user_agent=options.scrapy.user_agent or None,
            )
        )

    async def after_fetch(self, visit: Visit) -> None:
        """A static host answers an application's routes with its shell, and status 404."""
        fetched = visit.fetched
        if fetched.status == 404 and self._job.queue.has_seen(visit.link.host, _key_of_shell(visit)):
            self._routes.add(visit)
            visit.fetched = visit.plain = replace(fetched, status=200)
            visit.wanted = replace(visit.wanted, notices=True)

    async def after_parse(self, visit: Visit) -> Outcome | None:
        if visit in self._routes or self._wants(visit.link, visit.fetched, visit.document):
            if visit.document.is_shell:
                self._job.queue.mark_seen(visit.link.host, _key_of_shell(visit))
            if later := await self._render(visit):
                return later
        if visit in self._routes and (visit.document.is_not_found or visit.document.is_shell):
            raise FetchError(Reason.HTTP_ERROR, "status 404", status=404)
        return self._redirects.follow_location(visit) if visit.fetched.status in REDIRECTS else None

    def _wants(self, link: Link, fetched: Fetched, document: Document) -> bool:
        """A bot challenge is never rendered: we do not try to get past one."""
        if not document.is_html or document.challenge or fetched.file:
            return False
        if _forbids_scripts(b",".join(fetched.headers.get(b"Content-Security-Policy", ())).decode("latin-1")):
            return False
        if document.refresh and document.refresh[0] == 0 and self._choice:
            return False  # it only forwards
        if not self._choice or "#" in link.url:
            return True
        return self._choice.needs_browser(link.url, fetched.body, document)

    async def _render(self, visit: Visit) -> Later | None:
        """It becomes the rendered page, or a redirect. Raises FetchError rather than give a part."""
        link, plain = visit.link, visit.plain
        if self._choice and "#" in link.url and not has_scripts(plain.body):
            without_route = {b"Location": [link.url.partition("#")[0].encode()]}
            visit.fetched = replace(plain, status=302, headers=without_route)
            return None
        if not visit.flight.is_expected:
            self._politeness.expect(visit.flight)  # the host's next turns are this page's, not further links'
        began = now()
        rendered = await self._in_browser(link, plain, visit.document)
        if self._job.freezes.happened_since(began):  # the page's timers have run out meanwhile
            raise Requeued
        if rendered.left and await self._stays(link, rendered.left, rendered.fetched.location):
            rendered.fetched = rendered.left
        visit.fetched = page = rendered.fetched
        if login := self._login():
            await login.after_fetch(visit)
        if page.status != plain.status:
            return None
        if self._choice and not self._choice.learn(link.url, plain.body, page.body):
            self._counts["larbin/render/added_nothing"] += 1
        visit.document = await self._reading.read(page, visit.wanted)
        if visit.document.is_shell and visit not in self._routes:
            raise _why_empty(rendered)
        if self._absent.may_come_back(rendered) and not link.tries and self._job.options.scrapy.retry_times:
            return Later(replace(link, tries=1), is_last_try=True)
        self._absent.report(visit, rendered)
        return None

    async def _stays(self, link: Link, page: Fetched, target: str) -> bool:
        """Whether a browser would go on showing the page, as the target is a download or has no content."""
        if not (
            (amount := amount_in(page.body)) and amount.text >= LEAST_TEXT and (url := normalize(target))
        ):
            return False
        if split(url)[1].partition("?")[0].lower().endswith(self._job.options.forbidden_extensions):
            return True
        if self._session.is_logged_in(url, link.seed):  # only a link is tested for whether it acts
            return False
        with suppress(FetchError):
            for _ in range(MOST_HOPS):
                answer = await self._side_requests.fetch(link, Request(url, {}, link.reach, accept=()))
                if answer.status not in REDIRECTS or not (url := Base(url).resolve(answer.location)):
                    is_file = answer.header(b"Content-Disposition").lower().startswith("attachment")
                    is_file |= answer.content_type.lower().startswith((*UNTYPED, "application/zip"))
                    return answer.status in (204, 205) or (answer.status == 200 and is_file)
        return False

    async def close(self) -> None:
        await self._browser.close()

    async def _in_browser(self, link: Link, fetched: Fetched, document: Document) -> Rendered:
        # Chromium must read the bytes as we did.
        kind = f"{fetched.content_type.partition(';')[0] or 'text/html'}; charset={document.encoding}"
        plain = replace(fetched, url=link.url, headers=fetched.headers | {b"Content-Type": [kind.encode()]})
        cookies = self._session.cookies_for_scripts(link.url, link.seed)
        self._counts["larbin/render/pages"] += 1
        owner = split(link.url)[0] if self._session.is_logged_in(link.url, link.seed) else ""
        try:
            return await self._browser.render(plain, partial(self._fetch, link), link.reach, cookies, owner)
        except PageTrouble as error:
            if error.reason is Reason.NEEDS_LOGIN and (login := self._login()):
                await login.data_refused(link, 401)
            raise

    async def _fetch(self, link: Link, request: Request) -> Fetched:
        is_own = domain_of(host_of(split(request.url)[0])) == domain_of(link.host)
        self._counts["larbin/render/requests"] += 1
        with self._room_for_body() as request.share:
            fetched = await self._side_requests.fetch(link, request)
        self._absent.answered(request.url)
        if self._job.options.assets and fetched.status == 200 and request.method == "GET":
            await self._archive(link, fetched)
        if fetched.status == 401 and self._session.is_logged_in(request.url, link.seed):
            raise PageTrouble(Reason.NEEDS_LOGIN)
        if (
            is_own
            and fetched.status != 200
            and (challenge := challenge_in(fetched.status, fetched.headers, fetched.body))
        ):
            raise PageTrouble(Reason.BLOCKED, challenge)
        if (
            fetched.status == 403
            and self._session.is_logged_in(request.url, link.seed)
            and (login := self._login())
        ):
            try:
                await login.data_refused(link, 403)
            except PageTrouble as error:
                raise PageTrouble(Reason.BLOCKED, error.detail) from None
        return fetched

    async def _archive(self, page: Link, fetched: Fetched) -> None:
        """A replay runs the page's scripts again, and they will ask for the same. Each is stored once."""
        key = variant(hash128(fetched.body), fetched.url)
        if not self._job.queue.has_seen(page.host, key):
            headers = {name: values for name, values in fetched.headers.items() if name != b"Set-Cookie"}
            link = Link(fetched.url, page.depth + 1, 0, page.url, *page.owner, ASSET.flags)
            for listener in self._job.on_asset:
                await listener(replace(fetched, headers=headers, response=None), link)
            self._job.queue.mark_seen(page.host, key)


def _key_of_shell(visit: Visit) -> int:
    return variant(hash128(visit.plain.body), visit.link.host)


def _why_empty(rendered: Rendered) -> FetchError:
    if cause := next((error for error in rendered.missing if error.reason in UNREACHABLE), None):
        return PageTrouble(cause.reason, cause.detail)
    detail = rendered.missing[0].detail if rendered.missing else "it stays empty in the browser"
    return FetchError(Reason.NEEDS_JAVASCRIPT, detail, status=rendered.fetched.status)
