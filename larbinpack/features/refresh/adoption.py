"""Take up what a job knows that was not refreshed in its last run, or that ``since`` names."""

from collections.abc import Iterator
from typing import Any

import orjson

from larbinpack.crawling.rules import reading_of, rules_of
from larbinpack.features.refresh.ledger import bare
from larbinpack.job.history import is_written
from larbinpack.job.link import GUESS, Link
from larbinpack.options import Options
from larbinpack.stores.base import Store
from larbinpack.stores.migration import rules_in
from larbinpack.stores.tables import CHANGED_RULES, HISTORY, INHERITED, READING, TRACKED, Record, Tracked
from larbinpack.urls.key import hash128

_OF_NO_PAGE = ("LARBIN_MAX_PAGES", "LARBIN_MAX_HOST_PAGES", "LARBIN_PREFER")


def settings_of(options: Options) -> list[str]:
    """Digests of how pages are read, and of which links are followed."""
    return [_digest(reading_of(options)), _digest(rules_of(options))]


def _digest(settings: dict[str, Any]) -> str:
    telling = {name: value for name, value in settings.items() if name not in _OF_NO_PAGE}
    return f"{hash128(orjson.dumps(telling, option=orjson.OPT_SORT_KEYS)) & 0xFFFFFFFFFFFF:x}"


class Adoption:
    """Make it before this run's settings are stored. Its methods read the store."""

    def __init__(self, store: Store, options: Options) -> None:
        self.store, reading = store, store.value(READING) or reading_of(options)
        have_changed = set(store.value(CHANGED_RULES) or ()) - set(_OF_NO_PAGE)
        self._settings = [_digest(reading), "" if have_changed else _digest(rules_in(store))]

    def keys(self) -> Iterator[str]:
        """Some come more than once."""
        for table in (HISTORY, TRACKED, INHERITED):
            yield from (key for key, _ in self.store.raw_rows(table.name))

    def row(self, key: str) -> Tracked | None:
        if tracked := self.store.row(TRACKED, key):
            return tracked
        last, inherited = (self.store.row(table, key) or Record() for table in (HISTORY, INHERITED))
        record = last if is_written(last) or last.get("gone") or not inherited else inherited
        if "link" not in record:
            return None
        link = Link.from_record(record.pop("link").encode())
        if link.flags & GUESS and not record.get("status"):  # an address that was tried in vain
            return None
        row = Tracked(link=bare(link), checked=record.get("at", 0), settings=self._settings)
        if is_written(record):
            row["page"] = record
        elif record.get("gone") or record.get("is_copy"):
            row["is_spent"] = True
        return row
