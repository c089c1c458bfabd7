"""Give the pages that need it to the browser, and make its requests as the crawl makes its own.

The rendered page takes the plain one's place in the visit, so all later steps see only that.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.reading import Reading
from larbinpack.crawling.redirects import REDIRECTS, Redirects
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, PageTrouble, Reason
from larbinpack.extract.challenges import challenge_in
from larbinpack.extract.document import Document
from larbinpack.features.render.choice import RenderChoice, has_scripts
from larbinpack.fetch.network import Network
from larbinpack.job.job import Job
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Outcome
from larbinpack.net.browser.browser import Browser, BrowserSettings, Rendered
from larbinpack.net.browser.traffic import UNREACHABLE
from larbinpack.net.messages import Fetched, Request
from larbinpack.urls.parse import domain_of, host_of, split

if TYPE_CHECKING:
    from larbinpack.features.login.feature import Login

logger = logging.getLogger("larbinpack")

MOST_WARNINGS = 20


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
        self._scrolls = options.scrolls
        self._warned: set[tuple[str, str]] = set()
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

    async def after_parse(self, visit: Visit) -> Outcome | None:
        if self._wants(visit.link, visit.fetched, visit.document):
            await self._render(visit)
        return self._redirects.follow_location(visit) if visit.fetched.status in REDIRECTS else None

    def _wants(self, link: Link, fetched: Fetched, document: Document) -> bool:
        """A bot challenge is never rendered: we do not try to get past one."""
        if not document.is_html or document.challenge or fetched.file:
            return False
        if document.refresh and document.refresh[0] == 0 and self._choice:
            return False  # it only forwards
        if not self._choice or "#" in link.url:
            return True
        return self._choice.needs_browser(link.url, fetched.body, document)

    async def _render(self, visit: Visit) -> None:
        """It becomes the rendered page, or a redirect. Raises FetchError rather than give a part."""
        link, plain = visit.link, visit.plain
        if self._choice and "#" in link.url and not has_scripts(plain.body):
            without_route = {b"Location": [link.url.partition("#")[0].encode()]}
            visit.fetched = replace(plain, status=302, headers=without_route)
            return
        if not visit.flight.is_expected:
            self._politeness.expect(visit.flight)  # the host's next turns are this page's, not further links'
        rendered = await self._in_browser(link, plain, visit.document)
        visit.fetched = page = rendered.fetched
        if login := self._login():
            await login.after_fetch(visit)
        if page.status != plain.status:
            return
        if self._choice and not self._choice.learn(link.url, plain.body, page.body):
            self._counts["larbin/render/added_nothing"] += 1
        visit.document = await self._reading.read(page, visit.wanted)
        if visit.document.is_shell:
            raise _why_empty(rendered)
        self._report(link, rendered)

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
        fetched = await self._side_requests.fetch(link, request)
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

    def _report(self, link: Link, rendered: Rendered) -> None:
        if missing := [
            error for error in rendered.missing if error.reason not in (Reason.FILTERED, Reason.ACTS)
        ]:
            self._counts["larbin/render/lacking"] += 1
            for error in missing:
                self._warn(split(error.url)[0], error.reason, f"{link.url} may lack content: {error.detail}")
        if rendered.has_more:
            self._counts["larbin/render/cut"] += 1
            self._warn(
                link.host, "cut", f"{link.url} had more to load after LARBIN_SCROLLS ({self._scrolls})"
            )

    def _warn(self, place: str, kind: str, message: str) -> None:
        if (place, kind) not in self._warned and len(self._warned) < MOST_WARNINGS:
            self._warned.add((place, kind))
            logger.warning("%s", message)


def _why_empty(rendered: Rendered) -> FetchError:
    if cause := next((error for error in rendered.missing if error.reason in UNREACHABLE), None):
        return PageTrouble(cause.reason, cause.detail)
    detail = rendered.missing[0].detail if rendered.missing else "it stays empty in the browser"
    return FetchError(Reason.NEEDS_JAVASCRIPT, detail, status=rendered.fetched.status)
