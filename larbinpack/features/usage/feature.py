"""Gather what is said of each page, and leave it out if it reserves the crawl's purpose."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from larbinpack.crawling.feature import Feature
from larbinpack.crawling.visit import Visit
from larbinpack.errors import FetchError, Reason
from larbinpack.features.usage import formats
from larbinpack.features.usage.formats import Said
from larbinpack.features.usage.tdmrep import PATH, TdmFiles
from larbinpack.fetch.network import Network
from larbinpack.frontier.robots import TRAINING_AGENT, matches, plain_path
from larbinpack.job.job import Job
from larbinpack.job.link import SEED, VANISHED
from larbinpack.job.outcomes import Done, Failed, Outcome
from larbinpack.options import USES
from larbinpack.stores.tables import Record
from larbinpack.urls.parse import split

Sources = dict[str, Said]  # by where it is said
_HEADERS = frozenset({b"Content-Signal", b"Content-Usage", b"Tdm-Reservation"})


class Usage(Feature):
    def __init__(self, job: Job, network: Network) -> None:
        self._counts, self._robots, self._purposes = job.counts, network.robots, job.options.purpose
        self._is_asked = bool(self._purposes) or "usage" in job.options.fields
        self._files = TdmFiles(job.tables, network.side_requests) if "ai-train" in self._purposes else None
        self._reserved: WeakKeyDictionary[Visit, FetchError] = WeakKeyDictionary()

    async def before_fetch(self, visit: Visit) -> Outcome | None:
        link = visit.link
        if not (self._is_asked and link.kind.is_archived) or link.flags & VANISHED:
            return None
        if not visit.robots:  # its rules are not obeyed
            visit.robots = await self._robots.file_for(split(link.url)[0], visit.flight.target)
        if (error := self._objection(self._in_robots_txt(visit))) and not link.flags & SEED:
            return Failed(error)
        visit.must_be_whole = bool(error) or False in (await self._in_file(visit)).values()
        return None

    async def after_fetch(self, visit: Visit) -> Outcome | None:
        """For the answers that are not read as pages."""
        fetched, kind = visit.fetched, visit.link.kind
        is_unread = fetched.status == 304 or (kind.is_reference and fetched.status == 200)
        if self._purposes and kind.is_archived and is_unread:
            error = self._objection(_in_answer(visit, await self._in_file(visit), set(), []))
            return Done(Record(status=fetched.status), error=error) if error else None
        return None

    async def after_parse(self, visit: Visit) -> None:
        document, sources = visit.document, self._in_robots_txt(visit)
        is_marked = document.tdm_reservations or "noai" in document.directives
        if self._is_asked or is_marked or not _HEADERS.isdisjoint(visit.fetched.headers):
            in_file = await self._in_file(visit)
            sources |= _in_answer(visit, in_file, document.directives, document.tdm_reservations)
        if not sources:
            return
        said = formats.combined(sources.values())
        document.fields["usage"] = {use: said.get(use) for use in USES}
        if error := self._objection(sources):
            self._reserved[visit] = error
            # Or an archive would keep it, or its pictures.
            document.references, document.is_shell = [], False
        elif False in said.values() and not (self._purposes or visit.link.again):
            self._counts["larbin/reserving"] += 1

    async def before_write(self, visit: Visit) -> Outcome | None:
        if self._purposes and (error := self._reserved.get(visit)):
            error.status = visit.fetched.status
            return Done(Record(status=error.status), is_page=True, error=error)
        return None

    def _objection(self, sources: Sources) -> FetchError | None:
        for source, said in sources.items():
            if uses := [use for use in self._purposes if said.get(use) is False]:
                return FetchError(Reason.RESERVED, f"{source} reserves {' and '.join(uses)}")
        return None

    def _in_robots_txt(self, visit: Visit) -> Sources:
        if not (visit.robots and (rules := visit.robots.rules).speaks_of_use):
            return {}
        path = plain_path(split(visit.link.url)[1].partition("#")[0])
        for_training = next(
            (is_allowed for pattern, is_allowed in rules.training if matches(pattern, path)), None
        )
        return {
            "Content-Signal in robots.txt": formats.signal_in_robots_txt(rules.signals, path),
            "Content-Usage in robots.txt": formats.usage_in_robots_txt(rules.usages, path),
            f"{TRAINING_AGENT} in robots.txt": {} if for_training is None else {"ai-train": for_training},
        }

    async def _in_file(self, visit: Visit) -> Said:
        if not self._files:
            return {}
        return formats.tdm_in_file(
            await self._files.rules_for(visit.link), plain_path(split(visit.link.url)[1])
        )


def _in_answer(visit: Visit, in_file: Said, directives: set[str], in_meta: list[str]) -> Sources:
    """Of TDMRep's three places, only the nearest to the page counts."""

    def header(name: bytes) -> str:
        return b",".join(visit.fetched.headers.get(name, ())).decode("latin-1")

    tdm = {
        "the meta tag tdm-reservation": formats.tdm_reservation(in_meta),
        "the header tdm-reservation": formats.tdm_reservation(header(b"Tdm-Reservation").split(",")),
        PATH: in_file,
    }
    return dict([pair for pair in tdm.items() if pair[1]][:1]) | {
        "the header Content-Signal": formats.content_signal(header(b"Content-Signal")),
        "the header Content-Usage": formats.content_usage(header(b"Content-Usage")),
        "noai": {"ai-train": False} if "noai" in directives else {},
    }
