"""Each origin's ``/.well-known/tdmrep.json``. It is asked for once, and kept as long as robots.txt."""

import asyncio

from larbinpack.crawling.redirects import REDIRECTS
from larbinpack.errors import FetchError, PageTrouble, Reason
from larbinpack.features.usage.formats import tdmrep_rules
from larbinpack.fetch.side_requests import SideRequests
from larbinpack.frontier.robots import LIFETIME, MAX_BYTES, MAX_REDIRECTS, Access, access_after
from larbinpack.job.link import Link
from larbinpack.job.tables import Tables
from larbinpack.job.timing import now
from larbinpack.net.messages import Request
from larbinpack.plumbing import clear_if_full
from larbinpack.stores.tables import TDMREP
from larbinpack.urls.parse import Base, split

PATH = "/.well-known/tdmrep.json"
MOST_ORIGINS = 5000
_SAYS_NOTHING = (Reason.FORBIDDEN_ROBOTS, Reason.FILTERED, Reason.PRIVATE_ADDRESS)


class TdmFiles:
    def __init__(self, tables: Tables, side_requests: SideRequests) -> None:
        self._tables, self._side_requests = tables, side_requests
        self._files: dict[str, tuple[float, list[tuple[str, bool]]]] = {}  # by origin, with when it expires
        self._asking: dict[str, asyncio.Lock] = {}

    async def rules_for(self, link: Link) -> list[tuple[str, bool]]:
        """Raises PageTrouble while the file cannot be had, since it may reserve the page."""
        origin = split(link.url)[0]
        if not (file := self._files.get(origin)) or file[0] < now():
            clear_if_full(self._asking, MOST_ORIGINS)
            async with self._asking.setdefault(origin, asyncio.Lock()):
                if not (file := (await self._tables.get(TDMREP, [origin]))[0]) or file[0] < now():
                    file = now() + LIFETIME, await self._download(link, origin + PATH)
                    self._tables.put(TDMREP, origin, file)
            clear_if_full(self._files, MOST_ORIGINS)
            self._files[origin] = file
        return file[1]

    async def _download(self, link: Link, url: str) -> list[tuple[str, bool]]:
        for _ in range(1 + MAX_REDIRECTS):
            try:
                fetched = await self._side_requests.fetch(
                    link, Request(url, {}, link.reach, first_bytes=8 * MAX_BYTES)
                )
            except FetchError as error:
                if error.reason in _SAYS_NOTHING:
                    break
                raise PageTrouble(error.reason, f"{PATH} cannot be had: {error.detail}") from None
            if (access := access_after(fetched.status)) is Access.CLOSED:
                raise PageTrouble(
                    Reason.HTTP_ERROR, f"{PATH} answers {fetched.status}", status=fetched.status
                )
            if fetched.status not in REDIRECTS or not (url := Base(url).resolve(fetched.location) or ""):
                return tdmrep_rules(fetched.body) if access is Access.RULES else []
        return []
