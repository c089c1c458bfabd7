"""The requests of one page: which are sent, which it must wait for, and whose failure spoils it."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from larbinpack.errors import FetchError, PageTrouble, Reason
from larbinpack.net.browser.cache import Cache
from larbinpack.net.dns import NoSuchName
from larbinpack.net.messages import Fetched, Request
from larbinpack.urls.parse import domain_of, host_of, split

Fetch = Callable[[Request], Awaitable[Fetched]]
Send = Callable[[], Awaitable[Fetched]]

MAX_REQUESTS = 500
MAX_REPEATS = 3  # a page that asks for the same thing more often is polling
PASSING_STATUSES = frozenset({408, 429, *range(500, 600)}) - {501}
UNREACHABLE = frozenset({Reason.NO_DNS, Reason.NO_CONNECTION, Reason.ROBOTS_UNAVAILABLE, Reason.SET_ASIDE})
BAD_ANSWER = frozenset({Reason.TIMEOUT, Reason.EARLY_STOP, Reason.BLOCKED, Reason.NEEDS_LOGIN})
MAX_BYTES = 48 << 20  # of all its answers
_is_for_tracing = re.compile(
    rb"(?i)(?:request|correlation|trace|span)-?id|trace|baggage|newrelic|^cookie$"
).search
# Pages ask these as a matter of course, and a visitor is refused.
_asks_who_it_is = re.compile(
    r"(?i)/(?:me|whoami|session|auth|user|account|refresh|token)(?:/[\w-]*)?$"
).search
_QUERY_NUMBER = re.compile(r"(?<=[?&=])(?:0\.\d{8,}|\d{13}|\d{10})(?=&|$)")


class Traffic:
    """``on_wait`` is called whenever the page begins to wait for the network."""

    def __init__(self, url: str, fetch: Fetch, cache: Cache, on_wait: Callable[[], None]) -> None:
        self.started = 0  # how many requests were worth waiting for
        self.failure: Exception | None = None  # why the page cannot be whole this time
        self.missing: list[FetchError] = []  # what it had to do without
        self._host, self._fetch, self._cache, self._on_wait = _host(url), fetch, cache, on_wait
        self._began, self._bytes = time.time(), 0
        self._answers: dict[Hashable, asyncio.Task[Fetched | None]] = {}
        self._times_asked: Counter[Hashable] = Counter()
        self._pending: set[asyncio.Task[Fetched | None]] = set()

    @property
    def is_waiting(self) -> bool:
        return bool(self._pending) and not self.failure

    async def wait(self, seconds: float) -> None:
        if self.is_waiting:
            await asyncio.wait(self._pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    async def asset(self, request: Request) -> Fetched | None:
        """A script or a style. None if it cannot be had."""
        # As in a browser, one site learns nothing from what another has loaded.
        key = (self._host, request.url, request.reach)
        if fetched := self._cache.get(key):
            self.started += 1
            return fetched
        return await self._start(
            request, partial(self._cache.load, key, partial(self._fetch, request)), is_data=False
        )

    async def data(self, request: Request) -> Fetched | None:
        url = _QUERY_NUMBER.sub(self._without_cache_buster, request.url)
        headers = sorted(
            (name, *values) for name, values in request.headers.items() if not _is_for_tracing(name)
        )
        key = (request.method, url, request.body, *headers)
        answer = self._answers.get(key)
        if not answer or (answer.done() and self._times_asked[key] < MAX_REPEATS):
            self._times_asked[key] += 1
            answer = self._answers[key] = self._start(request, partial(self._fetch, request), is_data=True)
        return await answer

    def close(self) -> None:
        for task in self._pending:
            task.cancel()

    def _start(self, request: Request, send: Send, *, is_data: bool) -> asyncio.Task[Fetched | None]:
        self.started += 1
        if self.started > MAX_REQUESTS:
            self.failure = FetchError(Reason.TOO_COSTLY, f"it makes more than {MAX_REQUESTS} requests")
        if not self._pending:
            self._on_wait()
        task = asyncio.create_task(self._send(request, send, is_data))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)
        return task

    async def _send(self, request: Request, send: Send, is_data: bool) -> Fetched | None:
        if self.failure:
            return None
        name = request.url.partition("?")[0]  # a query may hold a token
        try:
            fetched = await send()
        except FetchError as error:
            detail = f"it needs {name}: {error.detail or error.reason}"
            if self._spoils_page(request, error, is_data):
                self.failure = PageTrouble(error.reason, detail)
            else:
                self.missing.append(FetchError(error.reason, detail, url=name))
            return None
        except Exception as error:  # the crawl's own trouble, which the caller of render must see
            self.failure = error
            return None
        self._bytes, status = self._bytes + len(fetched.body), fetched.status
        if self._bytes > MAX_BYTES:
            self.failure = FetchError(Reason.TOO_COSTLY, f"its requests bring more than {MAX_BYTES >> 20} MB")
            return None
        if status in PASSING_STATUSES:
            self.failure = PageTrouble(Reason.HTTP_ERROR, f"it needs {name}: status {status}", status=status)
        elif status >= 400 and not (status in (401, 404) and _asks_who_it_is(name)):
            self.missing.append(FetchError(Reason.HTTP_ERROR, f"it needs {name}: status {status}", url=name))
        return fetched

    def _spoils_page(self, request: Request, error: FetchError, is_data: bool) -> bool:
        if error.reason not in UNREACHABLE:
            return error.reason in BAD_ANSWER
        if error.status or domain_of(_host(request.url)) == domain_of(self._host):
            return True
        # Trackers are often dead or blocked. They are scripts of other domains, or post to them.
        return is_data and request.method == "GET" and not isinstance(error, NoSuchName)

    def _without_cache_buster(self, number: re.Match[str]) -> str:
        """Drop a random fraction, or the present time in seconds or milliseconds."""
        seconds = float(number[0][:10])
        return "" if seconds < 1 or self._began - 1 <= seconds <= time.time() else number[0]


def _host(url: str) -> str:
    return host_of(split(url)[0])
