"""Keep a login alive, keep its cookies out of all that is written, and notice when it has ended."""

from __future__ import annotations

from dataclasses import replace

from larbinpack.core.side_requests import SideRequests
from larbinpack.errors import FetchError, JobError, PageTrouble, Reason
from larbinpack.extract.document import HTML_TYPES, Document
from larbinpack.net.messages import Fetched, Request
from larbinpack.policy.link import CHECK, OPTIONAL, SITEMAP, Link
from larbinpack.policy.logins import is_login_form, is_login_url, logs_out
from larbinpack.policy.redirects import REDIRECTS, TEMPORARY
from larbinpack.policy.session import Session
from larbinpack.urls.parse import Base

LANDINGS_IN_A_ROW = 5
MOST_REMEMBERED = 10_000
MOST_HOPS = 3


class Logins:
    """Only a crawl with a login has one."""

    def __init__(self, session: Session, side_requests: SideRequests, counts: dict[str, int]) -> None:
        self._session, self._side_requests, self._counts = session, side_requests, counts
        self._logout_urls: set[str] = set()  # some are known only by their anchor texts
        self._leads_to_form: dict[str, bool] = {}  # by a redirect's target, without its query
        self._landings: dict[str, set[str]] = {}  # by host: the URLs since its last good page
        self._has_had_page = False

    def admit(self, link: Link) -> None:
        """A logout may also come from a redirect, a sitemap or an earlier run."""
        if self._session.covers(link.url, link.seed) and (
            logs_out(link.url) or link.url in self._logout_urls
        ):
            raise FetchError(Reason.FILTERED, "it would log out")

    def without_logouts(self, link: Link, document: Document) -> Document:
        anchors = list(zip(document.hrefs, document.texts or (), strict=False))
        urls = list(map(document.base.resolve_page, document.hrefs))
        logouts = {
            url
            for url, (_, text) in zip(urls, anchors, strict=False)
            # Where a logout leads to its own page, a script does the work.
            if url and logs_out(url, text) and url != link.url and self._session.covers(url, link.seed)
        }
        if not logouts:
            return document
        self._counts["larbin/logout_links"] += len(logouts)
        if len(self._logout_urls) < MOST_REMEMBERED:
            self._logout_urls |= logouts
        kept = [anchor for url, anchor in zip(urls, anchors, strict=False) if url not in logouts]
        return replace(document, hrefs=[href for href, _ in kept], texts=[text for _, text in kept])

    async def inspect(self, link: Link, fetched: Fetched) -> None:
        """Take an answer's cookies out of it. Raise PageTrouble if it asks us to log in."""
        if self._session.keep_cookies(fetched, link.seed):
            del fetched.headers[b"Set-Cookie"]
            if fetched.response is not None:
                fetched.response.headers.pop(b"Set-Cookie", None)
        if link.flags & (CHECK | SITEMAP | OPTIONAL) or is_login_url(link.url):
            return
        if self._session.covers(link.url, link.seed) and (
            fetched.status == 401 or is_form(fetched) or await self._redirects_to_form(link, fetched)
        ):
            raise self.landed(link, fetched.status)

    def landed(self, link: Link, status: int) -> PageTrouble:
        """The link's failure. Raises JobError once page after page has failed so."""
        # Pages that are closed even to this user come together when they are tried again.
        if not (self._has_had_page and (link.tries or link.rounds)):
            urls = self._landings.setdefault(link.host, set())
            urls.add(link.url)
            if len(urls) >= LANDINGS_IN_A_ROW:
                raise JobError(
                    f"the session has ended: {len(urls)} pages in a row on {link.host} asked for a login. "
                    "Log in again, and renew the cookies or the header"
                )
        return PageTrouble(
            Reason.NEEDS_LOGIN,
            "it asks for a login: the session has ended, or lacks the right",
            status=status,
        )

    def passed(self, link: Link) -> None:
        if not is_login_url(link.url):
            self._has_had_page = True
            self._landings.pop(link.host, None)

    async def _redirects_to_form(self, link: Link, fetched: Fetched, hops: int = MOST_HOPS) -> bool:
        """This must be known now: once its redirect is queued, the link itself is done with."""
        target = Base(fetched.url).resolve_page(fetched.location) if fetched.status in REDIRECTS else None
        if not target or logs_out(target) or target in self._logout_urls:
            return False
        if is_login_url(target):
            return True
        if not (hops and fetched.status in TEMPORARY and self._session.covers(target, link.seed)):
            return False
        place = target.partition("?")[0]
        if place not in self._leads_to_form:
            try:
                answer = await self._side_requests.fetch(link, Request(target, {}, link.reach, HTML_TYPES))
            except FetchError:
                return False
            found = is_form(answer) or await self._redirects_to_form(link, answer, hops - 1)
            if len(self._leads_to_form) >= MOST_REMEMBERED:
                self._leads_to_form.clear()
            self._leads_to_form[place] = found
        return self._leads_to_form[place]


def is_form(fetched: Fetched) -> bool:
    return fetched.status in (200, 401, 403) and is_login_form(fetched.body)
