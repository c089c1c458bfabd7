"""Ask a name server no faster than it answers, but let no name that hangs hold up the others."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, TypeVar

PLACES = 64  # a name takes two queries, and by default dnsmasq has room for 150
PATIENCE = 0.1  # seconds for which any query keeps its place
SILENCE = 5.0  # after so long without an answer, it may be that all the names hang

T = TypeVar("T")


class Window:
    """A query keeps its place while the server is at work on earlier ones."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(PLACES)
        self._newest_answered = 0.0  # when that query was sent
        self._silent_since: float | None = None

    async def ask(self, send: Callable[[], asyncio.Future[T]], timeout: float) -> T:
        """Raise TimeoutError, unless ``timeout`` is 0. The wait for a place does not count."""
        async with self._places:
            sent, query = monotonic(), asyncio.ensure_future(asyncio.wait_for(send(), timeout or None))
            query.add_done_callback(partial(self._note, sent))
            try:
                await asyncio.wait([query], timeout=PATIENCE)
                while not query.done() and self._is_in_line(sent):
                    await asyncio.wait([query], timeout=PATIENCE)
            except asyncio.CancelledError:
                query.cancel()
                raise
        return await query

    def _is_in_line(self, sent: float) -> bool:
        self._silent_since = self._silent_since or monotonic()
        return self._newest_answered <= sent and monotonic() < self._silent_since + SILENCE

    def _note(self, sent: float, query: asyncio.Future[Any]) -> None:
        if not query.cancelled() and not isinstance(query.exception(), TimeoutError):
            self._newest_answered, self._silent_since = max(self._newest_answered, sent), None
