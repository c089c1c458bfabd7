"""What is never requested: the URLs that match ``deny``, or a pattern that an operator has denied.

The operator's patterns are rows in the job, which every worker reads again each second.
"""

import re

from larbinpack.errors import FetchError, Reason
from larbinpack.job.link import SEED, Link
from larbinpack.job.tables import Tables
from larbinpack.options import Options
from larbinpack.stores.tables import DENIED


class Denials:
    def __init__(self, options: Options, tables: Tables) -> None:
        self._deny = options.deny
        self._denied: set[re.Pattern[str]] = set()
        self.update(dict(tables.store.rows(DENIED)))

    def update(self, rows: dict[str, float]) -> bool:
        """Take the operator's denials as they stand, and say whether any was lifted."""
        before, self._denied = self._denied, {re.compile(source) for source, since in rows.items() if since}
        return bool(before - self._denied)

    def refusal(self, url: str, *, is_exempt: bool = False) -> FetchError | None:
        for pattern in self._denied:
            if pattern.search(url):
                return FetchError(Reason.FILTERED, f"{pattern.pattern} was denied")
        if self._deny and not is_exempt and self._deny.search(url):
            return FetchError(Reason.FILTERED, "it matches deny")
        return None

    def refusal_of(self, link: Link) -> FetchError | None:
        """A seed is exempt from ``deny``. So is where it redirects, if the seed matches too."""
        named = link.hops[0].url if link.hops else link.url
        return self.refusal(
            link.url, is_exempt=bool(self._deny and link.flags & SEED and self._deny.search(named))
        )
