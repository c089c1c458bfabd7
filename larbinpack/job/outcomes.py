"""The ways in which a visit to a link can end."""

from typing import NamedTuple

from larbinpack.errors import FetchError
from larbinpack.job.link import Link
from larbinpack.stores.tables import Record


class Done(NamedTuple):
    record: Record
    is_page: bool = False  # as opposed to a sitemap or a check
    error: FetchError | None = None  # why it is not written


class Moved(NamedTuple):
    to: str
    status: int | None = None  # None for the next guess at a bare host name
    error: FetchError | None = None  # why the target is not followed
    is_gone: bool = False


class Later(NamedTuple):
    link: Link
    error: FetchError | None = None  # of this try
    is_last_try: bool = False  # it waits until all else is done
    priority: int | None = None  # if it is not to keep its own


class Failed(NamedTuple):
    error: FetchError
    kept: Link | None = None  # the reason may pass, so the job keeps the link
    is_gone: bool = False


class Held(NamedTuple):
    """A rule or a budget keeps it back. The job keeps it, for a run with other rules."""

    error: FetchError


Outcome = Done | Moved | Later | Failed | Held
