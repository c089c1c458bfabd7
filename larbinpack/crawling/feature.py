"""The seam between the larbin spider and its features."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from larbinpack.crawling.visit import Visit
from larbinpack.job.in_flight import InFlight
from larbinpack.job.kinds import Kind
from larbinpack.job.link import Link
from larbinpack.job.outcomes import Done, Outcome
from larbinpack.stores.tables import Record


class Feature:
    """Only the hooks that a feature overrides are called. One that gives an outcome ends the visit."""

    kinds: tuple[Kind, ...] = ()  # of link, for which ``prepare`` and ``handle`` are its own

    def prepare(self, visit: Visit) -> None:
        visit.request.accept = ()  # a run with this kind's feature off still settles the link

    async def handle(self, visit: Visit) -> Outcome:
        """The answer is a success."""
        return Done(Record(status=visit.fetched.status))

    async def start(self) -> None:
        """Once the seeds are queued."""

    def when_due(self, flight: InFlight) -> Outcome | None:
        """With an outcome there is no visit. It raises Requeued if it has put the link back."""

    def has_work(self) -> bool:
        """Whether it has more links to queue."""
        return False

    async def before_fetch(self, visit: Visit) -> Outcome | None:
        """May change the request, and what is wanted of the answer."""

    async def after_fetch(self, visit: Visit) -> Outcome | None:
        """For any answer but a bot challenge."""

    async def after_parse(self, visit: Visit) -> Outcome | None:
        """May change the document, whose links are not followed yet."""

    async def after_follow(self, visit: Visit) -> None: ...

    async def before_write(self, visit: Visit) -> Outcome | None:
        """May change the page and its record."""

    async def finished(self, visit: Visit, outcome: Outcome) -> Outcome:
        return outcome

    def link_refused(self, source: Link, url: str) -> None:
        """A rule keeps a URL from being crawled. This is in the hottest loop."""

    async def close(self) -> None: ...


class Features:
    """Those that are on. Each hook is a list of the methods that override it."""

    start: list[Callable[[], Awaitable[None]]]
    when_due: list[Callable[[InFlight], Outcome | None]]
    has_work: list[Callable[[], bool]]
    before_fetch: list[Callable[[Visit], Awaitable[Outcome | None]]]
    after_fetch: list[Callable[[Visit], Awaitable[Outcome | None]]]
    after_parse: list[Callable[[Visit], Awaitable[Outcome | None]]]
    after_follow: list[Callable[[Visit], Awaitable[None]]]
    before_write: list[Callable[[Visit], Awaitable[Outcome | None]]]
    finished: list[Callable[[Visit, Outcome], Awaitable[Outcome]]]
    link_refused: list[Callable[[Link, str], None]]
    close: list[Callable[[], Awaitable[None]]]

    def __init__(self, order: Sequence[str]) -> None:
        self._order, self._on = order, dict[str, Feature]()
        self._bind()

    def add(self, name: str, feature: Feature) -> None:
        self._on[name] = feature
        self._bind()

    def get(self, name: str) -> Feature | None:
        return self._on.get(name)

    def of_kind(self, kind: Kind) -> Feature:
        return next((feature for feature in self._on.values() if kind in feature.kinds), Feature())

    def _bind(self) -> None:
        on = [self._on[name] for name in self._order if name in self._on]
        for hook in Features.__annotations__:
            overriding = (each for each in on if getattr(type(each), hook) is not getattr(Feature, hook))
            setattr(self, hook, [getattr(each, hook) for each in overriding])
