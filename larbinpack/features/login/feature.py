"""Keep a login's cookies out of all that is written, and notice when its session has ended.

Sites show that in many ways, and most of them are also how they answer for one closed or missing page. So
an answer is only a *sign*. What it means is settled by asking again for a page that came well before.
"""

import math
import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.redirects import REDIRECTS
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, PageTrouble, Reason, SessionEnded
from larbinpack.extract.document import HTML_TYPES, Document
from larbinpack.extract.login_pages import is_login_form, is_login_notice, is_login_url, offers, title_in
from larbinpack.features.login.actions import Actions
from larbinpack.fetch.session import Session
from larbinpack.fetch.side_requests import SideRequests
from larbinpack.job.job import Job
from larbinpack.job.link import Link
from larbinpack.net.messages import Fetched, Request
from larbinpack.plumbing import clear_if_full
from larbinpack.stores.tables import TEST_PAGES, PrivatePage
from larbinpack.urls.parse import Base, split

IN_A_ROW = 5  # so many pages turned away end the session, unless it is proved to hold
MOST_REMEMBERED = 10_000
MOST_HOPS = 3
LONGEST_FORWARD = 10  # seconds


class Sign(Enum):
    ASKS = auto()  # for a login: a 401, a form, a notice, or the way to one
    REFUSES = auto()  # a 403, or the way to the home page
    ODD = auto()  # any other error or redirect, or a page that is unlike those before it


@dataclass(slots=True)
class _Host:
    test_page: PrivatePage | None
    turned_away: set[str] = field(default_factory=set)  # URLs, since its last good page
    oddities: int = 0  # in a row
    with_logout: int = 0  # pages in a row
    last_body: int = 0


class Login(Feature):
    """It leaves alone the requests that carry no login."""

    def __init__(self, job: Job, session: Session, side_requests: SideRequests) -> None:
        self._session, self._side_requests, self._tables = session, side_requests, job.tables
        self._actions = Actions(job.options, job.gaps)
        self._leads_to_form: dict[str, bool] = {}  # by a redirect's target, without its query
        self._hosts: dict[str, _Host] = {}

    def applies_to(self, link: Link) -> bool:
        return self._session.is_logged_in(link.url, link.seed)

    async def before_fetch(self, visit: Visit) -> None:
        if self.applies_to(visit.link):
            self._actions.admit(visit.link)
            visit.wanted = replace(visit.wanted, anchor_texts=True, scripted=True)

    async def after_fetch(self, visit: Visit) -> None:
        """Take an answer's cookies out of it, and judge it if it is a sign."""
        link, fetched = visit.link, visit.fetched
        if self._session.keep_cookies(fetched, link.seed):
            del fetched.headers[b"Set-Cookie"]
            if fetched.response is not None:
                fetched.response.headers.pop(b"Set-Cookie", None)
        if not self.applies_to(link) or link.kind.is_optional or is_login_url(link.url):
            return
        if sign := await self._sign_in(link, fetched):
            await self._judge(link, sign if link.kind.is_crawled else Sign.ODD, fetched.status)

    async def after_parse(self, visit: Visit) -> None:
        if self.applies_to(visit.link) and not visit.document.challenge:
            await self._inspect_page(visit.link, visit.plain, visit.fetched, visit.document)
            visit.document = self._actions.take_out(visit.link, visit.document)

    async def data_refused(self, link: Link, status: int) -> None:
        """A request of a rendered page was."""
        await self._judge(link, Sign.ASKS if status == 401 else Sign.REFUSES, status)

    async def _inspect_page(self, link: Link, plain: Fetched, shown: Fetched, document: Document) -> None:
        """``shown`` is the rendered page, if there is one."""
        if is_login_url(link.url) or not document.is_html:
            return None
        delay, href = document.refresh or (math.inf, "")
        target = document.base.resolve_page(href) if delay <= LONGEST_FORWARD else None
        if target and (sign := await self._sign_of_forwarding(link, target)):
            return await self._judge(link, sign, shown.status)
        host, (has_logout, has_login) = await self._host(link), offers(shown.body)
        has_lost_logout = not has_logout and host.with_logout >= (1 if has_login else 3)
        is_shrunk = host.test_page and 8 * len(plain.body) + 1000 < host.test_page["size"]
        is_repeat, host.last_body = hash(shown.body) == host.last_body, hash(shown.body)
        if has_lost_logout or is_shrunk or is_repeat:
            await self._judge(link, Sign.ODD, shown.status)
        else:
            host.oddities = 0
            self._remember(host, link, plain)
        host.with_logout = host.with_logout + 1 if has_logout else 0
        host.turned_away.clear()
        return None

    async def _judge(self, link: Link, sign: Sign, status: int) -> None:
        """Raises SessionEnded, or PageTrouble. If it returns, the answer is the page's own."""
        host = await self._host(link)
        if sign is Sign.ODD:
            host.oddities += 1
            if host.oddities.bit_count() == 1:  # a run of missing pages costs few tests
                await self._is_proved(host, link, wants_proof=False)
            return
        is_proved = await self._is_proved(host, link, wants_proof=True)
        was_tried = link.tries or link.rounds
        if sign is Sign.REFUSES and (is_proved or was_tried):
            return
        # Pages that are closed even to this user come together when they are tried again.
        if not (is_proved or (was_tried and host.test_page)):
            host.turned_away.add(link.url)
            if len(host.turned_away) >= IN_A_ROW:
                raise SessionEnded(f"{IN_A_ROW} pages in a row on {link.host} were refused")
        detail = (
            "the session lacks the right to it" if is_proved else "the session has ended, or lacks the right"
        )
        raise PageTrouble(Reason.NEEDS_LOGIN, detail, status=status, is_left=not is_proved)

    async def _is_proved(self, host: _Host, link: Link, *, wants_proof: bool) -> bool:
        """Whether the session surely holds. A public page proves nothing by being there."""
        if not (page := host.test_page):
            return False
        if (is_refused := await self._is_refused(page)) is None:
            return False
        if is_refused:
            raise SessionEnded(
                f"{Link.from_record(page['link'].encode()).url} came before, and is refused now"
            )
        if wants_proof and not (page["offers_logout"] or page["needs_login"]):
            page["needs_login"] = bool(await self._is_refused(page, is_anonymous=True))
            self._tables.put(TEST_PAGES, link.host, page)
        return page["offers_logout"] or page["needs_login"]

    async def _is_refused(self, page: PrivatePage, *, is_anonymous: bool = False) -> bool | None:
        """None if the host is in trouble."""
        link = Link.from_record(page["link"].encode())
        answer = await self._fetch(link, link.url.partition("#")[0], is_anonymous=is_anonymous)
        if not answer or answer.status >= 500 or answer.status in (408, 429):
            return None
        is_another = (
            title_in(answer.body) != page["title"] and not 0.8 < len(answer.body) / (page["size"] or 1) < 1.25
        )
        has_lost_logout = page["offers_logout"] and not offers(answer.body)[0]
        return answer.status != 200 or asks_for_login(answer) or is_another or has_lost_logout

    def _remember(self, host: _Host, link: Link, plain: Fetched) -> None:
        """The latest page, unless an earlier one can prove more."""
        earlier, has_logout = host.test_page, offers(plain.body)[0]
        if not link.cookies and (
            has_logout or not (earlier and (earlier["offers_logout"] or earlier["needs_login"]))
        ):
            host.test_page = PrivatePage(
                link=link.record().decode(),
                title=title_in(plain.body),
                size=len(plain.body),
                offers_logout=has_logout,
                needs_login=False,
            )
            self._tables.put(TEST_PAGES, link.host, host.test_page)

    async def _host(self, link: Link) -> _Host:
        if link.host not in self._hosts:
            (stored,) = await self._tables.get(TEST_PAGES, [link.host])
            self._hosts.setdefault(link.host, _Host(stored))
        return self._hosts[link.host]

    async def _sign_in(self, link: Link, fetched: Fetched) -> Sign | None:
        if fetched.status == 401 or asks_for_login(fetched):
            return Sign.ASKS
        if fetched.status in REDIRECTS and (target := Base(fetched.url).resolve_page(fetched.location)):
            return await self._sign_of_forwarding(link, target)
        if fetched.status == 403:
            return Sign.REFUSES
        return Sign.ODD if 400 <= fetched.status < 500 and fetched.status not in (408, 429) else None

    async def _sign_of_forwarding(self, link: Link, target: str) -> Sign | None:
        if _place(target) == _place(link.url):
            return None
        if await self._ends_at_form(link, target):
            return Sign.ASKS
        return Sign.REFUSES if _place(target) in ("", _place(link.seed or target + "/-")) else Sign.ODD

    async def _ends_at_form(self, link: Link, target: str, hops: int = MOST_HOPS) -> bool:
        """This must be known now: once its redirect is queued, the link itself is done with."""
        if is_login_url(target):
            return True
        if not hops or self._actions.why(target) or not self._session.is_logged_in(target, link.seed):
            return False
        if (place := target.partition("?")[0]) not in self._leads_to_form:
            if not (answer := await self._fetch(link, target)):
                return False
            onward = Base(target).resolve_page(answer.location) if answer.status in REDIRECTS else None
            found = asks_for_login(answer) or bool(
                onward and await self._ends_at_form(link, onward, hops - 1)
            )
            clear_if_full(self._leads_to_form, MOST_REMEMBERED)
            self._leads_to_form[place] = found
        return self._leads_to_form[place]

    async def _fetch(self, link: Link, url: str, *, is_anonymous: bool = False) -> Fetched | None:
        try:
            request = Request(url, {}, link.reach, HTML_TYPES)
            return await self._side_requests.fetch(link, request, is_anonymous=is_anonymous)
        except FetchError:
            return None


def asks_for_login(fetched: Fetched) -> bool:
    return fetched.status in (200, 401, 403, 404) and (
        is_login_form(fetched.body) or is_login_notice(fetched.body)
    )


def _place(url: str) -> str:
    """A path, without what a site adds or drops only to tidy an address."""
    path = split(url)[1].partition("?")[0].lower()
    return re.sub(r"(/(index|default))?(\.html?|\.php|\.aspx?)?/?$", "", path)
