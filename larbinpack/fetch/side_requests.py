"""Requests that a visit makes besides that for its link, under the same rules.

They wait for their hosts' turns in RAM, and carry the login only for a page of a seed's site.
"""

from larbinpack.errors import FetchError, Reason
from larbinpack.extract.login_pages import logs_out
from larbinpack.fetch.denials import Denials
from larbinpack.fetch.fetcher import Fetcher
from larbinpack.fetch.robots import Robots
from larbinpack.fetch.session import Session, merged_cookies
from larbinpack.job.in_flight import Target
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched, Request
from larbinpack.options import Options
from larbinpack.urls.parse import host_of, normalize, split


class SideRequests:
    def __init__(
        self, options: Options, robots: Robots, fetcher: Fetcher, session: Session, denials: Denials
    ) -> None:
        self._obeys_robots, self._denials = options.scrapy.obeys_robots, denials
        self._robots, self._fetcher, self._session = robots, fetcher, session

    async def fetch(self, page: Link, request: Request, *, is_anonymous: bool = False) -> Fetched:
        """Raises FetchError. Redirects are not followed."""
        if denial := self._denials.refusal(request.url):
            raise denial
        origin, path = split(request.url)
        # As for a guess, a host that refuses connections is not waited for.
        target = Target(request.url, host_of(origin), page, request.reach, is_link=True, is_guess=True)
        if self._obeys_robots:
            self._robots.enforce(await self._robots.file_for(origin, target), path)
        is_trusted = not is_anonymous and self._is_trusted(page, request)
        if not is_trusted and self._session.is_logged_in(request.url, page.seed):
            request.headers.pop(b"Cookie", None)
        if is_trusted:
            self._add_session(page, request)
        fetched = await self._fetcher.fetch(request, target)
        if is_trusted:
            self._session.keep_cookies(fetched, page.seed)
        return fetched

    def _is_trusted(self, page: Link, request: Request) -> bool:
        """Another site's page must not act in the user's name, and nor must its frame or worker."""
        origin = normalize(request.headers.get(b"Origin", [b""])[-1].decode("latin-1"))
        return all(self._session.covers(url, page.seed) for url in (page.url, origin) if url)

    def _add_session(self, page: Link, request: Request) -> None:
        session = self._session
        if session.is_logged_in(request.url, page.seed) and logs_out(request.url):
            raise FetchError(Reason.ACTS, "it would log out")
        own_cookies = request.headers.pop(b"Cookie", [])
        secrets = session.headers_for(request.url, page.seed)
        request.headers |= secrets
        if session.is_logged_in(page.url, page.seed) and not session.is_logged_in(request.url, page.seed):
            return  # the browser would hand the session's cookies to the whole domain
        if cookie := merged_cookies(*own_cookies, *secrets.get(b"Cookie", ())):
            request.headers[b"Cookie"] = [cookie]
